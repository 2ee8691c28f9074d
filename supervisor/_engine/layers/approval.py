"""Approval: a call waits for a person, and what then runs is what that person saw.

Once a request is journaled, its decision counts, whatever the tool's rule says later. If the
approved values can no longer be given to the tool, the person is asked again. Without these two
rules, a deploy between the request and the decision could run a call that was rejected, or run an
approved one with another amount.
"""

import itertools
from collections.abc import Awaitable, Iterator

from subagents import Denied
from subagents._core import (
    facts_of,
    is_plain_call,
    origins,
    paths_of,
    restored_args,
    rough_form,
    stored_args,
    types_of,
)
from subagents._core.events import Decision, HumanRequest, ModelReply, PlanLoaded, ToolResult
from subagents._values import (
    Json,
    JsonObject,
    Misfit,
    canonical,
    describe,
    differences,
    dumps,
    part_at,
    shorten,
    snapshot,
)
from supervisor._engine.bugs import reason_in
from supervisor._engine.calls import NextTool, ToolCall
from supervisor._engine.effect_identity import has_same_args, is_same_tool

_CHANGED = "The tool's code has changed since this call was approved, and so has what would run."
_REJECTED_ALIKE = "A person has rejected the same call in other words, or with other options."


def require_approval(call: ToolCall, proceed: NextTool) -> Awaitable[ToolResult]:
    """The inner layers get a call whose values are fixed, whether or not a person was asked."""
    state, tool = call.run.state, call.tool
    if call.path in state.latest_intent:  # An effect that has begun was approved then.
        return proceed(call)
    if tool.approval or call.concern or state.rejections or state.get(HumanRequest, call.path):
        return _once_approved(call, proceed)
    if tool.effect or not is_plain_call(tool, call.args):
        call.pin_values()
    return proceed(call)


async def _once_approved(call: ToolCall, proceed: NextTool) -> ToolResult:
    note = call.concern
    if call.run.state.get(HumanRequest, call.path) is None:
        call.pin_values()
        for request, decision in _rejections(call):
            if has_same_args(call, request):
                return _rejected(call, decision, "A person has already rejected this call")
            if _agree(request.args, call.args):
                note = _REJECTED_ALIKE
        try:
            rule = call.tool.approval
            must_ask = bool(
                note or (rule(call.values(), call.context()) if callable(rule) else rule)
            )
        except Denied as denial:
            return call.refused("denied", reason_in(denial))
        except BaseException as error:  # A rule that breaks must not let the call through.
            must_ask, note = True, f"The approval rule raised {describe(error)}"
        if not must_ask:
            return await proceed(call)
    return await _ask(call, note) or await proceed(call)


async def _ask(call: ToolCall, note: str) -> ToolResult | None:
    """Returns the rejection, or None once the call has its approved values. Raises Waiting."""
    state = call.run.state
    for number in itertools.count(1):
        path = call.path.nth_request(number)
        request = state.get(HumanRequest, path) or _request(call, note)
        call.must_be(request)
        decision = await call.run.wait_for(path, request)
        if state.get(HumanRequest, call.path.nth_request(number + 1)):
            continue  # The person has been asked again since, so the later decision counts.
        if decision.verdict == "rejected":
            return _rejected(call, decision, "A person rejected this call")
        if not (note := _take_approval(call, request, decision.args)):
            break
    return None


def _take_approval(call: ToolCall, request: HumanRequest, edit: JsonObject | None) -> str:
    """Give the call the values that were approved. If that cannot be, returns why to ask again."""
    # A request without `shown` is from an older journal, and its arguments are what was shown.
    is_older = request.shown is None
    shown = request.args if request.shown is None else request.shown
    given = call.args if is_older and edit is None else request.args
    _set_args(call, given)
    call.pin_values()
    try:
        edit = None if edit is None else stored_args(call.tool, edit)
        values, is_faithful = restored_args(call.tool, given, shown, edit)
    except Misfit as error:
        return f"Nothing has run. The edit to {shorten(dumps(edit), 500)} is invalid. {error}"
    _set_args(call, given if edit is None else edit)
    if not (is_faithful or is_older):
        return _CHANGED
    call.shown = snapshot(values)
    return ""


def _set_args(call: ToolCall, args: JsonObject) -> None:
    call.edited = None if canonical(args) == canonical(call.args) else args
    call.shown = None


def _request(call: ToolCall, note: str) -> HumanRequest:
    call.pin_values()
    args, shown = call.final_args, call.shown or {}
    if any(_is_converted(args, shown, place) for place in differences(args, shown)):
        note += " It is shown as the tool converts it. Write any edit as it is before that."
    return HumanRequest(
        "approval",
        call.agent,
        call.tool.name,
        args,
        call.why,
        paths_of(call.cites),
        note.strip(),
        asked=None if call.edited is None else call.args,
        shown=shown,
        sources=dict.fromkeys(shown, "its default") | _origins(call),
        types=types_of(call.tool),
        expires_at=call.tool.expires and call.run.services.now() + call.tool.expires,
        original=call.original,
    )


def _is_converted(args: JsonObject, shown: JsonObject, place: tuple[str | int, ...]) -> bool:
    """Whether a figure stands for another once converted, as dollars do for cents."""
    return all(type(part_at(data, place)) in (int, float) for data in (args, shown))


def _agree(one: Json, other: Json) -> bool:
    """Whether all that both give is the same, but for case and spacing."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    return rough_form(one) == rough_form(other)


def _rejected(call: ToolCall, decision: Decision, head: str) -> ToolResult:
    reason = f" Reason: {decision.reason}" if decision.reason else ""
    if decision.expired:
        head, reason = "Nobody approved this call before its request expired", ""
    return call.refused("rejected", f"{head}, so it did not run.{reason}")


def _rejections(call: ToolCall) -> Iterator[tuple[HumanRequest, Decision]]:
    """Each rejected request for this tool, with its decision."""
    for decision in call.run.state.rejections:
        request = call.run.state.get(HumanRequest, decision.path)
        if request and request.about == "approval" and is_same_tool(call, request):
            yield request, decision


def _origins(call: ToolCall) -> dict[str, str]:
    """Where each argument came from. A workflow that has asked no model wrote the rest itself."""
    caller = call.caller
    is_code = caller.agent._runs_own_code and not any(
        reply.path.is_under(caller.path) for reply in call.run.state.all(ModelReply)
    )
    own = {f"the code of {call.agent}": call.final_args} if is_code else {}
    return origins(call.final_args, _sources(call) | own)


def _sources(call: ToolCall) -> JsonObject:
    """All that an argument may have come from, by name. The first that holds a value is named."""
    run, state, added = call.run, call.run.state, call.caller.added or {}
    own_history = () if call.caller.is_top else call.caller.history
    cited = {seen.path for seen in call.cites}
    results = [result for result in state.all(ToolResult) if result.error is None][::-1]
    results.sort(key=lambda result: result.path not in cited)
    answers = [decision for decision in state.all(Decision) if decision.verdict == "answered"]
    return {
        "the task": state.started.task,
        **{f"the input {name}": value for name, value in run.inputs.items()},
        **{f"the result of {result.tool} at {result.path}": result.value for result in results},
        **{f"the answer of {answer.by} at {answer.path}": answer.value for answer in answers},
        "the conversation": facts_of([*run.history, *own_history]),
        "a saved plan": [step.get("args") for plan in state.all(PlanLoaded) for step in plan.steps],
        "the instructions": call.caller.agent._instructions,
        **{f"the input {k}, as passed to {call.agent}": v for k, v in added.items()},
        "the task that a supervisor wrote": call.caller.task,
    }
