"""The budget, which is checked before each call. No call starts in a halted or cancelled run."""

import trio

from subagents._core.events import Intent, ModelReply, Reserved, ToolResult
from subagents._core.paths import Path
from supervisor._budget import spent
from supervisor._engine.calls import ModelCall, NextModel, NextTool, ToolCall
from supervisor._engine.run import Run
from telemetry._extras import install_command

_CALLS_BETWEEN_YIELDS = 8


async def spend_model_call(call: ModelCall, proceed: NextModel) -> ModelReply:
    run = call.run
    # A real model lets other runs go on while it works. With one that never waits, this does.
    if call.turn % _CALLS_BETWEEN_YIELDS:
        await trio.lowlevel.checkpoint_if_cancelled()
    else:
        await trio.lowlevel.checkpoint()
    if run.budget or run.halted:
        await _spend(run, "model_calls", call.path)
    return await proceed(call)


async def spend_tool_call(call: ToolCall, proceed: NextTool) -> ToolResult:
    run, attempt = call.run, call.attempt
    if attempt is None or attempt.intent is None:  # An attempt that has begun was paid for then.
        await trio.lowlevel.checkpoint_if_cancelled()
        if run.budget or run.halted:
            await _spend(run, "tool_calls", attempt.path if attempt else call.path)
    return await proceed(call)


async def _spend(run: Run, limit: str, path: Path) -> None:
    """Count a call that is about to be made against this limit, or raise Halt."""
    if run.halted is not None:
        raise run.halted
    state, budget = run.state, run.budget
    count = _calls_before_on_workers if run.bus.has_workers else _calls_before
    used: dict[str, float] = {limit: await count(run, limit, path)}
    if limit == "model_calls":
        _refuse_unmetered(run)
        used |= {"tokens": state.tokens, "cost": state.cost or 0}
    for name, amount in used.items():
        if name in budget and amount >= budget[name]:
            run.calls_begun[limit] = run.calls_begun.get(limit, 1) - 1  # This one will not begin.
            raise run.halt("budget", spent(name, budget[name]))


def _refuse_unmetered(run: Run) -> None:
    if "tokens" in run.budget and run.state.has_unmetered_calls:
        raise run.halt(
            "budget",
            "The model did not say how many tokens it used, so a budget of tokens cannot "
            "be kept. Have its server report usage, or limit model calls instead.",
        )
    if "cost" in run.budget and run.state.cost is None:
        raise run.halt(
            "budget",
            "The model's price is unknown, or its server reports no usage, so a budget of "
            "money cannot be kept. Give the model its prices, look them up with "
            f"`{install_command('prices')}`, or limit tokens or model calls instead.",
        )


def _journaled(run: Run, limit: str) -> int:
    return run.state.model_calls if limit == "model_calls" else run.state.tool_calls


async def _calls_before(run: Run, limit: str, path: Path) -> int:
    """Calls are counted as they begin. Counting results would let parallel calls overspend."""
    before = run.calls_begun.get(limit, _journaled(run, limit))
    run.calls_begun[limit] = before + 1
    return before


async def _calls_before_on_workers(run: Run, limit: str, path: Path) -> int:
    """Workers share no memory, so each call reserves its place by an event, which has an order."""
    state = run.state
    own = await run.write(path, Reserved(limit)) if limit in run.budget else None
    if own or (limit == "model_calls" and run.budget.keys() & {"tokens", "cost"}):
        await run.catch_up()
    if own is None:
        return 0
    places = [place for place in state.all(Reserved) if place.limit == limit]
    kinds = (ModelReply,) if limit == "model_calls" else (ToolResult, Intent)
    made = sum(any(state.get(kind, place.path) for kind in kinds) for place in places)
    made_without_a_place = _journaled(run, limit) - made
    return made_without_a_place + sum(place.seq < own.seq for place in places)
