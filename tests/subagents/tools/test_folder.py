import docx
import pytest

from subagents._core.tool import InputError, ToolContext, ToolError
from subagents.tools._folder import lookup, search


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "notes"
    (root / "towns").mkdir(parents=True)
    (root / "Otter.txt").write_text("A swimming mammal. It eats fish.\fIt sleeps afloat.")
    (root / "Zoo.md").write_text("# Zoo\n\nAn otter, an otter and an otter live here.")
    filler = "Nothing happens here at all. " * 60
    (root / "towns" / "São_Paulo.txt").write_text(f"A city. {filler}Its trams are red.", "utf-16")
    return root


def on(folder):
    return ToolContext({"folder": str(folder)})


def test_an_exact_title_wins_and_shows_its_opening(folder):
    found = search("otter", on(folder))
    assert found.startswith("Otter (page 1): A swimming mammal.")
    assert found.endswith("Also matching: Zoo")
    assert search("sao paulo", on(folder)).startswith("São_Paulo (page 1): A city.")


def test_otherwise_the_most_relevant_passage_is_shown(folder):
    found = search("What colour is the tram?", on(folder))
    assert found.startswith("São_Paulo (page 1): Its trams are red.")


def test_lookup_gives_sentences_with_document_and_page(folder):
    assert lookup("SLEEPS", on(folder)) == "1. Otter (page 2): It sleeps afloat.\nNo more."


def test_lookup_pages_on_without_remembering(folder):
    (folder / "Many.txt").write_text(" ".join(f"Beaver {n} swims." for n in range(7)))
    first = lookup("beaver", on(folder))
    assert "Beaver 4" in first and "Beaver 5" not in first and "start=5" in first
    assert lookup("beaver", on(folder)) == first
    assert lookup("beaver", on(folder), start=5).startswith("6. Many (page 1): Beaver 5")
    with pytest.raises(ToolError, match="only 7"):
        lookup("beaver", on(folder), start=7)


def test_a_keyword_is_shown_even_deep_in_a_long_sentence(folder):
    (folder / "Long.txt").write_text("word " * 900 + "beaver " + "word " * 900)
    for found in (lookup("beaver", on(folder)), search("beaver", on(folder))):
        assert "beaver" in found and len(found) < 800


def test_documents_of_one_name_are_told_apart_by_path(folder):
    (folder / "towns" / "Zoo.txt").write_text("One otter.")
    assert "towns/Zoo.txt" in search("otter", on(folder))
    assert lookup("otter", on(folder), "towns/Zoo.txt").startswith("1. towns/Zoo.txt (page 1)")


def test_lookup_can_keep_to_one_document(folder):
    assert "Zoo" in lookup("otter", on(folder), document="zoo")
    with pytest.raises(ToolError, match="No sentence in Zoo"):
        lookup("fish", on(folder), document="Zoo.md")
    with pytest.raises(ToolError, match=r"no document 'Oter'.*Otter"):
        lookup("fish", on(folder), document="Oter")


def test_nothing_outside_the_folder_or_hidden_is_read(folder):
    outside = folder.parent / "outside"
    outside.mkdir()
    (folder / ".git").mkdir()
    for path in (outside / "a.txt", folder / ".hidden", folder / ".git" / "b.txt"):
        path.write_text("The beaver hides.")
    (folder / "link.txt").symlink_to(outside / "a.txt")
    (folder / "peek.txt").symlink_to(folder / ".hidden")
    (folder / "door").symlink_to(outside)
    (folder / "loop").symlink_to(folder / "loop")
    for document in ("", "../outside/a.txt", str(outside / "a.txt"), "link", "peek", ".hidden"):
        with pytest.raises(ToolError):
            lookup("beaver", on(folder), document)
    with pytest.raises(ToolError, match="No document"):
        search("beaver", on(folder))


def test_an_unreadable_file_is_named_and_the_rest_are_read(folder):
    (folder / "broken.pdf").write_bytes(b"%PDF-1.4 cut short")
    assert "broken.pdf (the PDF is damaged)" in search("otter", on(folder))
    assert "broken.pdf" in lookup("fish", on(folder))
    with pytest.raises(ToolError, match=r"broken\.pdf"):
        search("beaver", on(folder))
    with pytest.raises(ToolError, match="damaged"):
        lookup("beaver", on(folder), "broken")


def test_new_and_changed_files_are_seen(folder):
    search("otter", on(folder))
    document = docx.Document()
    document.add_paragraph("The beaver builds.")
    document.save(folder / "Dam.docx")
    (folder / "Zoo.md").write_text("One beaver.")
    assert search("beaver builds", on(folder)).endswith("builds.\nAlso matching: Zoo")


def test_a_run_without_a_usable_folder_is_an_input_error(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    for context in (
        ToolContext(),
        *map(on, [folder / "no", folder / "Zoo.md", tmp_path / "empty"]),
    ):
        with pytest.raises(InputError, match="folder"):
            search("otter", context)


def test_a_blank_keyword_or_negative_start_is_refused(folder):
    for keyword, start in ((" ", 0), ("otter", -1)):
        with pytest.raises(ToolError, match="Give"):
            lookup(keyword, on(folder), start=start)
