import sys
import zipfile
import zlib

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from subagents._core.tool import InputError
from subagents._files import limits
from subagents.tools._documents import read_pages


def pdf(*pages, trailer=""):
    """A small PDF with these lines on each page."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for lines in pages:
        stream = "BT /F 12 Tf 14 TL 50 700 Td " + "".join(f"({x}) Tj T* " for x in lines) + "ET"
        objects.append(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>"
        )
        objects.append(f"<</Length {len(stream)}>>stream\n{stream}\nendstream")
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R{trailer}>>\n%%EOF".encode()


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>/ID[<00><00>]"


def saved(tmp_path, data, name="file"):
    (tmp_path / name).write_bytes(data)
    return tmp_path / name


def test_form_feeds_divide_text_into_pages(tmp_path):
    assert read_pages(saved(tmp_path, b"one\r\ntwo\fthree")) == ("one\ntwo", "three")


def test_the_kind_of_file_is_told_by_its_content(tmp_path):
    data = pdf(["one", "two"], ["three"])
    assert read_pages(saved(tmp_path, data, "a.txt")) == ("one\ntwo", "three")
    assert read_pages(saved(tmp_path, b"See %PDF-1.4", "a.pdf")) == ("See %PDF-1.4",)


def test_a_word_broken_at_the_end_of_a_pdf_line_keeps_its_hyphen(tmp_path):
    assert read_pages(saved(tmp_path, pdf(["gov-", "erned by"]))) == ("gov-\nerned by",)


def test_word_tables_headers_and_page_breaks_keep_their_order(tmp_path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Head"
    document.add_paragraph("Before")
    cells = document.add_table(1, 3).rows[0].cells
    cells[0].merge(cells[1]).text, cells[2].text = "Total", "$5"
    document.add_page_break()
    document.add_paragraph("After")
    document.save(tmp_path / "file")
    assert read_pages(tmp_path / "file") == ("Head\n\nBefore\n\nTotal\t$5", "After")


def test_word_is_read_with_tracked_changes_accepted_and_form_fields_filled(tmp_path):
    document = docx.Document()
    paragraph = document.add_paragraph("Fee: ")._p
    for change in [
        "<w:del %s><w:r><w:delText>$1</w:delText></w:r></w:del>",
        "<w:ins %s><w:r><w:t>$2</w:t></w:r></w:ins>",
        "<w:sdt %s><w:sdtContent><w:r><w:t>00</w:t></w:r></w:sdtContent></w:sdt>",
    ]:
        paragraph.append(parse_xml(change % nsdecls("w")))
    document.save(tmp_path / "file")
    assert read_pages(tmp_path / "file") == ("Fee: $200",)


def test_a_changed_file_is_read_again(tmp_path):
    assert read_pages(saved(tmp_path, b"old")) == ("old",)
    assert read_pages(saved(tmp_path, b"newer")) == ("newer",)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pdf([]), "OCR"),
        (pdf(["secret"], trailer=LOCK), "password"),
        (b"%PDF-1.4 cut short", "damaged"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), r"old \.doc"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + "EncryptedPackage".encode("utf-16-le"), "password"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b" \n", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, data, cause):
    with pytest.raises(InputError, match=f"report.bin: .*{cause}"):
        read_pages(saved(tmp_path, data, "report.bin"))


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_pages(tmp_path / "absent")
    with pytest.raises(InputError, match="is a folder"):
        read_pages(tmp_path)


def test_a_file_past_the_limit_is_refused_even_when_compressed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEGABYTES", 1)
    with pytest.raises(InputError, match="over 1 MB"):
        read_pages(saved(tmp_path, b"a" * 1_000_001))
    with zipfile.ZipFile(tmp_path / "packed", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", "a" * 5_000_000)
    with pytest.raises(InputError, match="over 4 MB"):
        read_pages(tmp_path / "packed")
    stream = b"9 0 obj<</Filter/FlateDecode>>stream\n" + zlib.compress(b" " * 5_000_000)
    with pytest.raises(InputError, match="over 4 MB"):
        read_pages(saved(tmp_path, pdf(["one"]) + stream))


def test_a_sheet_with_a_far_cell_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ40000"] = 1, 2
    book.save(tmp_path / "far")
    with pytest.raises(InputError, match="up to row 40000"):
        read_pages(tmp_path / "far")


def test_a_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(InputError, match=r'pip install .*"pypdfium2>='):
        read_pages(saved(tmp_path, pdf(["one"])))
