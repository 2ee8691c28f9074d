import pytest

from subagents._files.text import decode

TEXT = "Café “Zoë”\nTotal: 5 €\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
def test_text_reads_the_same_however_it_was_saved(encoding, newline):
    assert decode(TEXT.replace("\n", newline).encode(encoding)) == TEXT


def test_utf16_without_a_mark_may_be_in_another_alphabet():
    assert decode("Итого: 5 рублей".encode("utf-16-le")) == "Итого: 5 рублей"


def test_one_stray_byte_does_not_garble_utf8():
    assert decode(TEXT.encode() + b"\xe9") == TEXT + "é"


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *[("cp1252", name) for name in ("Zoë", "Émile Roux", "¥500", "£12.50", "Peña", "à Paris")],
        ("mac_roman", "Jürgen Müller, Zürich und Köln"),
        ("cp1251", "ООО Ромашка"),
        ("cp1250", "Jiří Dvořák z Plzně"),
        ("cp1253", "Γιώργος Παπαδόπουλος"),
        ("shift_jis", "株式会社佐藤電機の鈴木です"),
        ("gbk", "上海东方贸易有限公司"),
        ("cp949", "주식회사 한국전자"),
    ],
)
def test_a_legacy_encoding_is_found_from_a_few_words(encoding, name):
    text = "Please pay within thirty days.\n" * 50 + f"Customer: {name}\n"
    assert decode(text.encode(encoding)) == text


def test_an_empty_file_is_empty_text():
    assert decode(b"") == ""


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", bytes(range(256)), bytes(64), b"\x01\x02\x03" * 9]
)
def test_binary_data_is_refused(data):
    with pytest.raises(ValueError, match="not text"):
        decode(data)
