"""Reading a conversation's earlier runs, as they stand now, for an agent that remembers them."""

import functools

from subagents._core import Turn, is_same_function
from subagents._core.events import Intent
from supervisor._engine.calls import AgentCall
from supervisor._engine.run import Run
from supervisor._history.state import RunState
from supervisor._history.turns import calls_of, last_change, turn_of
from supervisor.journal._journal import Filter


async def earlier_runs(run: Run) -> list[tuple[RunState, str]]:
    """The runs that began before this one, each with its listed status. They are read once."""
    conversation = run.state.started.conversation
    if run.earlier is None and conversation is not None:
        found = []
        for listed in await run.journal.runs(Filter(conversation=conversation, oldest_first=True)):
            if listed.run_id == run.state.family:
                break
            if events := await run.journal.read(listed.run_id):
                found.append((RunState(events), listed.status))
        run.earlier = found
    return run.earlier or []


async def find_intent(
    run: Run, path: str, is_shared: bool = True
) -> tuple[Intent, RunState] | None:
    """The attempt at this path, with the run that made it. Turns share only explicit keys."""
    earlier = await earlier_runs(run) if is_shared else []
    for state in (run.state, *run.relatives.values(), *(each for each, _ in earlier)):
        if intent := state.get(Intent, path):
            return intent, state
    return None


async def turns_for(call: AgentCall) -> list[Turn]:
    """What this agent remembers, oldest first."""
    run, earlier = call.run, await earlier_runs(call.run)
    states = [*(state for state, _ in earlier), run.state]
    given = next((s.started.history for s in reversed(states) if s.started.history), ())
    turns = [Turn(task, answer) for task, answer in given]
    is_full = call.agent.memory == "full"
    if is_full and run.bus.has_workers:
        await run.catch_up()
    changed = last_change(states) if is_full else 0.0
    may_see = functools.cache(functools.partial(_may_see, call))
    is_guarded = bool(run.services.middleware or (run.top and run.top.middleware))
    for state, listed in earlier:
        calls = calls_of(state, len(turns) + 1, may_see, changed) if is_full else []
        turns.append(turn_of(state, listed, is_guarded, calls))
    return turns


def _may_see(call: AgentCall, caller: str, name: str) -> bool:
    """Whether this agent could have made that call itself, and would have got the same result.

    That cannot be known of another agent's call if this one has middleware, which may depend on who
    is calling.
    """
    own, top = call.agent._by_name.get(name), call.run.top
    if own is None or caller == call.agent.name:
        return own is not None
    if top is None or call.middleware:
        return False
    theirs = [agent._by_name.get(name) for agent in top._team() if agent.name == caller]
    return bool(theirs) and all(t and is_same_function(t.function, own.function) for t in theirs)
