"""A batch's results as JSON Lines or CSV: written, and read back after a kill."""

import abc
import codecs
import re
from collections.abc import Iterable, Iterator

from subagents._values import Json, JsonObject, as_text, encode, loads
from supervisor.batch._table import split_record

# A spreadsheet may run a cell that starts like this as a formula, unless it is a negative number.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-\d+(?:\.\d+)?")
# These CSV columns come before the inputs and the output's fields, and `_LAST` come after them.
_FIRST = ("run_id", "status")
_USAGE = ("model_calls", "tool_calls", "input_tokens", "output_tokens")
_LAST = (
    "output",
    "error.kind",
    "error.message",
    "missing",
    "conflicts",
    "pending",
    "cost",
    *_USAGE,
)
_MOST_COLUMNS = 1000


class Foreign(Exception):
    """The file holds something that this batch did not write."""


class Format(abc.ABC):
    """A kind of output file.

    A result is a run's result as JSON, with its inputs. A record is that result in the form in
    which the file holds it.
    """

    @abc.abstractmethod
    def record(self, result: JsonObject) -> JsonObject:
        """Convert a result to a record."""

    @abc.abstractmethod
    def result(self, record: JsonObject) -> JsonObject:
        """Convert a record back, restoring as much of the result as resuming a batch needs."""

    @abc.abstractmethod
    def line(self, record: JsonObject) -> bytes:
        """Encode a record, with its line ending."""

    @abc.abstractmethod
    def read(self, lines: Iterable[bytes], prefix: str) -> Iterator[JsonObject]:
        """Yield the file's records, leaving out a last one that was only partly written.

        Raises Foreign unless every run id starts with `prefix`, which identifies this batch.
        """

    def header(self) -> bytes:
        return b""

    def widens(self, record: JsonObject) -> bool:
        """Add any columns that a record needs, and return whether the header has changed."""
        return False


def _begins_alike(torn: bytes, opening: bytes) -> bool:
    """Whether a partly written line agrees with `opening`, as far as both go."""
    return opening.startswith(torn[: len(opening)])


class JsonLines(Format):
    """One result on each line, as JSON."""

    def record(self, result: JsonObject) -> JsonObject:
        return result

    def result(self, record: JsonObject) -> JsonObject:
        return record

    def line(self, record: JsonObject) -> bytes:
        # Python's splitlines, and some editors, end a line at these three as well.
        text = re.sub(
            "[\x85\u2028\u2029]", lambda c: f"\\u{ord(c[0]):04x}", encode(record).decode()
        )
        return f"{text}\n".encode()

    def read(self, lines: Iterable[bytes], prefix: str) -> Iterator[JsonObject]:
        is_ours = False
        for line in filter(bytes.strip, lines):
            try:
                record = loads(line)
            except ValueError:
                is_ours = is_ours or _begins_alike(line, b'{"run_id":"%s' % prefix.encode())
                if line.endswith(b"\n") or not is_ours:
                    raise Foreign from None
                return
            if not isinstance(record, dict) or not str(record.get("run_id")).startswith(prefix):
                raise Foreign
            is_ours = True
            yield record


def _cell(value: Json) -> str:
    """Return a value as a cell's text, with a `'` before anything that could run as a formula."""
    text = "" if value is None or value == [] else as_text(value)
    is_formula = isinstance(value, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _joined(cells: Iterable[str]) -> bytes:
    # All are quoted, so that a spreadsheet that splits at semicolons finds no formula inside one.
    return (",".join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\r\n").encode()


class Csv(Format):
    """One result in each row, with a column for each input and each field of the output."""

    def __init__(self) -> None:
        # This is an ordered set of the columns for inputs and for the output's fields.
        self._own: dict[str, None] = {}
        self._is_ascii = True

    def _columns(self) -> list[str]:
        return [*_FIRST, *sorted(self._own, key=lambda name: name.startswith("output.")), *_LAST]

    def record(self, result: JsonObject) -> JsonObject:
        error = {f"error.{name}": value for name, value in (result["error"] or {}).items()}
        asked = [{k: each[k] for k in ("id", "kind", "tool", "args")} for each in result["pending"]]
        flat = result | result["usage"] | error | {"pending": asked}
        cells = {name: flat.get(name) for name in (*_FIRST, *_LAST)}
        for name, value in result["inputs"].items():
            is_taken = name in cells or name.startswith(("output.", "inputs."))
            cells[f"inputs.{name}" if is_taken else name] = value
        if isinstance(result["output"], dict):
            for name, value in result["output"].items():
                if len(self._own) < _MOST_COLUMNS or f"output.{name}" in self._own:
                    cells[f"output.{name}"] = value
        return {_cell(name): _cell(value) for name, value in cells.items()}

    def result(self, record: JsonObject) -> JsonObject:
        return record | {
            "error": {"kind": record["error.kind"]},
            "usage": {name: int(record[name]) for name in _USAGE},
            "cost": float(record["cost"]) if record["cost"] else None,
        }

    def header(self) -> bytes:
        # Excel needs a byte-order mark to read UTF-8. It can confuse other readers, so it is left
        # out while the file is pure ASCII.
        return (b"" if self._is_ascii else codecs.BOM_UTF8) + _joined(self._columns())

    def widens(self, record: JsonObject) -> bool:
        before = len(self._own), self._is_ascii
        self._own |= {name: None for name in record if name not in _FIRST and name not in _LAST}
        self._is_ascii &= all(name.isascii() and cell.isascii() for name, cell in record.items())
        return before != (len(self._own), self._is_ascii)

    def line(self, record: JsonObject) -> bytes:
        return _joined(record.get(name, "") for name in self._columns())

    def read(self, lines: Iterable[bytes], prefix: str) -> Iterator[JsonObject]:
        names, held, quotes = None, bytearray(), 0
        for line in lines:
            held += line
            quotes += line.count(b'"')
            # An odd number of quotes means that a cell goes on in the next line.
            if quotes % 2 or not line.endswith(b"\n"):
                continue
            cells = split_record(held.decode("utf-8-sig"), ",", iter(())) or []
            held.clear()
            if names is None:
                names = cells
                if not {*_FIRST, *_LAST} <= set(names):
                    raise Foreign
            elif any(cells):
                record = dict(zip(names, cells, strict=True))
                if not record["run_id"].startswith(prefix):
                    raise Foreign
                yield record
        torn = bytes(held.lstrip(codecs.BOM_UTF8))
        if names is None and not _begins_alike(torn, _joined(_FIRST).rstrip()):
            raise Foreign
