"""Finding the header among a table's records, and naming the cells under it. No I/O."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator

import attrs

from subagents._files import Unreadable

# A row's line number, its cells by column, and what is wrong with it, if anything.
Line = tuple[int, dict[str, str], str | None]

_MOST_TITLES = 10
_LONGEST_PREAMBLE = 30
# Unlikely column names: a number or a date, a question or an exclamation, or a long text.
_LIKE_DATA = re.compile(r"[\W\d]*\d[\W\d]*|.*[?!]|.{61,}", re.DOTALL)
NO_VALUE = re.compile(r"(?i)#?n/?a|nan|null|none|nil|tb[acd]|unknown|[-\u2013\u2014?.]*")
# Kinds of value. Any other with digits is of a kind with those that differ only in their digits.
_KINDS = {
    "year": re.compile(r"(?:19|20)\d\d"),
    "number": re.compile(r"[^\w]{0,3}\d[\d .,']*\W{0,2}"),
    "address": re.compile(r"[^\s@]+@\S+|https?://\S+"),
    "": NO_VALUE,
    "text": re.compile(r"\D*"),
}


@attrs.frozen
class Record:
    """The cells of one record, which starts at `line` and may span several lines."""

    line: int
    cells: list[str]
    error: str | None = None

    @property
    def width(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        return max((n for n, cell in enumerate(self.cells, 1) if cell), default=0)

    @property
    def kinds(self) -> list[str]:
        """What sort of value each cell holds. That of a cell with no value is empty."""
        return [
            next(
                (k for k, form in _KINDS.items() if form.fullmatch(cell)), re.sub(r"\d+", "9", cell)
            )
            for cell in (cell[:100] for cell in self.cells[: self.width])
        ]


def _heads(record: Record, below: Record) -> bool:
    """Whether a record is all words, and stands over a number, a date or the like."""
    if record.width < max(2, below.width) or set(record.kinds) != {"text"}:
        return False
    return any(kind not in ("text", "") for kind in below.kinds)


def _under_preamble(filled: list[Record]) -> Record | None:
    """The header under lines such as a bank's "Account,12345678,GBP", if there are any."""
    for n, (record, below) in enumerate(itertools.pairwise(filled)):
        wide = [above for above in filled[:n] if above.width >= record.width]
        if not n or not _heads(record, below):
            continue
        # With no blank line to end it, a preamble's names must be unlike the column under them.
        is_unlike = below.kinds[0] not in ("text", "") or filled[n - 1].cells[0].endswith(":")
        is_named = n > 1 and not wide and all(above.kinds[0] == "text" for above in filled[:n])
        # A header or rows that are alike belong to a table, which must not be skipped.
        kinds = {tuple(above.kinds) for above in wide if not _could_be_header(above)}
        if record.line > filled[n - 1].line + 1 or (is_named and is_unlike):
            return record if len(kinds) == len(wide) else None
    return None


def _could_be_header(record: Record) -> bool:
    return not any(_LIKE_DATA.fullmatch(cell) for cell in record.cells)


def _spans(above: Record, record: Record) -> bool:
    """Whether `above` is merged cells that each group several of the columns named below."""
    groups = sum(map(bool, above.cells))
    is_whole = record.width == len(above.cells) and all(record.cells) and _could_be_header(record)
    return is_whole and bool(above.cells[0]) and groups > 1 and 2 * groups <= record.width


def find_header(sample: list[Record]) -> Record:
    """The first record, unless titles stand above one that reads as a header."""
    filled = [record for record in sample if record.width]
    if header := _under_preamble(filled[:_LONGEST_PREAMBLE]):
        return header
    widths = collections.Counter(record.width for record in filled)
    usual = max(widths, key=lambda width: (widths[width], width))
    blank = {record.line for record in sample if not record.width}
    for above, record in itertools.pairwise(filled[:_MOST_TITLES]):
        is_apart = record.line - 1 in blank
        # With a single column, only the wording can tell a title from the column's name.
        if usual == 1:
            if is_apart and " " in above.cells[0] and record.cells[0].isidentifier():
                return record
            if above.cells[0].startswith("# ") and not record.cells[0].startswith("# "):
                return record
            if above.width > 1 or " " not in above.cells[0]:
                break
        elif _spans(above, record):
            return record
        elif above.width >= usual:
            break
        elif record.width >= usual and (is_apart or 2 * above.width <= record.width):
            named = sum(not _LIKE_DATA.fullmatch(cell) for cell in record.cells if cell)
            if _could_be_header(record) or (is_apart and named):
                return record
    return filled[0]


