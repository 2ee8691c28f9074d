"""Delimited text as people and spreadsheets save it. No I/O.

The csv module is not used: its cell limit is global state, and after an unclosed quote it cannot
go back for the rows that the quote swallowed.

The delimiter and the header are guessed from the first lines. Each candidate delimiter is tried,
and the one under which most rows are as wide as the header wins.
"""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator

import attrs

# A row's line number, its cells by column, and what is wrong with it, if anything.
Line = tuple[int, dict[str, str], str | None]

_SAMPLE_LINES = 200
_MOST_TITLES = 10
_LONGEST_CELL = 10_000_000
# A cell's opening quote. Exports write ="007" to stop a spreadsheet from dropping leading zeros.
_OPENING = re.compile(r' *=?"')
# The rest of a quoted cell, up to its closing quote. A doubled quote does not close it.
_TO_CLOSING = re.compile(r'(?:[^"]++|"")*+"')
# Excel's way of naming the delimiter, in a first line such as `sep=;`.
_DECLARED = re.compile(r'(?i)"?sep=(.)"?[,;\t]*\s*')
# Unlikely column names: a number or a date, a question or an exclamation, or a long text.
_LIKE_DATA = re.compile(r"[\W\d]*\d[\W\d]*|.*[?!]|.{61,}", re.DOTALL)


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


def split_record(line: str, delimiter: str, more: Iterator[str]) -> list[str] | None:
    """A record's cells, drawing on `more` lines inside quotes. None if a quote is never closed."""
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    cells, at = [], 0
    while at <= len(line):
        start, quoted, parts, size = at, None, [], 0
        if opening := _OPENING.match(line, at):
            at = opening.end()
            while not (closing := _TO_CLOSING.match(line, at)):
                parts.append(line[at:])
                size += len(line)
                if size > _LONGEST_CELL or (following := next(more, None)) is None:
                    return None
                line, at = following, 0
            quoted, at = "".join([*parts, closing[0][:-1]]).replace('""', '"'), closing.end()
        # The modulo turns "not found", which is -1, into the end of the line.
        end = line.find(delimiter, at) % (len(line) + 1)
        if quoted is not None and not line[at:end].strip():
            cells.append(quoted)
        elif parts:
            return None
        else:
            cells.append(line[start:end].strip())
        at = end + 1
    return cells


def _records(lines: Iterable[str], delimiter: str, first: int) -> Iterator[Record]:
    """Yield the records, numbering lines from `first`.

    After a quote that is never closed, the lines that it swallowed are read again as records.
    """
    source, again = iter(lines), collections.deque[str]()
    taken: list[str] = []

    def take() -> str | None:
        line = again.popleft() if again else next(source, None)
        if line is not None:
            taken.append(line)
        return line

    while (line := take()) is not None:
        cells = split_record(line, delimiter, iter(take, None))
        if cells is None:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            yield Record(first, [], 'it opens a quote that is never closed; add the missing "')
        else:
            yield Record(first, cells)
        first += len(taken)
        taken.clear()


def _could_be_header(record: Record) -> bool:
    return not any(_LIKE_DATA.fullmatch(cell) for cell in record.cells)


def _spans(above: Record, record: Record) -> bool:
    """Whether `above` is merged cells that each group several of the columns named below."""
    groups = sum(map(bool, above.cells))
    is_whole = record.width == len(above.cells) and all(record.cells) and _could_be_header(record)
    return is_whole and bool(above.cells[0]) and groups > 1 and 2 * groups <= record.width


def _header(sample: list[Record]) -> Record:
    """The first record, unless titles stand above one that reads as a header."""
    filled = [record for record in sample if record.width]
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


def _layout(sample: list[str], delimiters: str, first: int) -> tuple[str, Record] | None:
    """The delimiter under which most rows are as wide as the header, and that header."""
    best, best_fit = None, (-1.0, 0)
    for delimiter in delimiters:
        records = list(_records(sample, delimiter, first))
        if not any(record.width for record in records):
            return None
        header = _header(records)
        top = next(record for record in records if record.width)
        if header is not top and top.cells[0].isidentifier() and len(top.cells) == 1:
            # "name" above "Smith, Ann" is a lone column of text, not a title above a header.
            header = top if f"{delimiter} " in sample[header.line - first] else header
        rows = [record for record in records if record.width and record.line >= header.line]
        fitting = sum(len(row.cells) == len(header.cells) for row in rows)
        fit = (fitting / len(rows) if len(header.cells) > 1 else 0.0, len(header.cells))
        if fit > best_fit:
            best, best_fit = (delimiter, header), fit
    return best


def _names(header: Record) -> list[str]:
    """Return unique column names, numbering the repeated ones and naming the blank ones."""
    names: list[str] = []
    for number, cell in enumerate(header.cells, 1):
        name = base = " ".join(cell.split()) or f"column_{number}"
        copy = 1
        while name in names or (name != base and name in header.cells):
            copy += 1
            name = f"{base}_{copy}"
        names.append(name)
    return names


def read_table(lines: Iterator[str], likely: str) -> Iterator[Line]:
    """Yield the rows under the header. `likely` is the delimiter that wins a tie."""
    sample, first, delimiters = list(itertools.islice(lines, _SAMPLE_LINES)), 1, likely + ",;\t|"
    if sample and (declared := _DECLARED.fullmatch(sample[0])):
        sample, first, delimiters = sample[1:], 2, declared[1]
    if (layout := _layout(sample, delimiters, first)) is None:
        return
    delimiter, header = layout
    names = _names(header)
    if len(names) == 1:
        # In a table of one column, commas are part of the text, so nothing is split.
        delimiter = "\0"
    for record in _records(itertools.chain(sample, lines), delimiter, first):
        if record.line <= header.line or not (record.error or any(record.cells)):
            continue
        error, cells = record.error, record.cells
        if any(cells[len(names) :]):
            error = (
                f"it has {record.width} cells and the header has {len(names)}; "
                f"put quotes around a cell that holds {delimiter!r}"
            )
        # Spreadsheets leave off a row's empty cells, and pad the header with empty ones.
        padded = enumerate(zip(names, itertools.chain(cells, itertools.repeat("")), strict=False))
        yield record.line, {k: v for n, (k, v) in padded if v or header.cells[n]}, error
