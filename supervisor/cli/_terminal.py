"""Writing to a terminal, so that text from models, tools and files cannot control it."""

import io
import json
import re
import sys
from collections.abc import Sequence

import trio

from subagents._values import Json, shorten

# Control characters other than tab and newline, and those that change the direction of text.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """Replace control characters with visible escapes."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    """Return the text as one safe line, shortened to the limit."""
    return shorten(inert(" ".join(text[: 4 * limit].split())), limit)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def money(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}" if cost else "$0"


class Terminal:
    """Results go to standard output, and all else to standard error."""

    def __init__(self) -> None:
        self.stdout, self.stderr = sys.stdout, sys.stderr
        if isinstance(self.stdout, io.TextIOWrapper):
            self.stdout.reconfigure(errors="backslashreplace")

    @property
    def is_interactive(self) -> bool:
        return sys.stdin is not None and sys.stdin.isatty() and self.stderr.isatty()

    def out(self, text: str) -> None:
        print(inert(text), file=self.stdout, flush=True)

    def json(self, data: Json) -> None:
        print(json.dumps(data), file=self.stdout, flush=True)

    def note(self, text: str, end: str = "\n") -> None:
        print(inert(text), file=self.stderr, flush=True, end=end)

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        cells = [[one_line(cell, 80) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            self.out("  ".join(map(str.ljust, row, widths)).rstrip())

    async def ask(self, prompt: str) -> str | None:
        """A line that the person types, or None at the end of input."""
        self.note(prompt, end="")
        line = await trio.to_thread.run_sync(sys.stdin.readline, abandon_on_cancel=True)
        return line.strip() if line else None