def _check(header: Record, sample: list[Record]) -> None:
    """Raise Unreadable if the header may be a row of data."""
    above = [record for record in sample if record.width and record.line < header.line]
    below = [record for record in sample if record.width and record.line > header.line]
    if above and _spans(above[-1], header) and not any(_heads(header, row) for row in below):
        raise Unreadable(
            f"line {above[-1].line} may be a header with blank names or a title above one; "
            "name each column there, or remove the line"
        )
    columns = itertools.zip_longest(*(row.kinds for row in below[:20]), fillvalue="")
    usual = [max(column, key=lambda kind: (bool(kind), column.count(kind))) for column in columns]
    pairs = [(own, kind) for own, kind in zip(header.kinds, usual, strict=False) if own and kind]
    # Rising whole numbers, such as sizes or pandas's 0, 1, 2, are names.
    numbers = [int(n[1]) for cell in header.cells if (n := re.fullmatch(r"(\d{1,4})%?", cell))]
    is_series = numbers == [0, 1] or (len(numbers) > 2 and numbers == sorted(set(numbers)))
    is_named = any(own in ("text", "year") and kind not in (own, "text") for own, kind in pairs)
    if not is_series and not is_named and any(own == kind != "text" for own, kind in pairs):
        raise Unreadable(
            f"it has no header, as line {header.line} is like the rows under it; "
            "add a line above it that names the columns"
        )


def _names(header: Record) -> list[str]:
    """Return unique column names, numbering the repeated ones and naming the blank ones."""
    names: dict[str, None] = {}
    copies, given = collections.Counter[str](), set(header.cells)
    for number, cell in enumerate(header.cells, 1):
        name = base = " ".join(cell.split()) or f"column_{number}"
        while name in names or (name != base and name in given):
            copies[base] += 1
            name = f"{base}_{copies[base] + 1}"
        names[name] = None
    return list(names)


def rows_under(header: Record, sample: list[Record], records: Iterable[Record]) -> Iterator[Line]:
    """Yield the records under the header as rows. `sample` has the first of them again."""
    _check(header, sample)
    names, titles = _names(header), [r.cells for r in sample if r.width and r.line < header.line]
    start, heading, fault = header.line, sorted(filter(None, header.cells)), None
    last, last_had_gap, has_gap = header, False, False
    for record, below in itertools.pairwise(itertools.chain(records, [Record(0, [])])):
        cells, error = record.cells, record.error
        if record.line <= start or cells in titles or not (error or any(cells)):
            has_gap = record.line > start
            continue
        # Files that were joined repeat the header, perhaps with the columns in another order.
        if len(heading) > 1 and sorted(filter(None, cells)) == heading:
            header, names, fault = record, _names(record), None
            continue
        # A blank line sets a table apart, unless the rows before it had blank lines too.
        if has_gap and not last_had_gap and _heads(record, below) and _heads(record, last):
            error = f"another table starts at line {record.line}; give it a file of its own"
            if below.kinds != last.kinds:
                fault = error
            else:
                error = "it may be the header of another table; if not, remove the blank line above"
        if any(cells[len(names) :]):
            error = (
                f"it has {record.width} cells and the header has {len(names)}; "
                "put quotes around a cell that holds the delimiter"
            )
        last, last_had_gap, has_gap = record, has_gap, False
        # Spreadsheets leave off a row's empty cells, and pad the header with empty ones.
        padded = enumerate(zip(names, itertools.chain(cells, itertools.repeat("")), strict=False))
        yield record.line, {k: v for n, (k, v) in padded if v or header.cells[n]}, fault or error
