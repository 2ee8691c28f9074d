"""Telling a document's format, and reading it as text with form feeds between its pages."""

import contextlib
import csv
import email
import email.policy
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

from subagents._files.limits import LOCKED, Unreadable, parsing
from subagents._files.markup import cell, html_text, row
from subagents._files.office import office_text
from subagents._files.pdf import pdf_text
from subagents._files.rtf import rtf_text
from subagents._files.sheets import is_workbook, read_sheets
from subagents._files.text import decode

_MAIL = re.compile(rb"(?i)(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*+){0,200}?MIME-Version:")
_HTML = re.compile(
    r"(?is)\s*(?:<\?xml.*?>\s*|<!--.*?-->\s*){0,3}<(?:!doctype html|html|body|table)\b"
)


def _table(rows: Iterable[list[str]]) -> str:
    return "".join(row("".join(map(cell, cells))) for cells in rows)


def _mail_pages(message: Any) -> Iterator[str]:
    """Yield a mail's headers and body, and then each attachment. One with no text is blank."""
    names = [name for name in ("From", "To", "Cc", "Date", "Subject") if name in message]
    body, text = message.get_body(("html", "plain")), ""
    if body is not None:
        text = (
            body.get_content()
            if body.get_content_charset()
            else decode(body.get_payload(decode=True))
        )
        text = html_text(text) if body.get_content_subtype() == "html" else text
    yield "".join(f"{name}: {message[name]}\n" for name in names) + f"\n{text}"
    for part in message.walk():
        if part is body or part.is_multipart() or part.get_content_maintype() == "image":
            continue
        if part.get_filename() or part.get_content_maintype() == "application":
            with contextlib.suppress(Unreadable):
                yield document_text(part.get_payload(decode=True), part.get_filename(""))


def document_text(data: bytes, name: str) -> str:
    """Return a document's text. The name only tells kinds of text apart. Raises Unreadable."""
    suffix = PurePath(name).suffix.lower()
    if re.match(rb"(?:\xef\xbb\xbf)?[\s\0]{0,1024}%PDF-", data):
        return pdf_text(data)
    if is_workbook(data):
        return "\f".join(map(_table, read_sheets(data).values()))
    if data.startswith(b"PK\x03\x04"):
        return office_text(data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable(LOCKED)
        raise Unreadable("it is an old .doc, .ppt or .msg; save it as .docx, .pptx, .eml or PDF")
    if data.startswith(rb"{\rtf"):
        return rtf_text(data)
    if suffix in (".eml", ".mht", ".mhtml") or _MAIL.match(data):
        with parsing("mail"):
            mail = email.message_from_bytes(
                data.lstrip(b"\xef\xbb\xbf\r\n"), policy=email.policy.default
            )
            return "\f".join(_mail_pages(mail))
    try:
        text = decode(data)
    except ValueError:
        raise Unreadable("it is not text, PDF or an Office file; convert it to one") from None
    if suffix in (".html", ".htm", ".xhtml") or _HTML.match(text, 0, 4096):
        return html_text(text)
    if suffix != ".csv":
        return text
    # A comma may be a decimal mark, so any other delimiter that most lines have is preferred.
    lines = text[:10_000].splitlines()
    used = (mark for mark in ";\t|" if 2 * sum(mark in line for line in lines) > len(lines))
    with parsing("CSV file"):
        return _table(
            csv.reader(io.StringIO(text), delimiter=next(used, ","), skipinitialspace=True)
        )
