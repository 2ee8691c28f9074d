"""Reading a file as pages of text, and splitting text into sentences."""

import functools
import os
import re
import stat
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from subagents._core.tool import InputError
from subagents._files.formats import document_text
from subagents._files.limits import Unreadable, read_bytes

_LIGATURE = re.compile("[\ufb00-\ufb06]")
# A soft hyphen, and the characters of zero width.
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff\u200e\u200f]")
_BETWEEN_NUMBERS = re.compile(r"(?<=\d)(?:[\t\n]|\s\s)\s*+(?=\d{3})")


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


def parse_file(path: Path) -> tuple[str, ...]:
    """Read a file's pages, with no cache. Its content decides its format. Raises Unreadable."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise Unreadable("it is a folder; give the path of one file in it")
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("it is a pipe or a device; save its content to a file")
        with path.open("rb") as file:
            data = read_bytes(file)
    except FileNotFoundError:
        raise Unreadable("there is no such file; check the path") from None
    except OSError as error:
        raise Unreadable(f"{error.strerror}; check the path and its permissions") from None
    return split_pages(document_text(data, path.name))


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
    """Return the text on one line with single spaces, rejoining words hyphenated at line ends.

    Two spaces are left for a gap that one would turn into a number's separator, as in "2 250".
    """
    text = re.sub(r"(?<=[a-zà-ÿ]{2})-[ \t]*\n\s*(?=[a-zà-ÿ]{2})", "", text)
    return "  ".join(" ".join(piece.split()) for piece in _BETWEEN_NUMBERS.split(text))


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
