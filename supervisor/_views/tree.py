"""A run as a tree that people can read. The terminal and the dashboard both draw it."""

import bisect
from collections.abc import Iterator

import attrs

from subagents._core import events
from subagents._core.events import RunEvent, converted_args_of
from subagents._core.paths import RUN, Path, action_paths
from subagents._plans import details, steps_from
from subagents._values import JsonObject, as_text, call_text, dumps
from supervisor._history.changes import change_note, error_of
from supervisor._history.phases import Phases
from supervisor._history.state import PARKED, RUNNING, RunState
from supervisor._history.steps import time_text, wait_text

_WAITS = {"in_doubt": "in doubt", "question": "waits for an answer"}


@attrs.define(eq=False)
class Node:
    """One line of the tree.

    `kind` is run, agent, thought, plan, call, answer, replan, note, decision, or asking for a
    model call that has no reply. `state` is pending, running, waiting, done, undone, reused,
    failed, skipped, blocked or warning. An agent's `tokens` are those of every model call under it,
    and any other node's are its own.
    """

    kind: str
    path: Path
    label: str
    text: str = ""
    state: str = "done"
    outcome: str = ""
    start: float | None = None
    end: float | None = None
    tokens: int = 0
    needs: list["Node"] = attrs.field(factory=list)
    events: list[RunEvent] = attrs.field(factory=list)
    children: list["Node"] = attrs.field(factory=list)
    parent: "Node | None" = None


