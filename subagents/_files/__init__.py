"""Reading users' files. Libraries parse each format, and this package keeps what a reader sees.

The names below are the only ones that `supervisor` may import from here.
"""

from subagents._files.limits import Unreadable, read_bytes
from subagents._files.sheets import is_workbook, read_sheets
from subagents._files.text import decode, open_text

__all__ = ["Unreadable", "decode", "is_workbook", "open_text", "read_bytes", "read_sheets"]
