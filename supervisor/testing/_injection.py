"""The runtime's calls to tools, models and the bus, with faults in them and no threads."""

import inspect
from collections.abc import Sequence
from typing import Any

import attrs
import trio

from subagents import MiddlewareCall, Tool, ToolError
from subagents._core import Middleware, ModelChoice, code_of, typed_result
from subagents._core.events import ToolResult
from subagents._values import Json, JsonObject, canonical, plain
from subagents.models import Model, Reply, Request
from subagents.models._retry import OnRetry
from supervisor._engine.calls import ModelCall, ToolCall
from supervisor._engine.services import OnLateResult, Services
from supervisor.testing._bus import FaultyBus
from supervisor.testing._case import Case
from supervisor.testing._faults import ToolFault
from supervisor.testing._models import Models
from supervisor.testing._world import Execution, World, current_process
from telemetry._observers import Observers

# A hung call fails after this many seconds, as if the operating system dropped its connection.
_HANG = 3600.0
_BEFORE_THE_WORK = ("fail_before", "refuse", "hang")
_OF_AN_UNDO = (*_BEFORE_THE_WORK, "fail_after")  # Nothing reads an undo's result.
# A workflow may count on the form of a result, since its author knows the tool.
_FOR_CODE = (*_OF_AN_UNDO, "change_value")


def _changed(value: Json) -> Json:
    """Return a different value, for the `change_value` fault."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value * 2 + 1
    return value[:-1] if isinstance(value, list) else f"not {value}"


def _corrupted(fault: ToolFault, value: Any) -> tuple[ToolFault, str, Json] | None:
    """Drop or change a field of a result, or change one that has no fields as a whole.

    Returns the fault with its field by name, the words for that field, and the new result. Returns
    None if the fault does not apply.
    """
    try:
        data = plain(value)
    except TypeError:
        return None
    if not (isinstance(data, dict) and data):
        return None if fault.kind == "drop_field" else (fault, "its result", _changed(data))
    field = fault.field if isinstance(fault.field, str) else list(data)[fault.field % len(data)]
    if field not in data:
        return None
    if fault.kind == "drop_field":
        del data[field]
    else:
        data[field] = _changed(data[field])
    return attrs.evolve(fault, field=field), f"`{field}`", data


def _execution(call: ToolCall, kwargs: JsonObject) -> Execution:
    """The rules are asked now, as they may depend on what this call or a later one changes."""
    tool = call.tool
    args = {**tool.defaults, **kwargs}
    given = args.pop(tool.context_parameter or "", None)
    try:
        is_gated = (
            tool.approval(call.values(), call.caller.context())
            if callable(tool.approval)
            else tool.approval
        )
    except Exception:
        is_gated = True
    identity = None
    if tool.effect:
        what = tool.key(call.values(), call.caller.context()) if tool.key else args
        is_shared = tool.key is not None and not tool.repeatable
        scope = "" if is_shared else call.run.id, call.path if tool.repeatable else ""
        identity = tool.name, code_of(tool.function), canonical(what), scope
    key = given and given.idempotency_key
    return Execution(tool, call.run.id, call.path, args, identity, key, bool(is_gated))


class Injector(Services):
    """The services of a simulated process. They inject faults, and run sync tools inline."""

    def __init__(
        self,
        case: Case,
        models: Models,
        world: World,
        nursery: trio.Nursery,
        model: Model | None,
        observers: Observers,
    ) -> None:
        super().__init__(world, nursery, model, observers)
        self._case = case
        self._simulated = models
        self._world = world
        self.bus = self.local_bus = FaultyBus(world, nursery)

    def now(self) -> float:
        return self._world.now()

    def model(self, choice: ModelChoice | None) -> Model:
        return self._simulated.resolve(choice)

    def middleware_around(
        self, call: MiddlewareCall, listed: Sequence[Middleware]
    ) -> Sequence[Middleware]:
        """What is recorded has been through the user's middleware, and must not go again."""
        recording = self._case.recording
        if recording and (call.kind == "model" or (call.kind == "tool" and recording.tools)):
            return [recording._as_middleware_did]
        return listed

    async def complete(
        self, model: Model, request: Request, call: ModelCall, on_retry: OnRetry
    ) -> Reply:
        # This lets the scheduler interleave tasks differently for each seed.
        await trio.lowlevel.checkpoint()
        current_process.get().check()
        return await self._simulated.complete(model, call, on_retry)

    async def invoke(
        self, tool: Tool, kwargs: JsonObject, call: ToolCall, on_late: OnLateResult | None
    ) -> Any:
        world, path = self._world, call.path
        await trio.lowlevel.checkpoint()
        current_process.get().check()
        if world.states[call.run.id].get(ToolResult, path):
            world.complaints.append(f"{tool.name} ran again at {path}, though its result is stored")
        world.tools[tool.name] = tool
        is_for_code = call.caller.agent._runs_own_code
        kinds = _OF_AN_UNDO if path.is_undo else _FOR_CODE if is_for_code else None
        fault = world.due_fault(ToolFault, tool.name, kinds)
        if fault and fault.kind in _BEFORE_THE_WORK:
            world.record_fault(fault)
            await trio.sleep(_HANG if fault.kind == "hang" else 0)
            raise (ToolError if fault.kind == "refuse" else ConnectionError)("simulated failure")
        execution = _execution(call, kwargs)
        world.executions.append(execution)
        try:
            if (recording := self._case.recording) and recording.tools:
                value = recording._result(call.run.id, path, tool.name, call.final_args)
            else:
                value = tool.function(**kwargs)
            value = await value if inspect.isawaitable(value) else value
        except ToolError:
            execution.state = "refused"
            raise
        except Exception as error:
            execution.value = error
            raise
        execution.state, execution.value = "done", value
        if fault and fault.kind == "fail_after":
            world.record_fault(fault)
            raise ConnectionError("simulated failure")
        await trio.lowlevel.cancel_shielded_checkpoint()
        if fault is None or (corrupted := _corrupted(fault, value)) is None:
            return value
        struck, wording, data = corrupted
        if is_for_code and type(typed_result(tool, data)) is not type(
            typed_result(tool, plain(value))
        ):
            return value
        world.record_fault(struck, field=wording)
        return data
