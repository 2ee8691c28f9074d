"""The runtime's calls to tools, models and the bus, with faults in them and no threads."""

import contextlib
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import trio

from subagents import Tool, ToolError
from subagents._core import ModelChoice
from subagents._core.events import AgentStarted, ModelReply, ToolResult
from subagents._core.paths import Path
from subagents._values import Json, JsonObject, plain
from subagents.models import Model, ModelError, Reply, Request
from subagents.models._retry import OnRetry
from supervisor._engine.services import OnLateResult, Services
from supervisor.bus._bus import Dispatch, Recipient, Report, Sender
from supervisor.bus._local import LocalBus
from supervisor.testing._faults import BusFault, ModelFault, ToolFault
from supervisor.testing._world import Died, Execution, Process, World, current_process
from telemetry._causes import sole
from telemetry._observers import Observers

# A hung call fails after this many seconds, as if the operating system dropped its connection.
_HANG = 3600.0
_INJECTED_REPLIES = {
    "garbage": Reply("<think>%% {{ ]] \x00", cost=0.0),
    "cut_off": Reply('{"steps": [{"id": "E1", "to', stop="length", cost=0.0),
}


def _changed(value: Json) -> Json:
    """Return a different value, for the `change_value` fault."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value * 2 + 1
    return value[:-1] if isinstance(value, list) else f"not {value}"


class Injector(Services):
    """The services of a simulated process. They inject faults, and run sync tools inline."""

    def __init__(
        self, world: World, nursery: trio.Nursery, model: Model | None, observers: Observers
    ) -> None:
        super().__init__(world, nursery, model, observers)
        self._world = world
        self._stand_in = model
        self.bus = self.local_bus = _FaultyBus(world, nursery)

    def now(self) -> float:
        return self._world.now()

    def model(self, choice: ModelChoice | None) -> Model:
        if self._stand_in is not None or choice is None:
            return self._stand_in or _NoModel()
        if not isinstance(choice, Model):
            raise ValueError(
                f"A simulation has no network, so it cannot use the model {choice!r}. Pass "
                "model=ScriptedModel(…) or model=RecordedModel(…) to stand in for it."
            )
        return choice

    async def invoke(
        self, tool: Tool, kwargs: JsonObject, path: str, on_late: OnLateResult | None
    ) -> Any:
        world = self._world
        # This lets the scheduler interleave tasks differently for each seed.
        await trio.lowlevel.checkpoint()
        current_process.get().check()
        if world.has(ToolResult, path):
            world.complaints.append(f"{tool.name} ran again at {path}, though its result is stored")
        fault = world.due_fault(ToolFault, tool.name)
        if fault and fault.kind in ("fail_before", "refuse", "hang"):
            world.record_fault(fault)
            await trio.sleep(_HANG if fault.kind == "hang" else 0)
            raise (ToolError if fault.kind == "refuse" else ConnectionError)("simulated failure")
        execution = Execution(tool, Path(path), dict(kwargs))
        world.executions.append(execution)
        try:
            value = tool.function(**kwargs)
            value = await value if inspect.isawaitable(value) else value
        except ToolError:
            execution.state = "refused"
            raise
        execution.state, execution.value = "done", value
        if fault and fault.kind == "fail_after":
            world.record_fault(fault)
            raise ConnectionError("simulated failure")
        await trio.lowlevel.cancel_shielded_checkpoint()
        return self._corrupt(fault, value) if fault else value

    def _corrupt(self, fault: ToolFault, value: Any) -> Any:
        """Drop or change a field of a tool's result.

        A result with no fields is changed as a whole.
        """
        try:
            data = plain(value)
        except TypeError:
            return value
        if not (isinstance(data, dict) and data):
            if fault.kind == "drop_field":
                return value
            self._world.record_fault(fault, field="its result")
            return _changed(data)
        field = fault.field if isinstance(fault.field, str) else list(data)[fault.field % len(data)]
        if field in data:
            self._world.record_fault(attrs.evolve(fault, field=field), field=f"`{field}`")
            if fault.kind == "drop_field":
                del data[field]
            else:
                data[field] = _changed(data[field])
        return data

    async def complete(self, model: Model, request: Request, on_retry: OnRetry) -> Reply:
        world = self._world
        await trio.lowlevel.checkpoint()
        current_process.get().check()
        if world.has(ModelReply, request.path):
            world.complaints.append(f"the model was asked again at {request.path}")
        world.injected.pop(request.path, None)
        owner = next(
            above for above in Path(request.path).parents if world.has(AgentStarted, above)
        )
        if fault := world.due_fault(ModelFault, request.agent):
            world.record_fault(fault)
            if fault.kind in _INJECTED_REPLIES:
                world.injected[request.path] = owner
                return _INJECTED_REPLIES[fault.kind]
            world.outage |= fault.kind == "outage"
            model = _Failing(model, fault.kind)
        return await super().complete(model, self._without_injected(request, owner), on_retry)

    def _without_injected(self, request: Request, owner: str) -> Request:
        """Return the request without the injected replies, so that a script keeps its place."""
        made_up = [path for path, agent in self._world.injected.items() if agent == owner]
        if not made_up:
            return request
        messages = request.messages
        bad = {reply.text for reply in _INJECTED_REPLIES.values()}
        # Hide each injected reply, and the message that answers it.
        hidden = {i + j for i, m in enumerate(messages) if m["content"] in bad for j in (0, 1)}
        base, number = Path(request.path).split_try()
        number -= sum(Path(path).split_try()[0] == base for path in made_up)
        return attrs.evolve(
            request,
            log=[message for index, message in enumerate(messages) if index not in hidden],
            turn=request.turn - len(made_up),
            path=str(base.nth_try(number)),
        )


class _FaultyBus(LocalBus):
    """A local bus that delays, duplicates and reorders dispatches, and loses workers."""

    def __init__(self, world: World, nursery: trio.Nursery) -> None:
        super().__init__(nursery)
        self._world = world
        self._delivered = trio.Event()

    async def send(self, sender: Sender, dispatch: Dispatch, recipient: Recipient) -> Report:
        deliver = functools.partial(super().send, sender, dispatch, recipient)
        current_process.get().check()
        fault = self._world.due_fault(BusFault, dispatch.agent)
        if fault is not None and fault.kind == "lose_worker":
            worker = Process(current_process.get(), fault.writes)
            token = current_process.set(worker)
            try:
                return await deliver()
            except Died:
                if not worker.dead:
                    raise
                self._world.record_fault(fault)
            finally:
                current_process.reset(token)
            current_process.get().check()
        elif fault is not None:
            self._world.record_fault(fault)
            if fault.kind == "duplicate":
                return await _twice(deliver)
            with trio.move_on_after(60):
                await (self._delivered if fault.kind == "reorder" else trio.Event()).wait()
        report = await deliver()
        self._delivered.set()
        self._delivered = trio.Event()
        return report


async def _twice(deliver: Callable[[], Awaitable[Report]]) -> Report:
    """Deliver a dispatch twice at the same time, and return one of the reports."""

    async def copy() -> None:
        # If the process has died, the other delivery raises that too.
        with contextlib.suppress(Died):
            await deliver()

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(copy)
            report = await deliver()
    except ExceptionGroup as group:
        raise sole(group) from None
    return report


class _Failing(Model):
    """Wraps a model so that it fails on the first try, or on every try during an outage."""

    def __init__(self, model: Model, kind: str) -> None:
        self._model = model
        self._kind = kind
        self._tries = 0

    async def complete(self, request: Request) -> Reply:
        self._tries += 1
        if self._kind == "outage" or self._tries == 1:
            raise ModelError(
                f"Simulated {self._kind}.", code=self._kind, retryable=True, retry_after=1
            )
        return await self._model.complete(request)


class _NoModel(Model):
    """Stands in for a missing model, and fails with advice when it is called."""

    async def complete(self, request: Request) -> Reply:
        raise ModelError(
            f"{request.agent} has no model. Give it a ScriptedModel or a RecordedModel."
        )
