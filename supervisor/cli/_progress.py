"""How far a batch has come: a bar in a terminal, and plain lines anywhere else."""

import contextlib
import time
from collections.abc import Callable, Iterator

from supervisor.batch._batch import Totals
from supervisor.cli._terminal import Terminal, duration, money

_LINE_EVERY = 5.0


def _ended(totals: Totals) -> int:
    return totals.done + totals.failed + totals.waiting


def progress_text(totals: Totals, seconds: float) -> str:
    """Return a line with the counts, the cost, the rate and the time left."""
    ended = _ended(totals)
    parts = [f"{ended:,}/{totals.rows:,} rows"]
    parts += [
        f"{n:,} {k}" for k, n in (("failed", totals.failed), ("waiting", totals.waiting)) if n
    ]
    parts.append("cost unknown" if totals.cost is None else money(totals.cost))
    if seconds > 0 and (rate := (ended - totals.kept) / seconds):
        parts.append(f"{rate:,.1f}/s" if rate >= 1 else f"{rate * 60:.1f}/min")
        if ended < totals.rows:
            parts.append(f"{duration((totals.rows - ended) / rate)} left")
    return ", ".join(parts)


@contextlib.contextmanager
def progress(terminal: Terminal, label: str, quiet: bool) -> Iterator[Callable[[Totals], None]]:
    """Yield a function that shows the totals. Call it at the start and whenever they change."""
    began: float | None = None
    printed = -_LINE_EVERY

    def seconds() -> float:
        nonlocal began
        began = began or time.monotonic()
        return time.monotonic() - began

    def plainly(totals: Totals) -> None:
        nonlocal printed
        now = seconds()
        if not quiet and (now - printed >= _LINE_EVERY or _ended(totals) == totals.rows):
            printed = now
            terminal.note(f"{label}: {progress_text(totals, now)}")

    if quiet or not terminal.stderr.isatty():
        yield plainly
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(20), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(file=terminal.stderr), refresh_per_second=4) as bar:
        task = bar.add_task(label, total=None)
        yield lambda totals: bar.update(
            task,
            total=totals.rows,
            completed=_ended(totals),
            description=f"{label}: {progress_text(totals, seconds())}",
        )
