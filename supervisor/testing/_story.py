"""Telling a scenario in plain words, and writing the call that replays it."""

from collections.abc import Iterator

from subagents._plans import Step, written
from subagents._values import Json, call_text, dumps, plain, shorten
from subagents.models import Request
from supervisor._budget import limits
from supervisor.testing._case import Case, Scenario, Turn
from supervisor.testing._scripted import calls_in
from supervisor.testing._world import World

PLAIN_ANSWER = "Done."
_LONGEST = 300


def turn_line(turn: Turn) -> str:
    return f"the user said {dumps(shorten(turn.task, _LONGEST))}"


def decision_lines(request: Request, reply: Json) -> Iterator[str]:
    """What a model decided, unless that was only to end its task."""
    who = f"`{request.agent}`"
    if calls := calls_in(reply):
        made = [shorten(f"{c['tool']}({call_text(c.get('args', {}))})", _LONGEST) for c in calls]
        yield f"{who} called {' and '.join(made)}{' at once' * (len(made) > 1)}"
    elif request.purpose == "plan" and isinstance(reply, dict):
        if steps := reply.get("steps"):
            lines = (f"{s.get('id')} = {written(Step.from_json({'id': ''} | s))}" for s in steps)
            yield f"{who} planned {'; '.join(shorten(line, _LONGEST) for line in lines)}"
    elif reply != PLAIN_ANSWER and not isinstance(reply, BaseException):
        yield f"{who} answered {shorten(dumps(reply), _LONGEST)}"


def explanation(case: Case, scenario: Scenario, world: World) -> str:
    lines = [f"  {number}. {line}" for number, line in enumerate(world.timeline, 1)]
    lines.insert(0, "What went wrong:" if lines else "No fault was needed.")
    if not (scenario.may_draw or scenario.replies):
        lines.append("The model made no call. An invariant must hold whatever a model decides.")
    effects = [run for run in world.executions if run.tool.effect and run.state == "done"]
    # A plan does not show the values that it came to, and nothing else shows an undo.
    if effects and (not scenario.may_draw or any(run.path.is_undo for run in effects)):
        ran = (shorten(f"{run.tool.name}({call_text(run.args)})", _LONGEST) for run in effects)
        lines.append(f"The effects that ran: {', '.join(ran)}")
    return "\n".join([*lines, "To replay it in a test:", f"  {_replay_line(case, scenario)}"])


def _replay_line(case: Case, scenario: Scenario) -> str:
    parts = ["agent", repr(case.task)]
    if not scenario.may_draw:
        parts.append(f"replies={case.unplaced(scenario.replies)!r}")
    parts += [f"faults={list(scenario.faults)}", f"seed={scenario.seed}"]
    for name, value in case.setting.items():
        if name != "model" or scenario.may_draw:
            parts.append(f"{name}={_source(name, value)}")
    return f"simulate({', '.join(parts)})"


def _source(name: str, value: Json) -> str:
    """An option as Python source. An object is stood for by a variable of the option's name."""
    if value is None or name in ("inputs", "signals", "history"):
        return repr(plain(value))
    if name == "model" and getattr(value, "provider", "") == "arbitrary":  # It was never asked.
        return "ArbitraryModel()"
    return repr(limits(value)) if name == "budget" else name
