"""Refusing a file that is too large, locked or damaged, with the cause and a remedy."""

import contextlib
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

from telemetry._extras import install_command

MAX_MEGABYTES = 50
# A PDF stream's dictionary, with any inside it, up to where its data begins.
_PDF_STREAM = re.compile(rb"obj\b((?:(?!obj\b).){0,4000}?)>>\s*stream\r?\n", re.DOTALL)
LOCKED = "it is protected by a password; save a copy without one"


class Unreadable(Exception):
    """A file cannot be read. The message, a cause and a remedy, can follow the file's name."""


def read_bytes(file: IO[bytes]) -> bytes:
    """Return a file's content. Raises Unreadable if it is past the limit."""
    if len(data := file.read(MAX_MEGABYTES * 10**6 + 1)) > MAX_MEGABYTES * 10**6:
        raise Unreadable(f"it is over {MAX_MEGABYTES} MB; split it")
    return data


def _unpacked_sizes(data: bytes) -> Iterator[int]:
    """Yield the sizes of small pieces of an archive or a PDF, since a stated size may be false."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                yield member.file_size
                with archive.open(member) as part:
                    while part.read(1 << 20):  # zipfile raises if the size was false.
                        pass
        return
    for stream in _PDF_STREAM.finditer(data):
        if re.search(rb"/Image\b", stream[1]):
            continue
        inflater, at = zlib.decompressobj(), stream.end()
        with contextlib.suppress(zlib.error):
            while not inflater.eof and at < len(data):
                yield len(inflater.decompress(data[at : at + 4096]))
                at += 4096


@contextlib.contextmanager
def parsing(kind: str, data: bytes = b"") -> Iterator[None]:
    """Check what the data unpacks to, and turn any error of a library into Unreadable."""
    try:
        room = 4 * MAX_MEGABYTES * 10**6
        if any((room := room - size) < 0 for size in _unpacked_sizes(data)):
            raise Unreadable(f"it unpacks to over {4 * MAX_MEGABYTES} MB; split it")
        yield
    except Unreadable:
        raise
    except ImportError:
        raise Unreadable(f"a {kind} needs an extra; run {install_command('documents')}") from None
    except Exception as error:  # The libraries' errors have no narrower base class in common.
        if re.search("(?i)password|security|encrypted", str(error)):
            raise Unreadable(LOCKED) from None
        raise Unreadable(f"the {kind} is damaged; save or download it again") from error
