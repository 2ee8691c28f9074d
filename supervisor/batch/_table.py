"""Tables as people and spreadsheets save them. No I/O.

The csv module is not used: its cell limit is global state, and after an unclosed quote it cannot
go back for the rows that the quote swallowed.

The delimiter and the header are guessed from the first lines. Each candidate delimiter is tried,
and the one under which most rows are as wide as the header wins.
"""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator

from subagents._files import Unreadable
from supervisor.batch._header import Line, Record, find_header, rows_under

_SAMPLE_LINES = 200
_LONGEST_CELL = 10_000_000
# A cell's opening quote. Exports write ="007" to stop a spreadsheet from dropping leading zeros.
_OPENING = re.compile(r' *=?"')
# The rest of a quoted cell, up to its closing quote. A doubled quote does not close it.
_TO_CLOSING = re.compile(r'(?:[^"]++|"")*+"')
# Excel's way of naming the delimiter, in a first line such as `sep=;`.
_DECLARED = re.compile(r'(?i)"?sep=(.)"?[,;\t]*\s*')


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


def _layout(sample: list[str], delimiters: str, first: int) -> tuple[str, Record] | None:
    """The delimiter under which most rows are as wide as the header, and that header."""
    best, best_fit = None, (-1.0, False, 0)
    for delimiter in delimiters:
        records = list(_records(sample, delimiter, first))
        if not any(record.width for record in records):
            return None
        header = find_header(records)
        top = next(record for record in records if record.width)
        if header is not top and top.cells[0].isidentifier() and len(top.cells) == 1:
            # "name" above "Smith, Ann" is a lone column of text, not a title above a header.
            header = top if f"{delimiter} " in sample[header.line - first] else header
        rows = [record for record in records if record.width and record.line >= header.line]
        fitting = sum(len(row.cells) == len(header.cells) for row in rows)
        share = fitting / len(rows) if len(header.cells) > 1 else 0.0
        # The comma of "Name;Amount, net" is punctuation, though it may split each line alike.
        is_tight = delimiter != "," or ", " not in sample[header.line - first]
        fit = (share, is_tight and share > 0, len(header.cells))
        if fit > best_fit:
            best, best_fit = (delimiter, header), fit
    return best


def read_table(lines: Iterator[str], likely: str) -> Iterator[Line]:
    """Yield the rows under the header. `likely` is the delimiter that wins a tie."""
    sample, first, delimiters = list(itertools.islice(lines, _SAMPLE_LINES)), 1, likely + ",;\t|"
    if sample and (declared := _DECLARED.fullmatch(sample[0])):
        sample, first, delimiters = sample[1:], 2, declared[1]
    if (layout := _layout(sample, delimiters, first)) is None:
        return
    delimiter, header = layout
    if len(header.cells) == 1:
        # In a table of one column, commas are part of the text, so nothing is split.
        delimiter = "\0"
    records = _records(itertools.chain(sample, lines), delimiter, first)
    yield from rows_under(header, list(_records(sample, delimiter, first)), records)


def read_workbook(sheets: dict[str, list[list[str]]]) -> Iterator[Line]:
    """Yield the rows of each sheet. Raises Unreadable if their columns differ."""
    tables = [[Record(n, cells) for n, cells in enumerate(rows, 1)] for rows in sheets.values()]
    tables = [
        table[next(n for n, r in enumerate(table) if r.width) :]
        for table in tables
        if any(r.width for r in table)
    ]
    headers = [find_header(table[:_SAMPLE_LINES]) for table in tables]
    if len({frozenset(header.cells) - {""} for header in headers}) > 1:
        raise Unreadable(
            f"its sheets ({', '.join(sheets)}) have different columns; hide those without the rows"
        )
    for header, table in zip(headers, tables, strict=True):
        yield from rows_under(header, table[:_SAMPLE_LINES], table)
