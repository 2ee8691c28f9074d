"""A run's progress: a live tree in a terminal, and plain lines anywhere else."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from subagents._core.events import AgentStarted
from subagents._core.paths import Path
from supervisor._engine.stream import NO_WORKER, TEXT, no_worker_message
from supervisor._history.state import RUNNING, RunState
from supervisor._history.stored import Event, typed
from supervisor._runtime import Runtime
from supervisor._views.tree import Node, RunTree
from supervisor.cli._terminal import Terminal, counted, duration, money, one_line

if TYPE_CHECKING:
    from rich.text import Text

_MARKS = {
    "pending": ("○", "dim"),
    "running": ("●", "cyan"),
    "waiting": ("?", "magenta"),
    "done": ("✓", "green"),
    "undone": ("↶", "yellow"),
    "reused": ("=", "green"),
    "failed": ("✗", "red"),
    "stopped": ("✗", "dim"),
    "skipped": ("-", "dim"),
    "blocked": ("-", "dim"),
    "warning": ("!", "yellow"),
}


def _parts(tree: RunTree, node: Node, width: int) -> list[tuple[str, str]]:
    """One line of the tree, as pieces of text with their styles."""
    state = tree.state_of(node)
    mark, style = ("·", "dim") if node.kind in ("thought", "answer") else _MARKS[state]
    parts = [(f"{mark} ", style), (one_line(node.label), "bold" if node.kind == "agent" else style)]
    if node.kind == "agent" and state not in ("done", "failed"):
        parts.append((f" [{tree.phases.of.get(node.path)}]", style))
    if node.text:
        room = width // 2 if node.outcome else width
        parts.append((f" {one_line(node.text, room)}", "italic" if node.kind == "thought" else ""))
    if node.outcome:
        parts.append((f" → {one_line(node.outcome, width)}", style if state == "failed" else "dim"))
    return parts


def lines_of(
    tree: RunTree, node: Node, width: int, indent: str = ""
) -> Iterator[list[tuple[str, str]]]:
    """Yield the lines of the tree below a node, each as pieces of text with their styles."""
    shown = [child for child in node.children if child.text or child.kind != "thought"]
    for child in shown:
        last = child is shown[-1]
        twig, under = ("", "") if node is tree.root else ("└ ", "  ") if last else ("├ ", "│ ")
        yield [(indent + twig, "dim"), *_parts(tree, child, width)]
        yield from lines_of(tree, child, width, indent + under)


def styled(parts: list[tuple[str, str]]) -> "Text":
    from rich.text import Text

    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def totals(tree: RunTree) -> str:
    """The line under the tree."""
    state = tree.state
    parts = [
        counted(state.model_calls, "model call"),
        counted(state.tool_calls, "tool call"),
        counted(state.tokens, "token"),
        *([money(state.cost)] if state.cost else []),
        duration(state.seconds(time.time() if tree.status == RUNNING else None)),
    ]
    return " · ".join(parts)


def _owner(tree: RunTree, path: Path) -> str:
    """The name of the agent that made a call."""
    started = tree.state.get(AgentStarted, tree.state.owner_of(path))
    return started.agent if started else ""


def _take(tree: RunTree, event: Event) -> list[Node]:
    """Add an event of the stream to the tree, and return the nodes that are worth printing."""
    if event.kind == NO_WORKER:
        return [tree.add_warning("queued:", no_worker_message(event))]
    tree.state.add(typed(event))
    return tree.update()


async def follow(runtime: Runtime, run_id: str, terminal: Terminal, seen: int) -> None:
    """Show progress until the run stops. Plain output leaves out the events up to `seen`."""
    tree = RunTree(RunState())
    if terminal.stderr.isatty():
        await _draw(runtime, run_id, terminal, tree)
    else:
        await _print(runtime, run_id, terminal, tree, seen)
        terminal.note(totals(tree))


async def _print(
    runtime: Runtime, run_id: str, terminal: Terminal, tree: RunTree, seen: int
) -> None:
    """Show progress as plain lines, for a standard error that is not a terminal."""
    # Whether each streaming reply is prose, by path. JSON is shown only once it has been parsed.
    is_prose: dict[str, bool] = {}
    # This is the path of the reply whose line is still being written.
    open_line = None
    async for event in runtime.events(run_id):
        if event.kind == TEXT:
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
        for node in _take(tree, event):
            is_news = node.kind not in ("thought", "answer") or (node.text and not was_shown)
            if (event.seq > seen and is_news) or event.kind == NO_WORKER:
                owner = _owner(tree, node.path)
                line = "".join(text for text, _ in _parts(tree, node, 240))
                terminal.note(f"[{owner}] {line}" if owner else line)


async def _draw(runtime: Runtime, run_id: str, terminal: Terminal, tree: RunTree) -> None:
    """Show progress as a tree that is redrawn in place."""
    from rich.console import Console, Group
    from rich.live import Live

    console = Console(file=terminal.stderr)
    # This holds the latest text of each streaming reply, by path.
    writing: dict[str, str] = {}

    def picture(height: int | None) -> Group:
        lines = list(lines_of(tree, tree.root, console.width))
        for path, text in list(writing.items()):
            agent = _owner(tree, Path(path))
            tail = one_line(text[-(console.width - len(agent) - 6) :], console.width)
            lines.append([(f"{agent} ▸ ", "cyan"), (tail, "dim")])
        lines.append([(totals(tree), "dim")])
        return Group(*map(styled, lines[-height:] if height else lines))

    def show(event: Event) -> None:
        if event.kind != TEXT:
            writing.pop(event.path, None)
            _take(tree, event)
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
                show(event)
    finally:
        writing.clear()
        console.print(picture(None))
