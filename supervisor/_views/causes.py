"""The spans to look at first, when a run has not simply gone well."""

from subagents._core.events import AgentFinished, GaveUp, ModelFailed, Stuck
from subagents._values import JsonObject
from supervisor._history.state import DONE
from supervisor._views.text import clipped
from supervisor._views.tree import Node


def causes_of(spans: dict[Node, JsonObject], status: str) -> list[JsonObject]:
    """Return the innermost spans at which the run is working, was cut off or failed.

    A failure is left out if its agent still went on to a complete answer.
    """
    states = {"running": ("running",), "failed": ("failed", "stopped"), DONE: ("failed",)}
    wanted = states.get(status, ("stopped",))
    causes, explained = [], set()
    for node in reversed(spans):
        span = spans[node]
        explains_failure = node.kind == "note" and "failed" in wanted and _explains_failure(node)
        if _is_past_error(node):
            continue
        if node not in explained and (span["state"] in wanted or explains_failure):
            above = _above(node)
            trail = [parent.label for parent in above if parent.kind != "run"]
            # The top agent's own error is the run's, which is shown already.
            is_news = trail or (span["state"] != "failed" and node.children)
            if is_news and not _recovered(above):
                explained.update(above)
                causes.append({"id": span["id"], "trail": trail, "text": _text(node, span)})
    return causes[::-1]


def _is_past_error(node: Node) -> bool:
    """Whether this is a model's error that its agent has since got past."""
    is_error = node.kind == "note" and isinstance(node.events[0], ModelFailed)
    return is_error and node.parent is not None and node is not node.parent.children[-1]


def _text(node: Node, span: JsonObject) -> str:
    if node.kind == "agent" and span["state"] != "failed":
        return f"after {node.children[-1].label}" if node.children else "at its start"
    if node.kind == "note" and isinstance(node.events[0], Stuck) and node.parent is not None:
        before = node.parent.children[: node.parent.children.index(node)]
        if calls := [child for child in before if child.kind == "call"]:
            last = calls[-1]
            call = f"{last.label}({clipped(last.text, 80)}) → {clipped(last.outcome, 80)}"
            return f"{span['text']}. The last was {call}"
    if node.kind == "asking":
        return "it waits for the reply" if span["state"] == "running" else "no reply had come"
    return str(span["outcome"] or span["text"])


def _above(node: Node) -> list[Node]:
    """Return the node's ancestors, outermost first."""
    return [*_above(node.parent), node.parent] if node.parent else []


def _explains_failure(note: Node) -> bool:
    """Whether a note says why its agent failed."""
    if note.parent is None or note.parent.state != "failed":
        return False
    # Repeated `Stuck` notes all say the same, so only the last one counts.
    if isinstance(note.events[0], Stuck):
        siblings = note.parent.children
        return note is [n for n in siblings if n.events and isinstance(n.events[0], Stuck)][-1]
    # Giving up only repeats the failure of a step, which is listed by itself.
    return not isinstance(note.events[0], GaveUp)


def _recovered(above: list[Node]) -> bool:
    """Whether the innermost agent among these went on to a whole answer."""
    agent = next((n for n in reversed(above) if n.kind == "agent"), None)
    if agent is None or agent.state != "done":
        return False
    reports = (event for event in agent.events if isinstance(event, AgentFinished))
    return not any(report.missing or report.conflicts for report in reports)
