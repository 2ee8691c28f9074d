"""What a person can do about each way in which a run stops."""

import time
from collections.abc import Sequence
from typing import Any

from subagents._core.events import ModelReply
from subagents._core.paths import Path
from subagents._values import JsonObject
from supervisor._budget import spent
from supervisor._history.forks import fork_points
from supervisor._history.result import Result
from supervisor._history.state import CANCELLED, DONE, INTERRUPTED, PARKED, WAITING, RunState
from supervisor._views.commands import Commands
from supervisor.journal._journal import batch_of

# This is what to mend before a run that was halted is resumed.
_HALTED = {
    "model_error": "Check the model's name, key and server.",
    "budget": "Give it a larger budget.",
    "invalid_input": "Supply what is missing.",
    "internal_error": "Mend the code that raised the exception.",
    "journal_mismatch": "Put back the code that began the run. To use the new code, fork instead.",
    "worker_lost": "Look for a tool that crashes its process or runs out of memory.",
}
# This is what to change before a run that has failed for good is tried again.
_FINAL = {
    "step_failed": "Mend what the step needs, or give the agent another way to do it.",
    "stuck": "See what the repeated call gave. A clearer result or a stronger model may help.",
    "invalid_output": "See why the replies were refused. A stronger model may help.",
    "invalid_input": "Give the agent the inputs that it needs.",
    "budget": "Raise the agent's max_steps, or narrow its task.",
    "no_majority": "See how the votes differed. More samples or a stronger model may help.",
    "rejected": "See why the plan was rejected, and add that to the agent's instructions.",
    "denied": "If this should have been allowed, change the middleware that denied it.",
}
_INCOMPLETE = "Do not rely on the answer for what it lacks. Mend the cause."


def _step(text: str, command: str | None = None) -> JsonObject:
    return {"text": text, "command": command}


def next_steps(
    state: RunState,
    result: Result[Any],
    causes: Sequence[JsonObject],
    commands: Commands,
    is_queued: bool,
) -> list[JsonObject]:
    """Each step is a sentence, and the command that it ends with if there is one."""
    error, status = result.error, result.status
    if is_queued:
        return [_needs_worker("A worker takes it on", state, commands)]
    if state.is_over:
        if status == DONE and not (result.missing or result.conflicts):
            return []
        advice = _FINAL.get(error.kind, "") if error else _INCOMPLETE * (status != CANCELLED)
        return [*([_step(advice)] if advice else []), *_try_again(state, causes, commands)]
    is_ready = status in PARKED and not state.stays_parked(time.time())
    if error or status == INTERRUPTED or is_ready:
        advice = _HALTED.get(error.kind, "") if error else ""
        return [*([_step(advice)] if advice else []), _go_on(state, commands)]
    if status == WAITING and result.wake_at is not None:
        return [_needs_worker("A worker wakes it then", state, commands)]
    return []


def _needs_worker(text: str, state: RunState, commands: Commands) -> JsonObject:
    if command := commands.worker(state):
        return _step(f"{text}. If none is running, start one:", command)
    own = "" if commands.is_shared else ", or open its program's runtime with recover=True"
    return _step(f"{text}. Start one on the file that defines {state.root}{own}.")


def _doubled(state: RunState, budget: JsonObject) -> JsonObject:
    """Those of these limits that the run has stopped on, each twice as large."""
    error, own = state.stopped and state.stopped.error, state.settings.budget or {}
    reached = (name for name in budget if error and spent(name, own.get(name, -1)) in error.message)
    return {name: 2 * budget[name] or 10 for name in reached}


def batch_command(row: RunState, commands: Commands) -> str | None:
    """The command that goes on with a row's batch, with a larger budget if the row ran out."""
    shared = row.started.batch["budget"] if row.started.batch else {}
    return commands.batch(row, shared | _doubled(row, shared))


def _go_on(state: RunState, commands: Commands) -> JsonObject:
    if batch_of(state.run_id) is None:
        larger = _doubled(state, dict(state.settings.budget or {}))
        return _step("To go on, with nothing repeated:", commands.resume(state, larger))
    # A row that is resumed by itself would be missing from the batch's output.
    if command := batch_command(state, commands):
        return _step("It is a row of a batch. To go on, and write it to the output:", command)
    return _step("It is a row of a batch. To go on, run the same batch again.")


def _try_again(
    state: RunState, causes: Sequence[JsonObject], commands: Commands
) -> list[JsonObject]:
    """Fork at the first call that went wrong, or else at the last reply of a model."""
    points = fork_points(state)
    wrong = [Path(cause["id"].partition(":")[0]) for cause in causes]
    last = [reply.path.split_try()[0] for reply in state.all(ModelReply)][::-1]
    # A reply that was refused three times is asked for anew from its first try.
    firsts = [p.split_try()[0] if state.get(ModelReply, p) else p for p in wrong]
    if (at := next((path for path in (*firsts, *last, *points) if path in points), None)) is None:
        return []
    steps = [
        _step(
            f"To try again from {at}, in a fork that shares this run's effects:",
            commands.fork(state, at),
        )
    ]
    if batch_of(state.run_id):
        note = "The batch keeps this result. To run its rows afresh, give it a new output file."
        steps.append(_step(note))
    return steps
