"""What a run really changed, as a view of its state."""

from collections.abc import Iterator

import attrs

from subagents._core import Effect, rough_form
from subagents._core.events import (
    AgentFinished,
    AgentStarted,
    Decision,
    Intent,
    Reused,
    ToolResult,
    converted_args_of,
)
from subagents._core.paths import RUN, Path, attempt_path
from subagents._values import Json, call_text, plain, shorten, texts
from supervisor._history.state import RunState

# These are the statuses of effects that were never attempted, by the type of their error.
_NOT_RUN = {
    "rejected": "rejected",
    "in_doubt": "in_doubt",
    "denied": "failed",
    "middleware": "failed",
    "key_conflict": "failed",
    "invalid_key": "failed",
    "invalid_edit": "failed",
}


def effects_of(state: RunState, under: Path = RUN) -> list[Effect]:
    """The effects below a path, in the order in which they began."""
    begun = {intent.call: intent for intent in state.attempts_under(under)}
    found = [(intent.seq, _attempted(state, intent)) for intent in begun.values()]
    for result in state.results_under(under):
        if result.took is not None:  # It ran, so it is a read or it has an intent.
            continue
        status = "repeat" if result.repeat_of else _NOT_RUN.get(result.error_type or "")
        if status and not (result.read_only or result.path in begun):
            found.append((result.seq, _ended(result, status)))
    effects = [effect for _, effect in sorted(found, key=lambda pair: pair[0])]
    return list(_with_undos(state, effects)) if state.has_undoable_effects else effects


def _with_undos(state: RunState, effects: list[Effect]) -> Iterator[Effect]:
    """An undo that worked shows only as the status of its effect, and of that effect's repeats."""
    for effect in effects:
        path = Path(effect.path)
        result = state.get(ToolResult, path)
        undo = state.latest_intent.get(((result and result.own_repeat_of) or path).undo)
        if undo and _attempted(state, undo).status == "done":
            yield attrs.evolve(effect, status="undone")
        elif not (path.is_undo and effect.status == "done"):
            yield effect


def to_undo(state: RunState, under: Path) -> list[Intent]:
    """The effects below a path that may have happened and still await their undo, newest first."""
    intents = (
        intent
        for intent in state.attempts_under(under)
        if intent.undoable and not state.get(ToolResult, intent.call.undo)
        if _attempted(state, intent).status in ("done", "in_doubt")
    )
    return sorted(intents, key=lambda intent: -intent.seq)


def undo_notes(state: RunState, under: Path) -> list[str]:
    """A sentence for each effect whose undo failed, and for each undone one that is relied on."""
    notes = []
    for result in state.calls_under(under) if state.has_undoable_effects else ():
        if isinstance(result, Intent):
            continue
        if result.path.is_undo and result.error is not None:
            call = written(_ended(result, "failed"))
            notes.append(f"{call} failed, so the effect still stands: {result.error}")
        elif (first := result.own_repeat_of) and (undo := state.get(ToolResult, first.undo)):
            end = state.get(AgentFinished, state.owner_of(result.path))
            if undo.error is None and end and not end.error:
                call = written(_ended(result, "undone"))
                notes.append(f"{end.agent} relies on {call}, which another agent has undone.")
    return notes


def _effect(event: ToolResult | Intent, call: Path, outcome: Json, status: str) -> Effect:
    return Effect(event.tool, plain(converted_args_of(event)), plain(outcome), status, str(call))


def _ended(result: ToolResult, status: str) -> Effect:
    outcome = result.value if result.error is None else result.error
    return _effect(result, result.path, outcome, status)


def _attempted(state: RunState, intent: Intent) -> Effect:
    if result := state.get(ToolResult, intent.call):
        status = "done" if result.error is None else "failed"
        return _ended(result, "repeat" if result.repeat_of else status)
    # Nothing is known of the attempt, unless a person has said what came of it.
    decision = state.get(Decision, intent.path)
    if decision is None:
        return _effect(intent, intent.call, None, "in_doubt")
    if decision.verdict == "done":
        return _effect(intent, intent.call, decision.value, "done")
    return _effect(intent, intent.call, "A person said that it did not happen.", "failed")


