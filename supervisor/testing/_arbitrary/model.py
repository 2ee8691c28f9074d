"""`ArbitraryModel`, and how it chooses between calling tools, planning and answering."""

import random
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from subagents import Tool
from subagents._core import Observation, Unreadable
from subagents._core.events import ModelReply
from subagents._values import Json, as_text, dumps, storable
from subagents.models import Model, ModelError, Reply, Request
from supervisor._engine.calls import ModelCall
from supervisor.testing._arbitrary.experience import Experience
from supervisor.testing._arbitrary.known import Known
from supervisor.testing._arbitrary.plans import PlanDraft
from supervisor.testing._arbitrary.values import TRIES, Values
from supervisor.testing._story import PLAIN_ANSWER

_MOST_TURNS = 8


def _checked(name: str, given: Any) -> Any:
    """A strategy as it is, or else a list of JSON values."""
    strategies = sys.modules.get("hypothesis.strategies")
    if strategies and isinstance(given, strategies.SearchStrategy):
        return given
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"values[{name!r}] is {given!r}; give a list, or a Hypothesis strategy.")
    try:
        values = [storable(value) for value in given]
    except TypeError as error:
        raise TypeError(f"No model could write one of values[{name!r}]: {error}.") from None
    if not values:
        raise ValueError(f"values[{name!r}] is empty. Give it a value, or leave it out.")
    return sorted(values, key=dumps) if isinstance(given, set | frozenset) else values


class ArbitraryModel(Model):
    """A model for `check_recovery` and `simulate` that may decide anything that is well formed.

    It draws calls, plans and answers that fit the schemas. Its values come from the task, the
    inputs and earlier results, and now and then it gets one wrong or makes one up. It understands
    nothing, so test with it only what must hold whatever a model does.

    Args:
        values: Lists or Hypothesis strategies, by the name of a parameter or a field, or by
            `tool.parameter`. Such a name mostly gets these, and otherwise a value that the model
            was shown. The name `answer` gives the answers that are text.

    Raises:
        TypeError: One of `values` is neither a list nor a strategy, or JSON cannot hold it.
        ValueError: One of them is empty.
    """

    name = "arbitrary"
    provider = "arbitrary"

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        if not isinstance(values, Mapping | None):
            raise TypeError('values maps names to lists, as in {"amount": [1, 89, 5000]}.')
        self._values = {name: _checked(name, given) for name, given in (values or {}).items()}

    async def complete(self, request: Request) -> Reply:
        """Raises ModelError, since it needs more than a request tells. A simulation gives that."""
        raise ModelError("An ArbitraryModel works only in check_recovery and simulate.")

    def _draw(self, call: ModelCall, seed: int, experience: Experience) -> Json:
        """A reply, in the form of a script's."""
        experience.named = dict.fromkeys(self._values, False) | experience.named
        rng = random.Random(f"{seed} {call.run.id} {call.path}")
        return _Reply(call, Values(rng, Known(call.caller), self._values, experience)).draw()

    def _ending(self, call: ModelCall) -> Json:
        """The plainest reply, which makes no call. It is the same each time."""
        if call.request.purpose == "plan":
            return {"steps": []}
        values = Values(random.Random(0), Known(call.caller), {}, Experience(0))
        return _Reply(call, values).answer(is_plain=True)


class _Reply:
    def __init__(self, call: ModelCall, values: Values) -> None:
        self._call = call
        self._values = values
        self._agent = agent = call.caller.agent
        request = call.request
        offered = {
            spec["name"]: agent._by_name.get(spec["name"])
            or Tool.from_schema(spec["name"], "", spec["parameters"], lambda **_: None)
            for spec in request.tools
        }
        may_use_own = request.purpose in ("act", "plan")
        self._tools = list((offered or (agent._by_name if may_use_own else {})).values())

    def draw(self) -> Json:
        call, values = self._call, self._values
        if call.request.purpose == "plan":
            if not self._tools or values.chance(0.25 if call.turn else 0.02):
                return {"steps": []}
            plans = [r for r in call.run.state.all(ModelReply) if r.purpose == "plan" and r.parsed]
            own = [r.parsed["steps"] for r in plans if r.path.parent == call.caller.path]
            return PlanDraft(values, self._tool, 1 + sum(map(len, own))).draw()
        # A supervisor's call is a whole task, so it makes fewer.
        ends = 0.02 if not call.turn else 0.45 if self._agent.subagents else 0.22
        if not self._tools or call.turn >= _MOST_TURNS or values.chance(ends):
            return self.answer()
        tools = [self._tool()]
        most = 3 if getattr(self._agent, "parallel_calls", True) else 1
        while len(tools) < most and values.chance(0.22):
            tools.append(tools[0] if values.chance(0.5) else self._tool())
        calls = [{"tool": tool.name, "args": values.arguments(tool)} for tool in tools]
        return calls if len(calls) > 1 else calls[0]

    def _tool(self) -> Tool:
        """Effects are favoured, as they do the harm, and so are tools that have not been used."""
        used = {result.tool for result in self._values.known.results if result.error is None}
        weights = [1 + tool.effect + (tool.name not in used) for tool in self._tools]
        return self._values.rng.choices(self._tools, weights)[0]

    def answer(self, is_plain: bool = False) -> Json:
        request, values, output = self._call.request, self._values, self._agent._output
        if request.purpose == "read" and request.schema:
            return _as_json(values.value("answer", request.schema))
        if request.purpose == "read" or output.is_text:
            # An agent's own answer claims nothing. Its other questions lead on to further calls.
            is_open = request.purpose == "read" and not is_plain
            known = [*values.known.stated, *values.known.words, "yes", "no", "none"] * is_open
            given = values.listed("answer")
            return as_text(values.among((6, given), (2, known), (not given, [PLAIN_ANSWER])))
        seen = [Observation(r.path, r.tool, r.args, r.value, r.error) for r in values.known.results]
        for _ in range(TRIES):
            answer = values.value("answer", output.schema(seen, True))
            try:
                output.read(answer, seen)
            except Unreadable:
                continue
            break
        return _as_json(answer)


def _as_json(answer: Json) -> Json:
    """In a script, a text is the whole reply, so one that is a JSON value needs its quotes."""
    return dumps(answer) if isinstance(answer, str) else answer
