"""All that the journal holds about one span, uncut."""

from collections.abc import Iterator

from subagents._values.json import Json, JsonObject
from supervisor._history.state import effect_key
from supervisor._views.plans import steps_of
from supervisor._views.text import readable
from supervisor._views.tree import Node

# For each kind of event: the fields to show, and under what titles.
_SECTIONS = {
    "agent": {"task": "Task"},
    "finished": {"output": "Answer", "missing": "Missing", "conflicts": "Conflicts"},
    "model": {"fault": "Why it could not be used", "text": "Reply", "calls": "Tool calls"},
    "request": {"note": "Note", "args": "Arguments", "why": "Why, in the model's words"},
    "intent": {"args": "Arguments", "why": "Why, in the model's words"},
    "tool": {"error": "Error", "args": "Arguments", "edited": "As edited", "value": "Result"},
    "decision": {"reason": "Reason", "args": "As edited", "value": "Given"},
    "verdict": {"detail": "Verdict"},
    "derived": {"detail": "Result"},
    "reused": {"from": "Reused from"},
}
_FACTS = {
    "model": "Model",
    "stop": "Stopped by",
    "style": "Style",
    "tries": "Tries",
    "error_type": "Error type",
    "repeat_of": "Repeat of",
    "trigger": "Trigger",
    "by": "By",
}
_FAULTS = ("Error", "Verdict", "Why it could not be used")


def details_of(node: Node) -> JsonObject:
    sections = {title: readable(value) for title, value in _sections(node)}
    facts = {"Path": node.path} if node.path else {}
    for event in node.events:
        data = event.data
        facts |= {title: str(data[name]) for name, title in _FACTS.items() if name in data}
        for name, count in data.get("usage", {}).items():
            facts[name.replace("_", " ").capitalize()] = f"{count:,}"
        if "cost" in data:
            facts["Cost"] = f"${data['cost']:.6f}"
        if event.kind == "intent":
            facts["Idempotency key"] = effect_key(event)
    return {
        "facts": list(facts.items()),
        "sections": [
            {"title": title, "text": sections[title], "fault": title in _FAULTS}
            for title in sorted(sections, key=lambda title: title not in _FAULTS)
        ],
    }


def _sections(node: Node) -> Iterator[tuple[str, Json]]:
    if node.kind == "plan":
        yield "Steps", steps_of(node)
    for event in node.events:
        data = event.data
        if event.kind == "finished" and "error" in data:
            yield "Error", f"{data['error']['message']} ({data['error']['kind']})"
        if event.kind == "model" and node.kind == "thought":
            if node.text:
                yield "Thought", node.text
            yield "Actions", [{a["tool"]: a["args"]} for a in data["parsed"]["actions"]]
        for name, title in _SECTIONS.get(event.kind, {"detail": "Detail"}).items():
            if data.get(name) or (name == "value" and name in data):
                yield title, data[name]
    plan = node.parent
    if plan is not None and plan.kind == "plan":
        yield "As planned", steps_of(plan)[plan.children.index(node)]
    elif node.kind == "call" and not node.events:
        yield "Arguments", node.text
