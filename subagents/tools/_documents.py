"""Reading a text, PDF or Word file as pages of text, and splitting text into sentences."""

import functools
import io
import os
import re
import stat
import threading
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from subagents._core.tool import InputError
from subagents._values.text_files import decode
from telemetry._extras import install_command

MAX_MEGABYTES = 50

# PDFium has one state for the whole process, and sync tools run in threads.
_PDFIUM = threading.Lock()
# The XML namespace of the tags in a Word file.
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_NO_EXTRA = f"PDF and Word files need an extra; run {install_command('documents')}"
_LOCKED = "it is protected by a password; save a copy without one"
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# A soft hyphen, and the characters of zero width.
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")


class Unreadable(Exception):
    """A file cannot be read. The message, a cause and a remedy, can follow the file's name."""


def tidy(text: str) -> str:
    """Normalise what a reader cannot see: line ends, ligatures, accents and invisible marks."""
    text = re.sub("\r\n?|[\v\x85\u2028\u2029]", "\n", text)
    if text.isascii():
        return text
    text = _INVISIBLE.sub("", text.replace("\u00ad\n", "-\n"))
    text = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", text)


def split_pages(text: str) -> tuple[str, ...]:
    """Tidy the text, and split it into pages at form feeds."""
    return tuple(page.strip("\n") for page in tidy(text).split("\f"))


def _pdf_text(data: bytes) -> str:
    try:
        import pypdfium2
    except ImportError:
        raise Unreadable(_NO_EXTRA) from None
    pages = []
    try:
        # Each object is closed here, since a finalizer would call PDFium outside the lock.
        with _PDFIUM, closing(pypdfium2.PdfDocument(data)) as document:
            for index in range(len(document)):
                with closing(document[index]) as page, closing(page.get_textpage()) as layer:
                    pages.append(layer.get_text_range().replace("\f", "\n"))
    except pypdfium2.PdfiumError as error:
        if re.search("(?i)password|security", str(error)):
            raise Unreadable(_LOCKED) from None
        raise Unreadable("the PDF is damaged; export or download it again") from None
    if not any(page.strip() for page in pages):
        raise Unreadable("the PDF has no text, as with a scan; run it through OCR first")
    # PDFium puts one of these in place of a hyphen and the line end after it.
    return re.sub("[\x02\ufffe]", "-\n", "\f".join(pages))


def _word_pieces(parent: Any) -> Iterator[str]:
    """Yield an XML element's text in reading order, with tracked changes accepted.

    python-docx's own `text` omits tracked insertions and form fields.
    """
    for node in parent:
        name = str(node.tag).removeprefix(_WORD)
        if name == "t":
            yield node.text or ""
        elif name in ("br", "cr"):
            yield "\f" if node.get(f"{_WORD}type") == "page" else "\n"
        elif name in ("tab", "ptab", "noBreakHyphen"):
            yield "-" if name == "noBreakHyphen" else "\t"
        elif name == "pPr":
            flag = node.find(f"{_WORD}pageBreakBefore")
            if flag is not None and flag.get(f"{_WORD}val") not in ("0", "false", "off"):
                yield "\f"
        elif name == "tc":
            cell = "".join(_word_pieces(node)).strip()
            # A cell that holds a table or several fields is there for layout, so it keeps its
            # lines.
            yield (cell if re.search("[\t:]", cell) else " ".join(cell.split())) + "\t"
        elif name == "tr":
            yield "".join(_word_pieces(node)).strip("\t") + "\n"
        elif name not in ("del", "moveFrom") and not name.endswith("}Fallback"):
            yield from _word_pieces(node)
            yield {"p": "\n\n", "tbl": "\n"}.get(name, "")


def _word_text(data: bytes) -> str:
    try:
        import docx
    except ImportError:
        raise Unreadable(_NO_EXTRA) from None
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
        if not any(member.filename.startswith("word/") for member in members):
            raise Unreadable("it is an archive but no Word file; save it as .docx, PDF or text")
        if sum(member.file_size for member in members) > 4 * MAX_MEGABYTES * 10**6:
            raise Unreadable(f"it unpacks to over {4 * MAX_MEGABYTES} MB; split it")
        document = docx.Document(io.BytesIO(data))
        links = document.part.rels.values()
        headers, footers = (
            [link.target_part.element for link in links if link.reltype.endswith(kind)]
            for kind in ("/header", "/footer")
        )
        parts = [*headers, document.element.body, *footers]
        return "".join(piece for part in parts for piece in _word_pieces(part))
    except Unreadable:
        raise
    except Exception as error:
        # The errors of zipfile, zlib, lxml and python-docx have no narrower base class in common.
        raise Unreadable("the Word file is damaged; save it again as .docx") from error