def below(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield child
        yield from below(child)


class RunTree:
    """A view of a run's state, which `update` keeps in step with it.

    Set `listed` to the status that the store lists, if that is known.
    """

    def __init__(self, state: RunState, listed: str | None = None) -> None:
        self.state = state
        self.listed = listed
        self.root = Node("run", RUN, "run")
        self.phases = Phases(state)
        self._read = 0
        self._at: dict[Path, Node] = {}
        self._loops: dict[Path, Node] = {}  # These are the steps with `each`.
        self._maps: dict[Path, Node] = {}
        self._asking: dict[Path, Node] = {}  # This is by the path of the call, or of its agent.
        self.update()

    @property
    def status(self) -> str:
        return self.state.status(self.listed)

    def update(self) -> list[Node]:
        """Follow the events that the state has gained, and return the nodes that are news."""
        self.phases.update()
        changed = []
        for event in self.state.events[self._read :]:
            self._read += 1
            if node := self._apply(event):
                node.events.append(event)
                changed += [] if isinstance(event, events.Intent | events.Prompt) else [node]
        return changed

    def state_of(self, node: Node) -> str:
        """The start of a step is not journaled, so it counts as running once it can run."""
        if node.state not in ("pending", "running"):
            return node.state
        if (status := self.status) != RUNNING and self.state.stopped:
            return "pending" if node.state == "pending" or status in PARKED else "stopped"
        is_held = node.parent is not None and node.parent.state == "waiting"
        is_held = is_held or any(item.state == "waiting" for item in node.children)
        is_ready = all(need.state in ("done", "reused") for need in node.needs)
        if node.state == "pending" and (is_held or not is_ready):
            return "pending"
        return "running" if status == RUNNING else "stopped"

    def show_model_calls(self) -> None:
        """Add a node for each agent that must be waiting for its model, or was when it was killed.

        Unless prompts are stored, the start of a model call is not journaled. But a built-in agent
        that has no call under way is making one.
        """
        for path in [path for path, node in self._asking.items() if not node.events]:
            self._stop_asking(path)
        for begun in self.state.all(events.AgentStarted) if self.state.stopped is None else ():
            agent = self._at[begun.path]
            is_working = agent.state == "running" and begun.style not in ("workflow", "custom")
            if is_working and not any(map(self._is_under_way, agent.children)):
                start = max(each.end or each.start or 0 for each in (agent, *below(agent)))
                node = Node("asking", begun.path, "model call", "", "running", start=start)
                self._asking[begun.path] = self._add(node, agent)

    def _is_under_way(self, node: Node) -> bool:
        is_open = node.state in ("pending", "running", "waiting")
        return is_open or (node.kind != "agent" and any(map(self._is_under_way, node.children)))

    def add_warning(self, label: str, text: str) -> Node:
        """Add a note that stands for no journaled event."""
        return self._add(Node("note", RUN, label, text, "warning"))

    def _apply(self, event: RunEvent) -> Node | None:
        """Add or change the node that shows this event, and return it."""
        match event:
            case events.AgentStarted():
                node = self._call(event.path, event.agent)
                node.kind, node.text, node.start = "agent", event.task, event.at
                return self._settle(event.path, "running", "")
            case events.AgentFinished():
                self._call(event.path).end = event.at
                if event.error:
                    return self._settle(event.path, "failed", event.error.message)
                node = self._settle(event.path, "done", as_text(event.output))
                if event.direct_from:
                    text = f"that of {' › '.join(event.direct_from)}, unchanged"
                    self._add(Node("note", event.path, "answer:", text), node).events.append(event)
                return node
            case events.ModelReply():
                return self._model_reply(event)
            case events.Prompt() | events.ModelFailed():
                return self._unanswered(event)
            case events.ToolResult():
                return self._tool_result(event)
            case events.Intent():
                node = self._call(event.call, event.tool)
                node.start, node.text = event.at, node.text or call_text(converted_args_of(event))
                return self._settle(event.call, "running", "")
            case events.HumanRequest():
                waits = _WAITS.get(event.about, "waits for approval")
                if event.expires_at is not None:
                    waits += f" until {time_text(event.expires_at)}"
                node = self._call(event.call or event.path.subject, event.tool)
                node.state, node.outcome = "waiting", waits
                if event.about != "plan":
                    node.text = call_text(converted_args_of(event))
                return node
            case events.Decision():
                return self._decision(event)
            case events.PlanLoaded() | events.PlanEdited():
                node = self._plan(event.path, event.to_json())
                node.start = node.end = event.at
                return node
            case events.Derived():
                node = self._settle(event.path, "done", event.detail)
                node.start = min((n.start for n in node.children if n.start), default=event.at)
                node.end = event.at
                return node
            case events.Skipped():
                return self._settle(event.path, event.state, event.detail)
            case events.Reused():
                return self._settle(event.path, "reused", f"reused from {event.source}")
            case events.JointVerdict(failed=True):
                return self._remark(event, "note", event.trigger, event.detail, "failed")
            case events.Verdict(failed=True):
                return self._settle(event.path, "failed", f"{event.trigger}: {event.detail}")
            case events.Replanned():
                return self._remark(event, "replan", f"replan ({event.trigger})", event.detail)
            case events.Stuck():
                label = "stuck" if event.action == "stop" else "stuck warning"
                return self._remark(event, "note", label, event.detail)
            case events.Fallback():
                return self._remark(event, "note", f"falls back to {event.to}", event.detail)
            case events.GaveUp():
                label = f"{event.trigger} (on_failure={event.mode})"
                return self._remark(event, "note", label, event.detail)
            case events.Cancel():
                return self._remark(event, "decision", "cancelled", f"by {event.by}")
        return self._workflow_step(event)

    def _workflow_step(self, event: RunEvent) -> Node | None:
        match event:
            case events.Mapped():
                node = self._maps[event.path] = self._call(event.path, f"map {event.function}")
                node.text, node.state, node.start = f"over {event.items:,}", "running", event.at
            case events.Wait():
                node = self._call(event.path, "sleep" if event.signal is None else "receive")
                node.state, node.start = "waiting" if event.parks else "running", event.at
                node.outcome = f"waits {wait_text(event.signal, event.until)}"
            case events.Elapsed():
                wait = self.state.get(events.Wait, event.path)
                assert wait is not None and wait.until is not None
                head = "slept until" if wait.signal is None else f"no {wait.signal!r} came by"
                node = self._settle(event.path, "done", f"{head} {time_text(wait.until)}")
                node.end = event.at
            case events.Received():
                signal = self.state.received[event.wait]
                node = self._settle(event.wait, "done", dumps(signal.value))
                node.text, node.end = signal.name, event.at
            case events.Signal():
                text = f"by {event.by}: {dumps(event.value)}"
                node = self._remark(event, "decision", f"signal {event.name}", text, "done")
            case _:
                return None
        return node

    def _unanswered(self, event: events.Prompt | events.ModelFailed) -> Node | None:
        """A call in flight has a node until its reply comes. Each failed try keeps one."""
        call = event.path.parent
        self._stop_asking(call)
        failed = None
        if isinstance(event, events.ModelFailed):
            label, state = ("model error", "failed") if event.is_last else ("retried", "warning")
            failed = self._add(Node("note", call, label, f"{event.model}: {event.message}", state))
            failed.start, failed.end = event.at - event.took, event.at
            if event.is_last:
                return failed
        node = self._asking[call] = self._add(Node("asking", call, "model call", "", "running"))
        node.start = event.at
        if failed is None:
            node.text = event.model
            return node
        node.events.append(event)
        return failed

    def _stop_asking(self, path: Path) -> None:
        if (node := self._asking.pop(path, None)) and node.parent:
            node.parent.children.remove(node)

    def _model_reply(self, reply: events.ModelReply) -> Node:
        parsed, path = reply.parsed, reply.path
        self._stop_asking(path)
        if path not in self._at:  # A later try at a reply acts at the path of the first.
            path = path.split_try()[0].without_call_number
        if reply.fault is not None:
            label = "model call denied:" if reply.stop == "denied" else "asked again"
            node = self._remark(reply, "note", label, reply.fault)
        elif reply.purpose == "plan":
            node = self._plan(path, parsed)
        elif reply.purpose == "read":
            node = self._call(path, "ask")
            node.state, node.outcome = "done", parsed if isinstance(parsed, str) else reply.text
        elif "unfinished" in parsed:
            node = self._remark(reply, "note", "not finished:", parsed["unfinished"])
        elif "answer" in parsed:
            is_vote = path.parent == self.state.owner_of(path) / "vote"
            label = "vote" if is_vote else "answer"
            node = self._remark(reply, "answer", label, as_text(parsed["answer"]), "done")
        else:
            node = self._remark(reply, "thought", "thought", parsed.get("thought", ""), "done")
            for place, action in action_paths(path, parsed["actions"]).items():
                call = self._call(place, action["tool"])
                call.text, call.state, call.start = call_text(action["args"]), "running", reply.at
        node.tokens, node.start, node.end = reply.tokens, reply.at - reply.took, reply.at
        above = node
        while above.parent is not None:
            above = above.parent
            above.tokens += reply.tokens if above.kind == "agent" else 0
        return node

    def _tool_result(self, result: events.ToolResult) -> Node:
        node = self._call(result.path, result.tool)
        node.text = call_text(converted_args_of(result))
        node.start, node.end = result.at - (result.took or 0), result.at
        if result.error is not None:
            denied = "denied: " * (result.error_type == "denied")
            return self._settle(result.path, "failed", denied + result.error)
        if result.path.is_undo:
            self._call(result.path.parent).state = "undone"
        if result.repeat_of:
            where = f" in run {result.repeat_in}" if result.repeat_in else ""
            outcome = f"{as_text(result.value)} (already done{where}, so not done again)"
            return self._settle(result.path, "reused", outcome)
        outcome = error_of(result) or as_text(result.value)
        if note := change_note(result):
            outcome = f"{outcome} ({note})"
        is_skipped = result.stands_in and not result.read_only
        return self._settle(result.path, "skipped" if is_skipped else "done", outcome)

    def _decision(self, decision: events.Decision) -> Node:
        intent = self.state.get(events.Intent, decision.path)
        node = self._call(intent.call if intent else decision.path.subject)
        if node.state == "waiting":
            states = {"rejected": "failed", "answered": "done"}
            node.state = states.get(decision.verdict, "done" if node.kind == "plan" else "pending")
            node.outcome = as_text(decision.value) if decision.verdict == "answered" else ""
        edit = None if decision.args is None else f"edited to {dumps(decision.args)}"
        text = ": ".join(filter(None, [f"by {decision.by}", decision.reason, edit]))
        made = Node("decision", decision.path, decision.verdict.replace("_", " "), text)
        made.start = made.end = decision.at
        return self._add(made, node.parent if node.kind == "plan" else node)

    def _plan(self, path: Path, stored: JsonObject) -> Node:
        if path not in self._at:
            self._at[path] = self._add(Node("plan", path, path.name.replace("plan", "plan ")))
        plan, steps = self._at[path], steps_from(stored)
        plan.children.clear()
        plan.text = ", ".join(f"{step.id} {step.tool}" for step in steps) or "no steps"
        plan.text += ", then more" if stored.get("more") else ""
        own: dict[str, Node] = {}
        for step in steps:
            text = f"{call_text(step.args)} {details(step)}".strip()
            node = Node("call", path / step.id, f"{step.id} {step.tool}", text, "pending")
            node.needs = [own[name] for name in step.needs() if name in own]
            own[step.id] = self._at[node.path] = self._add(node, plan)
            if step.each is not None:
                self._loops[node.path] = node
        return plan

    def _add(self, node: Node, parent: Node | None = None) -> Node:
        node.parent = parent or self._at.get(self.state.owner_of(node.path)) or self.root
        node.parent.children.append(node)
        return node

    def _call(self, path: Path, label: str = "") -> Node:
        """The node of the call at this path, which is added if it is new."""
        if path not in self._at:
            node = self._at[path] = Node("call", path, label or path.name)
            if path.is_undo:
                self._add(node, self._call(path.parent))
            elif loop := self._loops.get(path.parent):
                self._add_item(node, loop, f"{path.name} {loop.label.partition(' ')[2]}")
            elif loop := self._maps.get(path.parent.parent):
                self._add_item(node, loop, f"[{path.parent.name}] {label}")
            else:
                self._add(node)
        return self._at[path]

    def _add_item(self, item: Node, loop: Node, label: str) -> None:
        """Items end in any order, and are shown in their own."""
        item.parent, item.label = loop, label
        bisect.insort(loop.children, item, key=lambda node: node.path.sort_key)

    def _settle(self, path: Path, state: str, outcome: str) -> Node:
        node = self._call(path)
        node.state, node.outcome = state, outcome
        return node

    def _remark(
        self, event: RunEvent, kind: str, label: str, text: str, state: str = "warning"
    ) -> Node:
        return self._add(Node(kind, event.path, label, text, state, start=event.at, end=event.at))
