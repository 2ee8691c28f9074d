"""Decoding text files whose encoding is not known."""

import codecs
import re

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# How much of the start of a file is examined to guess what it is.
_SAMPLE = 8192
# Control characters that text rarely has. Tabs, line ends, Ctrl-Z and Escape are not among them.
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1f]")
# A byte that is not valid UTF-8, as the `surrogateescape` error handler represents it.
STRAY_BYTE = re.compile("[\udc80-\udcff]")
_MULTIBYTE = re.compile("[\x80-\ud7ff\ue000-\U0010ffff]")
_NOT_TEXT = "it is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8 text"


def wide_encoding(data: bytes) -> str | None:
    """Return the name of the encoding if the data is UTF-16 or UTF-32, and otherwise None."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Spaces, digits and Latin letters leave a zero in the same half of each UTF-16 unit.
    even, odd = data[:_SAMPLE:2].count(0), data[1:_SAMPLE:2].count(0)
    most = max(even, odd)
    if most <= max(1, 4 * min(even, odd)) or most * 40 < len(data[:_SAMPLE]):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def decode_narrow(data: bytes) -> str:
    """Decode data that is UTF-8, Windows-1252, or UTF-8 with a few Windows-1252 bytes in it."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        text = data.decode(errors="surrogateescape")
    # UTF-8 with a few bytes pasted from elsewhere would be garbled if all were read as Windows.
    if len(_MULTIBYTE.findall(text, 0, 1 << 20)) >= len(STRAY_BYTE.findall(text, 0, 1 << 20)):
        return STRAY_BYTE.sub(lambda m: bytes([ord(m[0]) & 0xFF]).decode("cp1252", "replace"), text)
    return data.decode("cp1252", "replace")


def decode(data: bytes) -> str:
    """The text, with no byte-order mark and with "\\n" line ends. Raises ValueError if binary."""
    encoding = wide_encoding(data)
    if encoding is None and b"\0" in data:
        raise ValueError(_NOT_TEXT)
    try:
        text = (
            data.decode(encoding) if encoding else decode_narrow(data.removeprefix(codecs.BOM_UTF8))
        )
    except UnicodeDecodeError:
        raise ValueError(_NOT_TEXT) from None
    sample = text[:_SAMPLE]
    if "\0" in text or len(_CONTROL.findall(sample)) > 1 + len(sample) // 50:
        raise ValueError(_NOT_TEXT)
    # CR CR LF is CRLF text written again in Windows text mode; Ctrl-Z ends a DOS file.
    return re.sub(r"\r\r\n|\r\n?", "\n", text).removesuffix("\x1a")
