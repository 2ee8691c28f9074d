"""A run's progress: a live tree in a terminal, and plain lines anywhere else."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from supervisor._runtime import Runtime
from supervisor._views.tree import Node, RunTree
from supervisor.cli._terminal import Terminal, counted, duration, one_line
from supervisor.journal._journal import Event

if TYPE_CHECKING:
    from rich.text import Text

_MARKS = {
    "pending": ("○", "dim"),
    "running": ("●", "cyan"),
    "waiting": ("?", "magenta"),
    "done": ("✓", "green"),
    "reused": ("=", "green"),
    "failed": ("✗", "red"),
    "stopped": ("✗", "dim"),
    "skipped": ("-", "dim"),
    "blocked": ("-", "dim"),
    "warning": ("!", "yellow"),
}


def _parts(story: RunTree, node: Node, width: int) -> list[tuple[str, str]]:
    """One line of the tree, as pieces of text with their styles."""
    state = story.state_of(node)
    mark, style = ("·", "dim") if node.kind in ("thought", "answer") else _MARKS[state]
    parts = [(f"{mark} ", style), (one_line(node.label), "bold" if node.kind == "agent" else style)]
    if node.kind == "agent" and state not in ("done", "failed"):
        parts.append((f" [{story.phases.of.get(node.path)}]", style))
    if node.text:
        room = width // 2 if node.outcome else width
        parts.append((f" {one_line(node.text, room)}", "italic" if node.kind == "thought" else ""))
    if node.outcome:
        parts.append((f" → {one_line(node.outcome, width)}", style if state == "failed" else "dim"))
    return parts


def tree(
    story: RunTree, node: Node, width: int, indent: str = ""
) -> Iterator[list[tuple[str, str]]]:
    shown = [child for child in node.children if child.text or child.kind != "thought"]
    for child in shown:
        last = child is shown[-1]
        twig, under = ("", "") if node is story.root else ("└ ", "  ") if last else ("├ ", "│ ")
        yield [(indent + twig, "dim"), *_parts(story, child, width)]
        yield from tree(story, child, width, indent + under)


def styled(parts: list[tuple[str, str]]) -> "Text":
    from rich.text import Text

    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def totals(story: RunTree, seconds: float) -> str:
    counts = (
        (story.model_calls, "model call"),
        (story.tool_calls, "tool call"),
        (story.tokens, "token"),
    )
    return " · ".join([*(counted(*count) for count in counts), duration(seconds)])


async def follow(runtime: Runtime, run_id: str, terminal: Terminal, seen: int) -> None:
    """Show progress until the run stops. Events up to `seen` are not news."""
    story, began = RunTree(), time.monotonic()
    if not terminal.stderr.isatty():
        await _print(runtime, run_id, terminal, story, seen)
        terminal.note(totals(story, time.monotonic() - began))
    else:
        await _draw(runtime, run_id, terminal, story, began)


async def _print(
    runtime: Runtime, run_id: str, terminal: Terminal, story: RunTree, seen: int
) -> None:
    is_prose: dict[str, bool] = {}  # of each reply on its way: JSON is shown once it is read
    open_line = None  # the path of the reply that is being written out
    async for event in runtime.events(run_id):
        if event.kind == "text":
            text = event.data["text"]
            if event.path not in is_prose and text.strip():
                is_prose[event.path] = not text.lstrip().startswith(("{", "[", "`"))
            if not is_prose.get(event.path):
                continue
            if open_line != event.path or event.data.get("restart"):
                terminal.note("\n" * bool(open_line) + f"[{event.data['agent']}] ▸ ", end="")
            terminal.note(text.replace("\n", " "), end="")
            open_line = event.path
            continue
        if open_line:
            terminal.note("")
        open_line, was_shown = None, is_prose.pop(event.path, False)
        for node in story.feed(event):
            is_news = node.kind not in ("thought", "answer") or (node.text and not was_shown)
            if (event.seq > seen and is_news) or event.kind == "no_worker":
                owner = story.phases.owner(node.path).rpartition("/")[2]
                line = "".join(text for text, _ in _parts(story, node, 240))
                terminal.note(f"[{owner}] {line}" if owner else line)


async def _draw(
    runtime: Runtime, run_id: str, terminal: Terminal, story: RunTree, began: float
) -> None:
    from rich.console import Console, Group
    from rich.live import Live

    console = Console(file=terminal.stderr)
    writing: dict[str, str] = {}  # each reply that is on its way, by path

    def picture(height: int | None) -> Group:
        lines = list(tree(story, story.root, console.width))
        for path, text in list(writing.items()):
            agent = story.phases.owner(path).rpartition("/")[2]
            tail = one_line(text[-(console.width - len(agent) - 6) :], console.width)
            lines.append([(f"{agent} ▸ ", "cyan"), (tail, "dim")])
        lines.append([(totals(story, time.monotonic() - began), "dim")])
        return Group(*map(styled, lines[-height:] if height else lines))

    def hear(event: Event) -> None:
        if event.kind != "text":
            writing.pop(event.path, None)
            story.feed(event)
        elif event.data.get("restart"):
            writing.pop(event.path, None)
        else:
            writing[event.path] = (writing.get(event.path, "") + event.data["text"])[-500:]

    try:
        with Live(
            console=console,
            get_renderable=lambda: picture(console.height - 2),
            refresh_per_second=8,
            transient=True,
        ):
            async for event in runtime.events(run_id):
                hear(event)
    finally:
        writing.clear()
        console.print(picture(None))
