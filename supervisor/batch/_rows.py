"""The rows of a folder, a table or a JSON file, read one at a time."""

import contextlib
import itertools
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import attrs

from subagents._files import Unreadable, is_workbook, open_text, read_bytes, read_sheets
from subagents._values import Json, JsonObject, loads, plain, shorten
from supervisor._errors import SupervisorError
from supervisor.batch._non_data_rows import with_non_data_marked
from supervisor.batch._table import read_table, read_workbook

_PATH_INPUTS = ("document", "folder")
_FILE_NAME = re.compile(r"(?i)[^:\n]{1,255}\.(?:pdf|docx|txt|md)")
_CHUNK = 1 << 16
_LONGEST_ITEM = 50_000_000
# Operating systems leave these in folders, and they are not documents.
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")
# Comments or a Markdown code fence may come before JSON, and the fence may also close it.
_PREFACE = re.compile(r"(?:\s*(?:```|//|#).*)*\s*")
_BETWEEN_ITEMS = re.compile(r"[\s,`]*")
# The first bytes of ZIP (which includes .xlsx), old Office, PDF, gzip and Parquet files.
_PACKED = (b"PK\3\4", b"\xd0\xcf\x11\xe0", b"%PDF", b"\x1f\x8b", b"PAR1")
# The keys under which APIs put rows, and those that describe a reply rather than a row.
_ROW_KEYS = ("data", "results", "rows", "records", "value")
_PAGING = re.compile(
    r"(?i)(?:^|_|total)count$|pag(?:e|in)|cursor|^(?:next|prev|has_?more|meta|_?links)"
    r"|^(?:offset|limit|total|ok|success)$"
)
_KINDS = "Give a folder, a workbook, or a file of CSV, TSV, JSON Lines or a JSON array."
Rows = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
# A line number, the value that was read there, and what is wrong with it, if anything.
_Found = tuple[int, Json, str | None]


@attrs.frozen
class Row:
    """One row of a batch.

    Attributes:
        key: A file's path within its folder, or else the row's number, from 1.
        inputs: The row's fields.
        error: Why the row cannot be run, if it cannot.
    """

    key: str
    inputs: JsonObject
    error: str | None = None


def read_rows(path: str | os.PathLike[str]) -> Iterator[Row]:
    """Yield the rows at a path, with their `document` and `folder` fields resolved.

    An unreadable row has an `error`. An unreadable file raises SupervisorError.
    """
    home = home_of(path)
    for row in rows_as_written(path):
        yield attrs.evolve(row, inputs=located(row.inputs, home))


def home_of(rows: Rows) -> Path:
    """The folder that relative paths in these rows start from."""
    source = Path(rows).expanduser() if isinstance(rows, str | os.PathLike) else Path()
    return Path() if source.is_dir() else source.parent


def rows_as_written(rows: Rows) -> Iterator[Row]:
    """Yield the rows of a path or an iterable, leaving any relative paths in them as they are."""
    if not isinstance(rows, str | os.PathLike):
        for number, item in enumerate(rows, 1):
            try:
                if not isinstance(inputs := plain(item), dict):
                    raise TypeError("it has no named fields")
            except TypeError as fault:
                yield Row(str(number), {}, f"Row {number} cannot be used: {fault}. Give a dict.")
            else:
                yield Row(str(number), inputs)
        return
    source = Path(rows).expanduser()
    try:
        if source.is_dir():
            for file in _files(source):
                yield Row(file.relative_to(source).as_posix(), {"document": str(file)})
            return
        for number, (line, value, error) in enumerate(_values(source), 1):
            if not isinstance(value, dict):
                error = error or 'it is not a JSON object; write it as {"name": value}'
                value = {}
            error = error and f"Line {line} of {source.name} cannot be read: {error}."
            yield Row(str(number), value, error)
    except OSError as error:
        raise SupervisorError(
            f"{error.filename or source} cannot be read: {error.strerror}. {_KINDS}"
        ) from None
    except Unreadable as error:
        raise SupervisorError(f"{source} cannot be read: {error}.") from None


def _files(folder: Path) -> Iterator[Path]:
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES:
            continue
        if not path.is_dir():
            yield path
        elif not path.is_symlink():
            yield from _files(path)


def located(inputs: JsonObject, folder: Path) -> JsonObject:
    """Return the inputs with `document` and `folder` made absolute.

    A relative path is looked for in `folder`, and then in the working folder.
    """
    found = dict(inputs)
    for name in _PATH_INPUTS:
        given = inputs.get(name)
        if not isinstance(given, str) or not given or given.startswith("~"):
            continue
        places = [os.path.join(folder, given), given, os.path.join(folder, *given.split("\\"))]
        # A value that names nothing on disk may not be a path, so it is left alone. If it looks
        # like a file name, it is resolved anyway, since the file may be put there later.
        expected = places[0] if _FILE_NAME.fullmatch(given) else None
        if place := next(filter(os.path.exists, places), expected):
            found[name] = os.path.abspath(place)
    return found


def _unfenced(lines: Iterator[str]) -> Iterator[str]:
    """Drop the Markdown code fence around rows that were pasted from a chat."""
    first = next(lines, "")
    if not first.startswith("```"):
        yield first
        yield from lines
        return
    # A blank line takes the fence's place, so that line numbers stay right.
    yield "\n"
    yield from (line for line in lines if line.strip() != "```")


