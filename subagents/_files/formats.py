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
from subagents._files.text import decode, is_utf8

_MAIL_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_CHARSET = re.compile(r"(?i)<meta[^>]{0,99}charset=[\"']?([\w-]+)")
_MAIL = re.compile(rb"(?i)(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*+){0,200}?MIME-Version:")
_HTML = re.compile(
    r"(?is)\s*(?:<\?xml.*?>\s*|<!--.*?-->\s*){0,3}<(?:!doctype html|html|body|table)\b"
)


def _table(rows: Iterable[list[str]]) -> str:
    return "".join(row("".join(map(cell, cells))) for cells in rows)


def _mail_texts(part: Any) -> Iterator[str]:
    """Yield the headers and text of a mail or a part of one. An attachment starts a page."""
    yield from (f"{name}: {part[name]}" for name in _MAIL_HEADERS if name in part)
    if part.is_multipart():
        parts = part.get_payload()
        if part.get_content_subtype() == "alternative":
            parts = [part.get_body(("related", "html", "plain")) or parts[-1]]
        yield from (text for each in parts for text in _mail_texts(each))
        return
    data, name, kind = part.get_payload(decode=True), part.get_filename(""), part.get_content_type()
    if not name and kind in ("text/plain", "text/html"):
        text = decode(data, part.get_content_charset())
        yield "\n" + (html_text(text) if kind == "text/html" else text)
    elif not kind.startswith("image/") and kind != "text/css":
        with contextlib.suppress(Unreadable):
            yield "\f" + document_text(data, name)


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
            return "\n".join(_mail_texts(mail))
    try:
        text = decode(data)
    except ValueError:
        raise Unreadable("it is not text, PDF or an Office file; convert it to one") from None
    if suffix in (".html", ".htm", ".xhtml") or _HTML.match(text, 0, 4096):
        # A page that was saved again as UTF-8 may still declare what it once was.
        declared = not is_utf8(data) and _CHARSET.search(text, 0, 4096)
        return html_text(decode(data, declared[1]) if declared else text)
    if suffix != ".csv":
        return text
    # A comma may be a decimal mark, so any other delimiter that most lines have is preferred.
    lines = text[:10_000].splitlines()
    used = (mark for mark in ";\t|" if 2 * sum(mark in line for line in lines) > len(lines))
    with parsing("CSV file"):
        return _table(
            csv.reader(io.StringIO(text), delimiter=next(used, ","), skipinitialspace=True)
        )
