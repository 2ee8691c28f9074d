"""A run's tree as the rows of a waterfall."""

import zlib
from collections import Counter

from subagents._core.events import ModelReply, Wait
from subagents._values import JsonObject, encode
from supervisor._history.state import CANCELLED
from supervisor._views.text import clipped
from supervisor._views.timeline import Timeline
from supervisor._views.tree import Node, RunTree, below

# Nodes of these kinds are named by their path. Others share a path, so their kind is added.
_PLACES = ("agent", "call", "plan")


def names_of(tree: RunTree) -> dict[Node, str]:
    """Return every node in reading order, with a name for links that later events do not change."""
    names, taken = {}, Counter[str]()
    for node in below(tree.root):
        name = str(node.path) if node.kind in _PLACES else f"{node.path}:{node.kind}"
        taken[name] += 1
        names[node] = name if taken[name] == 1 else f"{name}{taken[name]}"
    return names


def spans_of(tree: RunTree, names: dict[Node, str], timeline: Timeline) -> dict[Node, JsonObject]:
    """Return the row of each node, with its depth, its state and its place on the timeline."""
    spans: dict[Node, JsonObject] = {}
    for node, name in names.items():
        parent = spans.get(node.parent) if node.parent else None
        state = _state(tree, node)
        start, end = _extent(node, state, timeline)
        is_moot = (node.state, state) == ("waiting", "stopped")
        spans[node] = {
            "id": name,
            "depth": parent["depth"] + 1 if parent else 0,
            "kind": node.kind,
            "label": node.label,
            "text": clipped(node.text or _actions(node)),
            "outcome": _never(node) if is_moot else clipped(node.outcome),
            "state": state,
            "start": start,
            "end": end,
            "tokens": node.tokens,
            "kept": bool(node.events) and node.events[-1].seq < tree.state.kept_until,
            # The texts above are cut, so two runs are compared by this.
            "digest": zlib.crc32(encode([node.label, node.text or _actions(node), node.outcome])),
        }
        if node.kind == "plan":
            spans[node]["planned"] = end
    # Children come first, so that their states reach all their ancestors.
    for node in reversed(spans):
        if node.parent is not None and node.parent in spans:
            _pass_up(spans[node], spans[node.parent])
    return spans


def _never(node: Node) -> str:
    """The outcome of a step that still waited when its run was cancelled."""
    return "never ended" if isinstance(node.events[-1], Wait) else "never decided"


def _actions(node: Node) -> str:
    """Name the tools that a turn called, for a turn in which the model wrote no thought."""
    if node.kind != "thought" or not isinstance(reply := node.events[0], ModelReply):
        return ""
    tools = [action["tool"] for action in reply.parsed["actions"]]
    return f"calls {', '.join(tools)}" if tools else ""


def _state(tree: RunTree, node: Node) -> str:
    state = tree.state_of(node)
    if state == "waiting" and tree.status == CANCELLED and node.outcome != "in doubt":
        return "stopped"
    return "warning" if node.kind == "decision" and node.label == "rejected" else state


def _extent(node: Node, state: str, timeline: Timeline) -> tuple[float | None, float | None]:
    """Return a span's start and end on the timeline, or None for both if it has no place yet."""
    start, end = node.start, node.end
    if start is None and node.events:
        # It never ran, so it is drawn as a point at the time of its last event.
        start = node.events[-1].at
    elif start is None and state in ("running", "stopped") and node.parent is not None:
        start = max((n.end for n in (node.parent, *node.needs) if n.end), default=None)
    if start is None:
        return None, None
    if end is None and (state in ("running", "stopped") or node.kind == "agent"):
        return timeline.offset(start), timeline.total
    return timeline.offset(start), timeline.offset(end or start)


def _pass_up(child: JsonObject, parent: JsonObject) -> None:
    """Update a parent's row with the state of its child and, for a plan, with the child's end."""
    if parent["kind"] == "agent":
        if child["state"] == "waiting" and parent["state"] == "pending":
            parent["state"] = "waiting"
    elif parent["kind"] == "call" and child["state"] == "waiting":
        parent["state"] = "waiting"
    elif parent["kind"] == "plan":
        # A plan's node is the planner's call. Its row stands for its steps as well.
        if child["end"] is not None:
            parent["end"] = max(parent["end"], child["end"])
        order = ("waiting", "running", "failed", "stopped")
        states = (child["state"], parent["state"])
        parent["state"] = next((state for state in order if state in states), parent["state"])
