"""One invoice, saved in every format, reads as a person would read it."""

import io
import zipfile
from email.message import EmailMessage

import docx
import openpyxl
import pptx
import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part

from subagents import ToolContext, ToolError
from subagents._values import read_amount
from subagents.tools import search_document

# Each line is its runs, and each run is a text or (text, look).
LINES = [
    ["Customer: Jürgen ", ("Mül", "bold"), "ler"],
    ["Fee: $950", ("1", "raised")],
    ["Price: ", ("$900.00", "struck"), " $1,250.00"],
    ["Rent: ", ("$100.00 ", "hidden"), "2\u00a0500,00 €"],
]
LINES = [[run if isinstance(run, tuple) else (run, "") for run in line] for line in LINES]
ROW = ["Total", "2", "250,00"]
SEEN = ["".join(text for text, look in line if look in ("", "bold")) for line in LINES]


def written(document):
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def word(styled=False):
    document = docx.Document()
    flags = {"bold": "bold", "raised": "superscript", "struck": "strike", "hidden": "hidden"}
    for look, flag in flags.items():
        setattr(document.styles.add_style(f"my {look}", WD_STYLE_TYPE.CHARACTER).font, flag, True)
    for line in LINES:
        paragraph = document.add_paragraph()
        for text, look in line:
            run = paragraph.add_run(text, f"my {look}" if look and styled else None)
            if look and not styled:
                setattr(run.font, flags[look], True)
    for cell, text in zip(document.add_table(1, 3).rows[0].cells, ROW, strict=True):
        cell.text = text
    return written(document)


def slides():
    deck = pptx.Presentation()
    hidden, slide = (deck.slides.add_slide(deck.slide_layouts[1]) for _ in range(2))
    hidden.shapes.title.text = "Fee: $1"
    hidden.element.set("show", "0")
    flags = {"bold": ("b", "1"), "raised": ("baseline", "30000"), "struck": ("strike", "sngStrike")}
    for line in LINES:
        paragraph = slide.placeholders[1].text_frame.add_paragraph()
        for text, look in (run for run in line if run[1] != "hidden"):
            run = paragraph.add_run()
            run.text = text
            if look:
                run.font._element.set(*flags[look])
    table = slide.shapes.add_table(1, 3, 0, 0, 900, 900).table
    for column, text in enumerate(ROW):
        table.cell(0, column).text = text
    return written(deck)


def sheet():
    book = openpyxl.Workbook()
    book.active.append(["Fee", 1])
    book.active.sheet_state = "hidden"
    book.active = book.create_sheet()
    for row in [*(line.split(": ") for line in SEEN), ROW]:
        book.active.append(row)
    return written(book)


