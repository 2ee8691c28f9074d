"""Decoding text whose encoding is not known."""

import codecs
import contextlib
import io
import itertools
import re
from typing import IO, Any

_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_LEGACY = "cp1252 mac-roman cp1250 cp1251 cp1253 cp1255 cp1256 cp932 cp949 gb18030 big5hkscs"
# What a text really is when it declares one of these, as browsers and mail programs assume.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949"}
# A few accented letters fit most encodings, so another must beat Windows-1252 by this much.
_MARGIN = 0.02
# Control characters that text rarely has. Tabs, line ends, Ctrl-Z and Escape are not among them.
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]")
_NOT_TEXT = "it is not text; save it as UTF-8 text"


def _stray_bytes(error: Any) -> tuple[str, int]:
    """Bytes that were pasted into a file of another encoding are most often Windows-1252."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("supervisor-cp1252", _stray_bytes)


def is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def _encoding(file: IO[bytes]) -> str:
    head = file.read(8192)
    if b"\0" in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        import chardet

        if (wide := chardet.detect(head, compat_names=False)["encoding"]) in _WIDE:
            return str(wide)
    if len(_CONTROL.findall(head)) > 1 + len(head) // 50:
        raise ValueError(_NOT_TEXT)
    # Only words that are not ASCII tell encodings apart, and among many others chardet misses them.
    file.seek(0)
    found = (re.findall(rb"[@-\xff]+", line) for line in file if not line.isascii())
    words = [*itertools.islice((w for line in found for w in line if not w.isascii()), 2000)]
    if 2 * sum(map(is_utf8, words)) >= len(words):
        return "utf-8-sig"
    import chardet

    guesses = chardet.detect_all(
        b" ".join(words), True, include_encodings=_LEGACY.split(), compat_names=False
    )
    best = max(guesses, key=lambda g: g["confidence"] + _MARGIN * (g["encoding"] == "cp1252"))
    return best["encoding"] or "cp1252"


def open_text(file: IO[bytes], newline: str | None = None) -> io.TextIOWrapper:
    """Read a seekable file as text. Raises ValueError if it is binary."""
    encoding = _encoding(file)
    file.seek(0)
    return io.TextIOWrapper(file, encoding, "supervisor-cp1252", newline)


def decode(data: bytes, declared: str | None = None) -> str:
    """The text, with no byte-order mark and with "\\n" line ends. Raises ValueError if binary.

    A `declared` encoding, such as a mail's, is used if the data is valid in it.
    """
    with contextlib.suppress(LookupError, ValueError):
        name = codecs.lookup((declared or "").replace("windows-", "cp")).name
        data = data.decode(_SUPERSETS.get(name, name)).encode()
    if "\0" in (text := open_text(io.BytesIO(data), "").read()):
        raise ValueError(_NOT_TEXT)
    # CR CR LF is CRLF text written again in Windows text mode; Ctrl-Z ends a DOS file.
    return re.sub(r"\r\r\n|\r\n?", "\n", text).removesuffix("\x1a")
