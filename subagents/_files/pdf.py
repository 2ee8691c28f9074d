"""A PDF as a reader sees it.

liteparse lays each page out. It reads a raised digit as any other, keeps struck text and may put
close cells one space apart, so PDFium's boxes for the characters are used to correct its words.
"""

import collections
import io
import re
import statistics
import threading
from contextlib import closing
from typing import Any

from subagents._files.limits import Unreadable, parsing
from subagents._files.markup import raised

# PDFium has one state for the whole process, and sync tools run in threads.
_PDFIUM = threading.Lock()
# Running text on both sides of a gap. The group starts the column on the right.
_TWO_COLUMNS = re.compile(r"(?<!\S)(?:[^\s\d]++ {1,2}){3}\S++ {3,}+(\S++(?: {1,2}[^\s\d]++){3})")
_AFTER_GAP = re.compile(r"(?<=  )\S")
_WORD = re.compile(r"\S+")


def _as_seen(page: Any, layer: Any, text: str) -> list[str]:
    """Return what each character of the page's text stands for."""
    from pypdfium2.raw import FPDF_PAGEOBJ_PATH

    seen, base = list(text), None
    for found in re.finditer(r"(?<=\S) ?\d", text):
        at, before = found.end() - 1, found.start() - 1
        left, bottom, _, top = layer.get_charbox(at, loose=True)
        if base is None or seen[before] == text[before] or seen[before][0] == "\t":
            base = layer.get_charbox(before, loose=True)
        height = base[3] - base[1]
        if 0.4 * height < top - bottom < 0.9 * height and 0.2 < (bottom - base[1]) / height < 0.7:
            seen[at] = raised(text[at])
        elif text[before].isdigit() and found[0][0] == " " and left - base[2] > 0.6 * height:
            seen[at] = f"\t{text[at]}"
    for path in page.get_objects([FPDF_PAGEOBJ_PATH], max_depth=1):
        left, bottom, right, top = path.get_bounds()
        y = (bottom + top) / 2
        if top - bottom > 3 or right - left < 6:
            continue
        # A line that strikes text begins and ends in the middle of it, unlike a table's rule.
        ends = [layer.get_index(x, y, 3, 0) for x in (left + 2, right - 2)]
        if None not in ends and 0 <= ends[0] <= ends[1] < min(len(text), ends[0] + 200):
            _, low, _, high = layer.get_charbox(ends[0], loose=True)
            if 0.3 * (high - low) < y - low < 0.7 * (high - low):
                seen[ends[0] : ends[1] + 1] = [""] * (ends[1] + 1 - ends[0])
    return seen


def _column_by_column(lines: list[str]) -> list[str]:
    """Move each stretch of prose that stands on the right of another to below that one."""
    edges = {
        n: found.start(1) for n, line in enumerate(lines) if (found := _TWO_COLUMNS.search(line))
    }
    if len(edges) < 3:
        return lines
    edge, first, last = statistics.mode(edges.values()), min(edges), max(edges)
    while last + 1 < len(lines) and lines[last + 1].strip():
        last += 1
    left, right = [], []
    for line in lines[first : last + 1]:
        gap = _AFTER_GAP.search(line, max(0, edge - 8))
        left.append(line[: gap.start()].rstrip() if gap else line)
        right.append(line[gap.start() :] if gap else "")
    return [*lines[:first], *left, "", *_column_by_column(right), *lines[last + 1 :]]


def _page_text(laid_out: str, page: Any) -> str:
    with closing(page), closing(page.get_textpage()) as layer:
        stored = layer.get_text_range()
        seen = _as_seen(page, layer, stored)
    laid_out = "\n".join(_column_by_column(laid_out.split("\n")))
    words = collections.defaultdict[str, collections.deque[str]](collections.deque)
    for word in _WORD.finditer(stored):
        words[word[0]].append("".join(seen[word.start() : word.end()]))
    text = _WORD.sub(lambda word: words[word[0]].popleft() if words[word[0]] else word[0], laid_out)
    return re.sub(r"(?m)^ +|(?<=   ) +", "", text).replace(" \t", "  ")


def _with_fields_drawn(data: bytes) -> bytes:
    """A program that fills in a form may leave it to the viewer to draw the values."""
    from pypdfium2 import PdfDocument

    with closing(PdfDocument(data)) as document:
        if not document.get_formtype():
            return data
        document.init_forms()
        for page in document:
            with closing(page):
                page.flatten()
        document.save(file := io.BytesIO())
    return file.getvalue()


def pdf_text(data: bytes) -> str:
    # Each of PDFium's objects is closed here, since a finalizer would call it outside the lock.
    with parsing("PDF", data), _PDFIUM:
        from liteparse import LiteParse
        from pypdfium2 import PdfDocument

        data = _with_fields_drawn(data[data.index(b"%PDF-") :])
        with closing(PdfDocument(data)) as document:
            parser = LiteParse(ocr_enabled=False, quiet=True, max_pages=len(document))
            laid_out = parser.parse(data).pages
            pages = [_page_text(page.text, document[page.page_num - 1]) for page in laid_out]
    if not any(page.strip() for page in pages):
        raise Unreadable("the PDF has no text, as with a scan; run it through OCR first")
    return "\f".join(page.replace("\f", "\n") for page in pages)
