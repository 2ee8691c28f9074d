"""All that the journal holds about one span, uncut."""

from collections.abc import Iterator

from subagents._core import events
from subagents._core.events import RunEvent
from subagents._values import Json, JsonObject
from supervisor._history.changes import error_of
from supervisor._history.steps import wait_text
from supervisor._views.plans import steps_of
from supervisor._views.text import readable
from supervisor._views.tree import Node

_WHY = "Why, in the model's words"
# Sections with these titles are shown first, and marked as faults.
_FAULTS = ("Error", "Verdict", "Why it could not be used")
# These are stored fields that are shown as short facts, whichever kind of event has them.
_FACTS = {
    "model": "Model",
    "stop": "Stopped by",
    "style": "Style",
    "tries": "Tries",
    "error_type": "Error type",
    "repeat_of": "Repeat of",
    "trigger": "Trigger",
    "by": "By",
    "repeat_in": "Done in run",
}


def details_of(node: Node) -> JsonObject:
    """Return a span's short `facts`, and its longer `sections` of text."""
    sections = {title: readable(value) for title, value in _sections(node)}
    facts = {"Path": str(node.path)} if node.path else {}
    for event in node.events:
        stored = event.to_json()
        facts |= {title: str(stored[name]) for name, title in _FACTS.items() if name in stored}
        if isinstance(event, events.ModelReply):
            for name, count in (event.usage or {}).items():
                facts[name.replace("_", " ").capitalize()] = f"{count:,}"
            if event.cost is not None:
                facts["Cost"] = f"${event.cost:.6f}"
            if event.requests > 1:
                facts["Requests"] = str(event.requests)
        elif isinstance(event, events.Intent):
            facts["Idempotency key"] = event.path.effect_key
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
        if isinstance(event, events.ModelReply) and node.kind == "thought":
            if node.text:
                yield "Thought", node.text
            yield (
                "Actions",
                [{action["tool"]: action["args"]} for action in event.parsed["actions"]],
            )
        yield from ((title, value) for title, value in _contents(event).items() if value)
        match event:  # A value is shown even if it is empty.
            case events.ToolResult(error=None):
                yield "Result", event.value
            case events.Decision(has_value=True):
                yield "Given", event.value
    plan = node.parent
    if plan is not None and plan.kind == "plan":
        yield "As planned", steps_of(plan)[plan.children.index(node)]
    elif node.kind == "call" and not node.events:
        yield "Arguments", node.text


def _contents(event: RunEvent) -> JsonObject:
    """The longer fields of an event, by the titles under which they are shown."""
    match event:
        case events.AgentStarted():
            return {"Task": event.task, "Added inputs": event.inputs, "As sent": event.original}
        case events.AgentFinished() if event.error:
            return {"Error": f"{event.error.message} ({event.error.kind})"}
        case events.AgentFinished():
            gaps = {"Missing": event.missing, "Conflicts": event.conflicts}
            return {"Answer": event.output, "Direct from": " › ".join(event.direct_from), **gaps}
        case events.ModelReply():
            fault = {"Why it could not be used": event.fault}
            return fault | {"Reply": event.text, "Tool calls": event.calls}
        case events.ModelFailed():
            return {"Error": f"{event.message} ({event.code})"}
        case events.HumanRequest():
            return {"Note": event.note, "Arguments": event.args, _WHY: event.why}
        case events.Intent():
            return {"Arguments": event.args, _WHY: event.why}
        case events.ToolResult():
            forms = {"Before middleware": event.original, "As edited": event.edited}
            return {"Error": error_of(event), "Arguments": event.args, **forms}
        case events.Decision():
            return {"Reason": event.reason, "As edited": event.args}
        case events.Verdict() if not isinstance(event, events.JointVerdict):
            return {"Verdict": event.detail}
        case events.Derived():
            return {"Result": event.detail}
        case events.Signal():
            return {"Value": readable(event.value)}
        case events.Wait():
            return {"Waits": wait_text(event.signal, event.until)}
        case events.Reused():
            return {"Reused from": str(event.source)}
    return {"Detail": event.to_json().get("detail")}