def failed_effects(state: RunState, under: Path) -> list[Path]:
    """The paths of the effects that did not happen, and that no later call has made up for.

    A later call makes up for one if it has the same key, or the same arguments but for case and
    spacing.
    """
    failed: list[Path] = []
    done_later: dict[str, list[Path]] = {}
    for effect in reversed(effects_of(state, under)):
        done, path = done_later.setdefault(effect.tool, []), Path(effect.path)
        if effect.status in ("done", "repeat"):
            done.append(path)
        elif not any(_makes_up_for(state, other, path) for other in done):
            failed.append(path)
    return failed


def _makes_up_for(state: RunState, done: Path, failed: Path) -> bool:
    keys = [
        intent.path.effect_key for c in (done, failed) if (intent := state.latest_intent.get(c))
    ]
    is_same_key = len(keys) == 2 and keys[0] == keys[1]
    return is_same_key or not _forms(state, done).isdisjoint(_forms(state, failed))


def _forms(state: RunState, call: Path) -> set[bytes]:
    """A call's arguments, but for case and spacing: as they were given, and with their defaults."""
    event = state.latest_intent.get(call) or state.get(ToolResult, call)
    assert event is not None
    return {rough_form(event.final_args), rough_form((event.shown or {}) | event.final_args)}


def overtaken_repeats(state: RunState) -> list[str]:
    """A sentence for each effect that was dropped as a repeat after another may have reversed it.

    In "lock, unlock, lock", the third call is not made, so the lock stays open. Another effect
    counts if it is of the same tool or shares a value, and was asked for only in between.
    """
    repeats = [(e.own_repeat_of, e.seq) for e in state.all(ToolResult) if e.own_repeat_of]
    repeats += [(event.source, event.seq) for event in state.all(Reused)]
    if not repeats:
        return []
    done = {Path(effect.path): effect for effect in effects_of(state) if effect.status == "done"}
    began = {path: _first_attempt(state, path).seq for path in done}
    last_asked = began | dict(sorted(repeats, key=lambda repeat: repeat[1]))
    notes = []
    for path in dict.fromkeys(path for path, _ in repeats if path in done):
        between = (
            other
            for at, other in done.items()
            if began[path] < began[at] and last_asked[at] < last_asked[path]
        )
        if other := next((each for each in between if _may_reverse(each, done[path])), None):
            notes.append(
                f"{written(done[path])} was asked for again after {written(other)}, and did not "
                "run again. If it should have, make the tool repeatable."
            )
    return notes


def workflow_repeats(state: RunState) -> list[str]:
    """A sentence for each effect that a workflow called twice. Only a model is told at the time."""
    notes = {}
    for result in state.all(ToolResult):
        if (first := result.own_repeat_of) and (owner := state.owner_of(result.path)):
            agent = state.get(AgentStarted, owner)
            is_code = agent is not None and agent.style in ("workflow", "custom")
            if is_code and state.owner_of(first) == owner:
                notes[first] = (
                    f"{written(_ended(result, 'repeat'))} was called more than once, and ran once. "
                    "If it should run each time, make the tool repeatable."
                )
    return list(notes.values())


def _first_attempt(state: RunState, call: Path) -> Intent:
    latest = state.latest_intent[call]
    return state.get(Intent, attempt_path(latest.path.effect_key, 1)) or latest


def _may_reverse(one: Effect, other: Effect) -> bool:
    ours, theirs = set(texts(one.args)), set(texts(other.args))
    return one.tool == other.tool or ours == theirs or not ours.isdisjoint(theirs)


def written(effect: Effect) -> str:
    return f"{effect.tool}({shorten(call_text(effect.args), 100)})"