def retyped(data, old, new):
    """The same package with another content type, as a template or a macro-enabled file has."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w") as copy:
        assert old in source.read("[Content_Types].xml")
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()


def marked_up(line, forms):
    return "".join(forms.get(look, "%s") % text for text, look in line)


TAGS = {"bold": "<b>%s</b>", "raised": "<sup>%s</sup>", "struck": "<s>%s</s>"}
TAGS["hidden"] = '<span style="display: none">%s</span>'
CLASSES = {look: f'<span class="x {look}">%s</span>' for look in TAGS}
CSS = """<style>.raised { vertical-align: super } .struck{text-decoration:line-through}
@media print { .bold { display: none } } .hidden{display:none}</style>"""


def html(forms=TAGS):
    lines = "<br>\n".join(marked_up(line, forms) for line in LINES).replace("\u00a0", "&nbsp;")
    table = "<table><tr>" + "".join(f"<td>{text}</td>" for text in ROW) + "</tr></table>"
    body = f"<table><tr><td>{lines}{table}</td></tr></table>"
    return f"<html><title>Fee: $1</title>{CSS}<!-- Fee: $2 --><body>{body}</body></html>"


def rtf(form):
    words = {"bold": "b", "raised": "super", "struck": "strike", "hidden": "v"}
    forms = {look: form.replace("WORD", word) for look, word in words.items()}
    lines = "\\par\n".join(marked_up(line, forms) for line in LINES)
    lines = lines.replace("\u00a0", "\\~").replace("ü", "\\'fc").replace("€", "\\u8364?")
    row = "\\cell ".join(ROW)
    return rf"{{\rtf1\ansi{{\fonttbl{{\f0 Arial;}}}}{lines}\par\trowd {row}\cell\row}}".encode()


def pdf(drawn, widget=None):
    fonts = "/Resources<</Font<</F 5 0 R>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[6 0 R]>>>>",
        "<</Type/Pages/Count 1/Kids[3 0 R]>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]{fonts}/Contents 4 0 R/Annots[6 0 R]>>",
        f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
        widget or "null",
    ]
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF".encode("cp1252")


def put(x, y, text, size=12):
    return f"BT /F {size} Tf {x} {y} Td ({text}) Tj ET\n"


def laid_out():
    """The labels are stored before the values, and a rule runs under the price."""
    labels = ["Customer:", "Fee:", "Price:", "Rent:", "Total"]
    values = ["Jürgen Müller", "$950", "$900.00 $1,250.00", "2 500,00 €", "2"]
    drawn = [
        put(x, 700 - 20 * n, t) for x, c in ((50, labels), (150, values)) for n, t in enumerate(c)
    ]
    drawn.insert(7, put(176.7, 685, "1", 8))
    lines = "150 663.5 m 193.4 663.5 l S 197 658.5 m 250 658.5 l S 40 644 m 400 644 l S"
    return pdf("".join(drawn) + put(167, 620, "250,00") + lines)


def mail(body="See the attachment.", kind="plain", attached=None, **encoding):
    message = EmailMessage()
    message["From"], message["Subject"] = "a@example.com", "Order"
    message.set_content(body, kind, **encoding)
    if attached:
        message.add_attachment(b"\x89PNG\0", "application", "octet-stream", filename="logo")
        message.add_attachment(attached, "application", "octet-stream", filename="invoice")
    return bytes(message)


def delimited(mark):
    rows = [*(line.split(": ") for line in SEEN), ROW]
    return "".join(mark.join(f'"{cell}"' for cell in row) + "\r\n" for row in rows)


PLAIN = "\n".join([*SEEN, "\t".join(ROW)])
OFFICE = b"openxmlformats-officedocument."
FILES = {
    "a.txt": lambda: PLAIN.encode("cp1252"),
    "commas.csv": lambda: delimited(",").encode("utf-8-sig"),
    "semicolons.csv": lambda: delimited(";").encode("utf-16"),
    "a.pdf": laid_out,
    "a.docx": word,
    "styled.docx": lambda: word(styled=True),
    "a.dotx": lambda: retyped(word(), b"ml.document.main", b"ml.template.main"),
    "a.docm": lambda: retyped(
        word(), OFFICE + b"wordprocessingml.document.main", b"ms-word.document.macroEnabled.main"
    ),
    "a.pptx": slides,
    "a.potx": lambda: retyped(slides(), b"ml.presentation.main", b"ml.template.main"),
    "a.xlsx": sheet,
    "a.xlsm": lambda: retyped(
        sheet(), OFFICE + b"spreadsheetml.sheet.main", b"ms-excel.sheet.macroEnabled.main"
    ),
    "tags.html": lambda: html().encode(),
    "classes.xls": lambda: html(CLASSES).encode("cp1252"),
    "groups.rtf": lambda: rtf(r"{\WORD %s}"),
    "switches.doc": lambda: rtf(r"\WORD %s\WORD0 "),
    "plain.eml": lambda: mail(PLAIN, cte="quoted-printable"),
    "html": lambda: mail(html(), "html", cte="base64", charset="cp1252"),
    "attached.eml": lambda: mail(attached=word()),
}


@pytest.fixture
def find(tmp_path):
    def find(data, label, name="file", **options):
        if not (tmp_path / name).exists():
            (tmp_path / name).write_bytes(data)
        return search_document(label, ToolContext({"document": tmp_path / name}), **options)[
            "value"
        ]

    return find


@pytest.mark.parametrize("name", FILES)
def test_the_same_content_gives_the_same_values(find, name):
    data = FILES[name]()
    assert find(data, "Customer", name) == "Jürgen Müller"
    labels = ["Fee", "Price", "Rent", "Total"]
    amounts = [read_amount(find(data, label, name, amount=True)) for label in labels]
    assert amounts == [950, 1250, 2500, 250]


def test_columns_of_a_pdf_are_read_one_after_the_other(find):
    left = ["This contract is governed by the", "laws of the State of Delaware."] * 3
    right = ["A late fee applies to each payment", "that is not made within thirty days."] * 3
    drawn = (
        put(x, 700 - 14 * n, t) for x, c in ((50, left), (320, right)) for n, t in enumerate(c)
    )
    assert find(pdf("".join(drawn)), "governed by") == "the laws of the State of Delaware"


def test_a_line_that_touches_the_foot_of_a_text_does_not_strike_it(find):
    data = pdf(put(50, 700, "Total:") + put(150, 700, "$75") + "150 700.3 m 170 700.3 l S")
    assert find(data, "Total") == "$75"


def test_a_pdf_form_is_read_as_it_was_filled_in(find):
    field = (
        "<</Type/Annot/Subtype/Widget/FT/Tx/F 4/T(a)/V($75)/DA(/F 12 Tf)/Rect[150 696 300 714]>>"
    )
    data = pdf(put(50, 700, "Total:") + put(50, 660, "$20 is charged if late."), field)
    assert find(data, "Total", amount=True) == "$75"


def test_word_notes_are_read_and_only_the_headers_that_are_on(find):
    document = docx.Document()
    section = document.sections[0]
    section.first_page_header.paragraphs[0].text = "Customer: Old"
    section.even_page_footer.paragraphs[0].text = "Seller: Old"
    section.footer.paragraphs[0].text = "Bank: Acme"
    space = docx.oxml.ns.nsdecls("w")
    xml = f"<w:endnotes {space}><w:p><w:r><w:t>Fee: $75</w:t></w:r></w:p></w:endnotes>"
    notes = Part(PackURI("/word/endnotes.xml"), "text/xml", xml.encode(), document.part.package)
    document.part.relate_to(notes, docx.opc.constants.RELATIONSHIP_TYPE.ENDNOTES)
    assert [find(written(document), label) for label in ("Fee", "Bank")] == ["$75", "Acme"]
    with pytest.raises(ToolError):
        find(written(document), ["Customer", "Seller"])
    section.different_first_page_header_footer = True
    assert find(written(document), "Customer", "again") == "Old"


def test_an_rtf_note_does_not_break_its_sentence(find):
    data = rb"{\rtf1 Buyer: Ann{\*\footnote Fee: $75} Lee\par}"
    assert [find(data, "Buyer"), find(data, "Fee")] == ["Ann Lee", "$75"]


@pytest.mark.parametrize(
    "page",
    [
        '<style><!-- /*\n*/ .was, .a {display:none} --></style>Total: <b class="was">$1</b>$75',
        '<style>.a {display:none}</style><p class="a" style="display:block">Total: $75</p>',
        'Total: <span style="display:block">$75</span><span style="display:block">30 days</span>',
        '<div style="display:flex"><span>Total</span><span>2</span><span>$75</span></div>',
        "Total: <select><option>$1<option selected>$75<option>$2</select>",
        "<font>" * 800 + 'Total: <input value="$75">',
    ],
    ids=range(6),
)
def test_html_is_read_as_a_browser_shows_it(find, page):
    assert find(page.encode(), "Total", "a.html", amount=True) == "$75"


def test_a_declared_encoding_is_used_where_it_fits(find):
    page = '<html><meta charset="windows-1254">Name: Işık'
    assert find(page.encode("cp1254"), "Name", "a") == find(page.encode(), "Name", "b") == "Işık"
    for label in ("iso-8859-1", "us-ascii", "unknown-8bit"):
        data = f"Content-Type: text/plain; charset={label}\n\nTotal: 5 €".encode("cp1252")
        assert find(data, "Total", f"{label}.eml") == "5 €"


def test_every_part_of_a_mail_is_read_and_a_forwarded_one_too(find):
    inner, outer = EmailMessage(), EmailMessage()
    inner.set_content("Fee: $75")
    outer.set_content("Hello.")
    outer.add_attachment(b"GIF89a", "image", "gif", disposition="inline")
    outer.add_attachment("Name: Ann", disposition="inline")
    outer.add_attachment(inner)
    assert [find(bytes(outer), label) for label in ("Name", "Fee")] == ["Ann", "$75"]


def test_the_boxes_of_a_slide_are_read_by_their_places(find):
    deck = pptx.Presentation()
    shapes = deck.slides.add_slide(deck.slide_layouts[6]).shapes
    for x, y, text in [(0, 0, "Tax"), (0, 1, "Total"), (1, 0, "$5"), (1, 1, "$75")]:
        shapes.add_textbox(x * 10**6, y * 10**6, 900, 900).text_frame.text = text
    assert find(written(deck), "Total", amount=True) == "$75"
