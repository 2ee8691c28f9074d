"""A run's events as a tree that people can read. The terminal and the dashboard both draw it."""

import bisect
from collections.abc import Callable, Iterable

import attrs

from subagents._core.transcript import FIRST_CALL, try_at
from subagents._plans.steps import details, steps_from
from subagents._values.json import JsonObject, as_text, call_text, dumps
from subagents.react._loop import places
from supervisor._engine.stream import no_worker
from supervisor._history.phases import Phases
from supervisor._history.state import args_of, subject_of
from supervisor.journal._journal import Event

_OPEN = ("pending", "running")


@attrs.define(eq=False)
class Node:
    """`state` is pending, running, waiting, done, reused, failed, skipped, blocked or warning."""

    kind: str  # agent, thought, plan, call, answer, replan, note or decision
    path: str
    label: str
    text: str = ""
    state: str = "done"
    outcome: str = ""
    start: float | None = None
    end: float | None = None
    tokens: int = 0
    needs: list["Node"] = attrs.field(factory=list)
    events: list[Event] = attrs.field(factory=list)
    children: list["Node"] = attrs.field(factory=list)
    parent: "Node | None" = None


def _item_number(node: Node) -> int:
    number = node.path.rpartition("/")[2]
    return int(number) if number.isdecimal() else 0


