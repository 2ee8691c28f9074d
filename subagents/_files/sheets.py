"""The cells of a workbook, as text."""

import io
import re
import zipfile
from decimal import Decimal

from subagents._files.limits import Unreadable, parsing

_MOST_CELLS = 20_000_000
_NO_RESULT = re.compile(rb'<c (?![^>]*t="str")[^>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^>/]*>')


def is_workbook(data: bytes) -> bool:
    """Whether this is a file of Excel, old or new, or an OpenDocument spreadsheet."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        book, word = (name.encode("utf-16-le") in data for name in ("Workbook\0", "WordDocument"))
        return book and not word
    if not data.startswith(b"PK\3\4"):
        return False
    with parsing("archive"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        is_excel = any(name.startswith("xl/") for name in archive.namelist())
    return is_excel or b"opendocument.spreadsheet" in data[:200]


def _check_cells(data: bytes) -> None:
    """Refuse formulas that calamine would read as blanks, and sheets too large for it.

    It allocates a sheet's whole rectangle, and ends the process if it cannot.
    """
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in filter(lambda name: name.startswith("xl/worksheets/"), archive.namelist()):
            width, xml = 0, archive.read(name)
            if _NO_RESULT.search(xml):
                raise Unreadable(
                    "its formulas have no results; open it in a spreadsheet and save it"
                )
            for cell in _FILLED_CELL.finditer(xml):
                width = max(width, sum((c - 64) * 26**n for n, c in enumerate(cell[1][::-1])))
                if width * int(cell[2]) > _MOST_CELLS:
                    raise Unreadable(
                        f"a sheet spans over {_MOST_CELLS:,} cells, up to row {int(cell[2])}; "
                        "delete any cells far from its table, or split it"
                    )


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):  # A spreadsheet shows 15 digits, and so 0.1 + 0.2 as 0.3.
        return f"{Decimal(f'{cell:.15g}'):f}" if cell % 1 else f"{cell:.0f}"
    return str(getattr(cell, "value", cell)).strip()  # An error's value is such as #N/A.


def read_sheets(data: bytes) -> dict[str, list[list[str]]]:
    """Return the rows of each sheet that is not hidden or empty. Raises Unreadable."""
    with parsing("workbook", data):
        from python_calamine import SheetVisibleEnum, load_workbook

        _check_cells(data)
        book = load_workbook(io.BytesIO(data))
        names = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        return {
            sheet.name: [[*map(_text, row)] for row in sheet.iter_rows(preserve_errors=True)]
            for sheet in sheets
            if sheet.width
        }