@contextlib.contextmanager
def _seekable(path: Path) -> Iterator[IO[bytes]]:
    """Open a file. A pipe is copied, since the encoding is found by reading ahead."""
    with path.open("rb") as given:
        if given.seekable():
            yield given
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(given, copy)
            yield copy


def _values(path: Path) -> Iterator[_Found]:
    """Detect a file's format, and yield the values in it. Raises Unreadable."""
    with _seekable(path) as raw:
        raw.seek(0)
        is_packed = raw.read(4).startswith(_PACKED)
        raw.seek(0)
        if is_packed and is_workbook(data := read_bytes(raw)):
            yield from with_non_data_marked(read_workbook(read_sheets(data)))
            return
        try:
            if is_packed:
                raise ValueError
            file = open_text(raw)
        except ValueError:
            raise Unreadable(f"it is not text or a workbook. {_KINDS[:-1]}") from None
        head, suffix = file.read(_CHUNK), path.suffix.lower()
        opening = _PREFACE.sub("", head, count=1)
        file.seek(0)
        # Joined files have byte-order marks inside, and fixed-width exports pad with zeros.
        lines = _unfenced(n.lstrip("\ufeff").removesuffix("\x1a").replace("\0", "") for n in file)
        is_json = suffix in (".json", ".jsonl", ".ndjson")
        if re.match(r"(?i)<(?:!doctype|html|table|\?xml)\b", opening):
            raise Unreadable("it is HTML or XML; open it in a spreadsheet, and save it as .xlsx")
        if suffix in (".csv", ".tsv") or not (is_json or opening.startswith(("{", "["))):
            yield from with_non_data_marked(read_table(lines, "\t" if suffix == ".tsv" else ","))
            return
        # An array of objects, or an indented object, cannot be read one line at a time.
        is_array = opening.startswith("[") and (
            suffix == ".json" or re.match(r".\s*[{\]]", opening)
        )
        if is_array or re.match(r"\{\s*\n\s*\"", opening):
            skipped = "\n" * file.read(len(head) - len(opening)).count("\n")
            chunks = iter(lambda: file.read(_CHUNK), "")
            items = _json_items(itertools.chain([skipped + next(chunks)], chunks))
        else:
            items = _json_lines(lines)
        yield from items if is_array or suffix in (".jsonl", ".ndjson") else _unwrapped(items)


def _collections(value: JsonObject) -> Iterator[tuple[str, Json, JsonObject]]:
    """Yield each list of objects or lists, at any depth, with its key and the object around it."""
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _collections(item)
        elif isinstance(item, list) and (
            isinstance(item[0], dict | list) if item else key in _ROW_KEYS
        ):
            yield key, item, value


def _unwrapped(items: Iterator[_Found]) -> Iterator[_Found]:
    """Yield the items, or the rows inside the only one, such as an API's `{"data": [...]}`."""
    first = list(itertools.islice(items, 2))
    if len(first) == 1 and isinstance(whole := first[0][1], dict):
        found = list(_collections(whole))
        if len(found) == 1:
            [(key, rows, around)] = found
            if key in _ROW_KEYS or all(_PAGING.search(name) for name in around.keys() - {key}):
                first, found, whole = [(first[0][0], row, None) for row in rows], [], {}
        if found or (len(whole) > 1 and all(isinstance(v, dict) for v in whole.values())):
            keys = shorten(", ".join([key for key, *_ in found] or whole), 60)
            raise Unreadable(
                f"it is one object, which may be one row or hold the rows under {keys}; "
                "save the rows as an array, or put [ ] around the one row"
            )
    yield from itertools.chain(first, items)


def _json_lines(lines: Iterator[str]) -> Iterator[_Found]:
    for number, line in enumerate(lines, 1):
        if (text := line.strip()) and not text.startswith(("#", "//")):
            try:
                yield number, _parsed(text), None
            except (ValueError, TypeError, RecursionError) as error:
                yield number, None, f"{shorten(text, 60)!r} is not JSON ({error}); correct it"


def _parsed(text: str) -> Json:
    try:
        return loads(text)
    except ValueError:
        # Python and pandas write NaN and lone surrogates, which only the `json` module accepts.
        return plain(json.loads(text))


def _json_items(chunks: Iterator[str]) -> Iterator[_Found]:
    """Yield the items of JSON arrays, or objects that span lines, reading a chunk at a time.

    ijson is not used, as it refuses the NaN that Python writes and gives no line numbers.
    """
    decode = json.JSONDecoder().raw_decode
    text, at, line, in_array = "", 0, 1, False
    while True:
        gap = _BETWEEN_ITEMS.match(text, at)
        # The pattern also matches an empty string.
        assert gap is not None
        line, at = line + gap[0].count("\n"), gap.end()
        if text.startswith("]" if in_array else "[", at):
            in_array, at = not in_array, at + 1
            continue
        try:
            value, end = decode(text, at)
            value = plain(value)
        except (ValueError, TypeError, RecursionError) as error:
            # The item may only be incomplete. Reading about as much again keeps the retries few.
            text, at = text[at:], 0
            more = "".join(itertools.islice(chunks, 1 + len(text) // _CHUNK))
            if more and len(text) < _LONGEST_ITEM:
                text += more
                continue
            if text or in_array:
                cause = getattr(error, "msg", error) if text else "the array is never closed"
                yield line, None, f"from there on it is not JSON ({cause}); correct it"
            return
        yield line, value, None
        line, at = line + text.count("\n", at, end), end