class RunTree:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.root = Node("run", "", "run", state="running")
        self.phases = Phases()
        self.tokens = self.model_calls = self.tool_calls = 0
        self._at: dict[str, Node] = {}
        self._effects: dict[str, str] = {}  # each attempt's call
        self._loops: dict[str, Node] = {}  # the steps with `each`, by path
        for event in events:
            self.feed(event)

    def feed(self, event: Event) -> list[Node]:
        """Take in an event, and return the nodes that it adds or changes."""
        self.phases.feed(event)
        handle: Callable[[Event, JsonObject], list[Node]] | None
        handle = getattr(self, f"_on_{event.kind}", None)
        changed = handle(event, event.data) if handle else []
        if changed:
            changed[0].events.append(event)
        return changed

    def state_of(self, node: Node) -> str:
        """Starts are not journaled: a step is running once all that it needs is done."""
        if node.state not in _OPEN:
            return node.state
        if self.root.state != "running":
            return (
                "pending" if node.state == "pending" or self.root.state == "waiting" else "stopped"
            )
        held = node.parent is not None and node.parent.state == "waiting"
        held = held or any(item.state == "waiting" for item in node.children)
        ready = all(need.state in ("done", "reused") for need in node.needs)
        return "running" if node.state == "running" or (ready and not held) else "pending"

    def _add(self, node: Node, parent: Node | None = None) -> Node:
        node.parent = parent or self._at.get(self.phases.owner(node.path)) or self.root
        node.parent.children.append(node)
        return node

    def _call(self, path: str, label: str = "") -> Node:
        if path not in self._at:
            head, _, name = path.rpartition("/")
            loop = self._loops.get(head)
            label = label or name if loop is None else f"{name} {loop.label.partition(' ')[2]}"
            self._at[path] = self._add(Node("call", path, label), loop)
            if loop is not None:  # Items end in any order, and are shown in their own.
                bisect.insort(loop.children, loop.children.pop(), key=_item_number)
        return self._at[path]

    def _remark(self, event: Event, kind: str, label: str, text: str, state: str) -> list[Node]:
        return [self._add(Node(kind, event.path, label, text, state, start=event.at, end=event.at))]

    def _on_started(self, event: Event, data: JsonObject) -> list[Node]:
        self.root.start = event.at
        return []

    def _on_resumed(self, event: Event, data: JsonObject) -> list[Node]:
        self.root.state, self.root.end = "running", None
        return []

    def _on_stopped(self, event: Event, data: JsonObject) -> list[Node]:
        self.root.state = data["status"].removesuffix("_for_human")
        self.root.end = event.at
        return []

    def _on_no_worker(self, event: Event, data: JsonObject) -> list[Node]:
        return self._remark(event, "note", "queued:", no_worker(event), "warning")

    def _on_cancel(self, event: Event, data: JsonObject) -> list[Node]:
        return self._remark(event, "decision", "cancelled", f"by {data['by']}", "warning")

    def _on_agent(self, event: Event, data: JsonObject) -> list[Node]:
        node = self._call(event.path, data["agent"])
        node.kind, node.text, node.state, node.start = "agent", data["task"], "running", event.at
        return [node]

    def _on_finished(self, event: Event, data: JsonObject) -> list[Node]:
        node = self._call(event.path)
        node.end = event.at
        node.state = "failed" if "error" in data else "done"
        node.outcome = data["error"]["message"] if "error" in data else as_text(data["output"])
        return [node]

    def _on_model(self, event: Event, data: JsonObject) -> list[Node]:
        usage, parsed = data.get("usage", {}), data.get("parsed", {})
        tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
        self.tokens += tokens
        self.model_calls += 1
        place = event.path if event.path in self._at else try_at(event.path)[0]
        place = place.removesuffix(FIRST_CALL)
        if "fault" in data:
            changed = self._remark(event, "note", "asked again", data["fault"], "warning")
        elif data["purpose"] == "plan":
            changed = self._plan(place, parsed)
        elif data["purpose"] == "read":
            changed = [self._call(place)]
            changed[0].state, changed[0].outcome = "done", as_text(parsed)
        elif "unfinished" in parsed:
            changed = self._remark(event, "note", "not finished:", parsed["unfinished"], "warning")
        elif "answer" in parsed:
            label = "vote" if "/vote/" in event.path else "answer"
            changed = self._remark(event, "answer", label, as_text(parsed["answer"]), "done")
        else:
            changed = self._remark(event, "thought", "thought", parsed.get("thought", ""), "done")
            for path, action in places(place, parsed["actions"]).items():
                call = self._call(path, action["tool"])
                call.text, call.state, call.start = call_text(action["args"]), "running", event.at
        changed[0].tokens = tokens
        changed[0].start, changed[0].end = event.at - data.get("took", 0), event.at
        return changed

    def _on_plan(self, event: Event, data: JsonObject) -> list[Node]:
        changed = self._plan(event.path, data)
        changed[0].start = changed[0].end = event.at
        return changed

    _on_edited_plan = _on_plan

    def _plan(self, path: str, stored: JsonObject) -> list[Node]:
        if path not in self._at:
            self._at[path] = self._add(
                Node("plan", path, path.rpartition("/")[2].replace("plan", "plan "))
            )
        plan = self._at[path]
        plan.children.clear()
        steps = steps_from(stored)
        plan.text = ", ".join(f"{step.id} {step.tool}" for step in steps) or "no steps"
        plan.text += ", then more" * bool(stored.get("more"))
        own: dict[str, Node] = {}
        for step in steps:
            text = f"{call_text(step.args)} {details(step)}".strip()
            node = Node("call", f"{path}/{step.id}", f"{step.id} {step.tool}", text, "pending")
            node.needs = [own[name] for name in step.needs() if name in own]
            own[step.id] = self._at[node.path] = self._add(node, plan)
            if step.each is not None:
                self._loops[node.path] = node
        return [plan]

    def _settle(self, event: Event, state: str, outcome: str, path: str = "") -> list[Node]:
        node = self._call(path or event.path)
        node.state, node.outcome = state, outcome
        return [node]

    def _on_tool(self, event: Event, data: JsonObject) -> list[Node]:
        self.tool_calls += "took" in data
        node = self._call(event.path, data["tool"])
        node.text = call_text(args_of(data))
        node.start, node.end = event.at - data.get("took", 0), event.at
        if "error" in data:
            return self._settle(event, "failed", data["error"])
        again = "repeat_of" in data
        text = as_text(data["value"]) + (" (already done, so not done again)" if again else "")
        return self._settle(event, "reused" if again else "done", text)

    def _on_intent(self, event: Event, data: JsonObject) -> list[Node]:
        self._effects[event.path] = data["call"]
        node = self._settle(event, "running", "", data["call"])[0]
        node.start = event.at
        node.events.append(event)
        return []

    def _on_skipped(self, event: Event, data: JsonObject) -> list[Node]:
        return self._settle(event, data["state"], data["detail"])

    def _on_derived(self, event: Event, data: JsonObject) -> list[Node]:
        [node] = self._settle(event, "done", data["detail"])
        node.start = min((item.start for item in node.children if item.start), default=event.at)
        node.end = event.at
        return [node]

    def _on_reused(self, event: Event, data: JsonObject) -> list[Node]:
        return self._settle(event, "reused", f"reused from {data['from']}")

    def _on_verdict(self, event: Event, data: JsonObject) -> list[Node]:
        return self._settle(event, "failed", f"{data['trigger']}: {data['detail']}") if data else []

    def _on_joint_verdict(self, event: Event, data: JsonObject) -> list[Node]:
        return (
            self._remark(event, "note", data["trigger"], data["detail"], "failed") if data else []
        )

    def _on_replan(self, event: Event, data: JsonObject) -> list[Node]:
        return self._remark(
            event, "replan", f"replan ({data['trigger']})", data["detail"], "warning"
        )

    def _on_stuck(self, event: Event, data: JsonObject) -> list[Node]:
        label = "stuck" if data["action"] == "stop" else "stuck warning"
        return self._remark(event, "note", label, data["detail"], "warning")

    def _on_fallback(self, event: Event, data: JsonObject) -> list[Node]:
        return self._remark(event, "note", f"falls back to {data['to']}", data["detail"], "warning")

    def _on_gave_up(self, event: Event, data: JsonObject) -> list[Node]:
        label = f"{data['trigger']} (on_failure={data['mode']})"
        return self._remark(event, "note", label, data["detail"], "warning")

    def _on_request(self, event: Event, data: JsonObject) -> list[Node]:
        what = {"in_doubt": "in doubt", "question": "waits for an answer"}.get(data["kind"])
        path = data.get("call") or subject_of(event.path)
        changed = self._settle(event, "waiting", what or "waits for approval", path)
        if data["kind"] != "plan":
            changed[0].text = call_text(args_of(data))
        return changed

    def _on_decision(self, event: Event, data: JsonObject) -> list[Node]:
        node = self._call(self._effects.get(event.path) or subject_of(event.path))
        verdict = data["verdict"]
        if node.state == "waiting":
            states = {"rejected": "failed", "answered": "done"}
            node.state = states.get(verdict, "done" if node.kind == "plan" else "pending")
            node.outcome = as_text(data["value"]) if verdict == "answered" else ""
        remarks = [data.get("reason"), f"edited to {dumps(data['args'])}" if "args" in data else ""]
        text = ": ".join([f"by {data['by']}", *filter(None, remarks)])
        made = Node(
            "decision", event.path, verdict.replace("_", " "), text, start=event.at, end=event.at
        )
        return [self._add(made, node if node.kind != "plan" else node.parent)]
