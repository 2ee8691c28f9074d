"""The rows of a folder, a table or a JSON file, read one at a time."""

import codecs
import io
import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import attrs

from subagents._json import Json, JsonObject, loads, plain, shorten
from subagents._text_files import _STRAY, _narrow, _wide_encoding
from supervisor._errors import SupervisorError
from supervisor.batch._table import read_table

PATH_INPUTS = ("document", "folder")
_CHUNK = 1 << 16
_LONGEST_ITEM = 50_000_000
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_KINDS = "Give a folder, or a file of CSV, TSV, JSON Lines or a JSON array."
_Found = tuple[int, Json, str | None]  # a line number, a value, and what is wrong with it


@attrs.frozen
class Row:
    """`key` is a file's path within its folder, or else the row's number, from 1."""

    key: str
    inputs: JsonObject
    error: str | None = None


def read_rows(path: str | os.PathLike[str]) -> Iterator[Row]:
    """A row that cannot be read says so in `error`. A file that cannot raises SupervisorError."""
    source = Path(path).expanduser()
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
            yield Row(str(number), _located(value, source.parent), error)
    except OSError as error:
        raise SupervisorError(
            f"{error.filename or source} cannot be read: {error.strerror}. {_KINDS}"
        ) from None


def _files(folder: Path) -> Iterator[Path]:
    for name in sorted(os.listdir(folder)):
        path = folder / name
        if name.startswith((".", "~$")) or name.lower() in _LITTER:
            continue
        if not path.is_dir():
            yield path
        elif not path.is_symlink():
            yield from _files(path)


def _located(inputs: JsonObject, folder: Path) -> JsonObject:
    """A relative path means what stands beside the rows' file, or else in the working folder."""
    for name in PATH_INPUTS:
        given = inputs.get(name)
        if isinstance(given, str) and given and folder != Path():
            beside = os.path.join(folder, given)
            inputs[name] = beside if os.path.exists(beside) else given
    return inputs


def _mended(text: str) -> str:
    return _narrow(text.encode(errors="surrogateescape")) if _STRAY.search(text) else text


def _values(path: Path) -> Iterator[_Found]:
    with path.open("rb", _CHUNK) as raw:
        head = raw.peek(_CHUNK)
        wide = _wide_encoding(head)
        if head.startswith((b"PK\3\4", b"%PDF", b"\xd0\xcf")) or (b"\0" in head and not wide):
            raise SupervisorError(f"{path} is not text; save a workbook as CSV. {_KINDS}")
        opening = head.removeprefix(codecs.BOM_UTF8).decode(wide or "utf-8", "ignore").lstrip()
        errors = "replace" if wide else "surrogateescape"
        with io.TextIOWrapper(raw, wide or "utf-8-sig", errors) as file:
            # Files that were joined end to end have byte-order marks inside.
            lines = (_mended(line).lstrip("\ufeff").removesuffix("\x1a") for line in file)
            suffix = path.suffix.lower()
            is_json = suffix in (".json", ".jsonl", ".ndjson")
            if suffix in (".csv", ".tsv") or not (is_json or opening.startswith(("{", "["))):
                yield from read_table(lines, "\t" if suffix == ".tsv" else ",")
            elif re.match(r"\[\s*[{\]]|\{\s*\n\s+\"", opening) or (
                suffix == ".json" and opening.startswith("[")
            ):
                yield from _json_items(iter(lambda: _mended(file.read(_CHUNK)), ""))
            else:
                yield from _json_lines(lines)


def _json_lines(lines: Iterator[str]) -> Iterator[_Found]:
    for number, line in enumerate(lines, 1):
        if text := line.strip():
            try:
                yield number, _parsed(text), None
            except (ValueError, TypeError, RecursionError) as error:
                yield number, None, f"{shorten(text, 60)!r} is not JSON ({error}); correct it"


def _parsed(text: str) -> Json:
    try:
        return loads(text)
    except ValueError:  # Python and pandas write NaN, and halves of surrogate pairs
        return plain(json.loads(text))


def _json_items(chunks: Iterator[str]) -> Iterator[_Found]:
    """The items of arrays, or objects that each take several lines."""
    decode = json.JSONDecoder().raw_decode
    text, at, line, in_array = "", 0, 1, False
    while True:
        gap = _BETWEEN_ITEMS.match(text, at)
        assert gap is not None  # it matches nothing too
        line, at = line + gap[0].count("\n"), gap.end()
        if text.startswith("]" if in_array else "[", at):
            in_array, at = not in_array, at + 1
            continue
        try:
            value, end = decode(text, at)
            value = plain(value)
        except (ValueError, TypeError, RecursionError) as error:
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