def _text(data: bytes) -> str:
    """Extract a file's text, recognising its format by its first bytes."""
    if re.match(rb"(?:\xef\xbb\xbf)?[\s\0]{0,1024}%PDF-", data):
        return _pdf_text(data)
    if data.startswith(b"PK\x03\x04"):
        return _word_text(data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable(_LOCKED)
        raise Unreadable("it is an old .doc or other Office file; save it as .docx or PDF")
    if data.startswith(rb"{\rtf"):
        raise Unreadable("it is RTF; save it as .docx, PDF or text")
    try:
        return decode(data)
    except ValueError:
        raise Unreadable("it is not text, PDF or .docx; convert it to one of those") from None


def parse_file(path: Path) -> tuple[str, ...]:
    """Read a file's pages, with no cache. Its content decides its format. Raises Unreadable."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise Unreadable("it is a folder; give the path of one file in it")
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is a pipe or a device; save its content to a file")
        if status.st_size > MAX_MEGABYTES * 10**6:
            raise Unreadable(f"it is over {MAX_MEGABYTES} MB; split it")
        data = path.read_bytes()
    except FileNotFoundError:
        raise Unreadable("there is no such file; check the path") from None
    except OSError as error:
        raise Unreadable(f"{error.strerror}; check the path and its permissions") from None
    return split_pages(_text(data))


@functools.lru_cache(maxsize=8)
def _cached_pages(path: Path, version: tuple[int, int] | None) -> tuple[str, ...]:
    """Cache `parse_file`. `version` is only part of the key, so a changed file is read again."""
    return parse_file(path)


def read_pages(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """The pages of a file that has some text. Raises InputError with the cause and a remedy."""
    path = Path(os.path.expanduser(path)).absolute()
    try:
        status = path.stat()
        version = (status.st_size, status.st_mtime_ns)
    except OSError:
        # `parse_file` will meet the same error, and report it.
        version = None
    try:
        pages = _cached_pages(path, version)
        if not any(page.strip() for page in pages):
            raise Unreadable("it is empty; give a document that has text")
    except Unreadable as error:
        raise InputError(f"Cannot read the document {path}: {error}.") from error.__cause__
    return pages


def fold(text: str) -> str:
    """Return the text on one line with single spaces, rejoining words hyphenated at line ends."""
    text = re.sub(r"(?<=[a-zà-ÿ]{2})-[ \t]*\n\s*(?=[a-zà-ÿ]{2})", "", text)
    return " ".join(text.split())


def clip(line: str, limit: int) -> str:
    """Cut a line to at most `limit` characters, at the end of a word if there is one near."""
    if len(line) <= limit:
        return line
    edge = line.rfind(" ", limit // 2, limit + 1)
    return line[: limit if edge < 0 else edge]


# Punctuation that may end a sentence. The group is the first character of the next word.
_STOP = re.compile(r"[.!?][\"”’')]?(?=\s+[\"“(]?(\w)|\s*\Z)|[。！？]")
# An initial or an abbreviation, after which a full stop does not usually end the sentence.
_ABBREVIATION = re.compile(
    r"(?i)(?<![\w'’])(?:[a-z]|inc|ltd|corp|co|bros|nos?|nr|mrs?|ms|dr|prof|st|jr|sr|vs|art|sec|rs"
    r"|approx|incl|excl|ref|amt|sdn|pvt|pty|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\Z"
)
# These start a sentence or a list item even after "Inc." or "Exhibit A."
_OPENING = re.compile(
    r"\s+(?:(?:The|This|These|It|Its|If|In|Each|Any|All|We|He|She|They)|[a-z]\.)\s"
)


def sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    """Yield the position of each mark between `start` and `end` that ends a sentence."""
    for stop in _STOP.finditer(text, start, end):
        at = stop.start()
        continues = (stop[1] or "").islower() or _ABBREVIATION.search(text, max(0, at - 8), at)
        if not continues or _OPENING.match(text, stop.end()):
            yield at
