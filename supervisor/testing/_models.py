"""Who answers each request of a simulation, and the faults that strike a model call."""

from collections.abc import Awaitable, Callable

import attrs

from subagents._core import ModelChoice
from subagents._core.events import ModelReply
from subagents._core.paths import Path
from subagents._values import Json
from subagents.models import Model, ModelError, Reply, Request
from subagents.models._retry import OnRetry, complete
from supervisor._engine.calls import ModelCall
from supervisor.testing._arbitrary.experience import Experience
from supervisor.testing._arbitrary.model import ArbitraryModel
from supervisor.testing._case import Case, Place, Scenario
from supervisor.testing._faults import Mistake, ModelFault
from supervisor.testing._mistakes import Mistakes
from supervisor.testing._recorded import RecordedModel
from supervisor.testing._scripted import ScriptedModel, as_reply
from supervisor.testing._story import decision_lines
from supervisor.testing._world import World

_INJECTED_REPLIES = {
    "garbage": Reply("<think>%% {{ ]] \x00", cost=0.0),
    "cut_off": Reply('{"steps": [{"id": "E1", "to', stop="length", cost=0.0),
}
# When replies are settled beforehand, this stands in for any model that has no script.
_UNSCRIPTED = ArbitraryModel()


class Models:
    """The models of one simulation. This outlives its processes.

    Attributes:
        replies: The replies that the scenario settled or an `ArbitraryModel` drew, as far as they
            were asked for.
        has_drawn: Whether any reply was drawn.
    """

    def __init__(
        self,
        case: Case,
        scenario: Scenario,
        world: World,
        experience: Experience,
        looks_for_mistakes: bool,
    ) -> None:
        self.replies: dict[Place, Json] = {}
        self.has_drawn = False
        self._case = case
        self._scenario = scenario
        self._world = world
        self._experience = experience
        is_wanted = looks_for_mistakes or any(isinstance(f, Mistake) for f in scenario.faults)
        self._mistakes = Mistakes(world) if is_wanted else None
        self._injected: dict[Place, Path] = {}  # Each injected reply has its agent's path.

    def resolve(self, choice: ModelChoice | None) -> Model:
        choice = self._case.setting.get("model", choice)
        if self._case.recording:
            return _UNSCRIPTED
        if not self._scenario.may_draw:
            return choice if isinstance(choice, ScriptedModel | RecordedModel) else _UNSCRIPTED
        if choice is not None and not isinstance(choice, Model):
            raise ValueError(
                f"A simulation has no network, so it cannot use the model {choice!r}. Pass "
                "model=ArbitraryModel(), or a ScriptedModel, to stand in for it."
            )
        return choice or _NoModel()

    async def complete(self, model: Model, call: ModelCall, on_retry: OnRetry) -> Reply:
        world, place = self._world, (call.run.id, call.path)
        if world.states[call.run.id].get(ModelReply, call.path):
            world.complaints.append(f"the model was asked again at {call.path}")
        self._injected.pop(place, None)
        if fault := world.due_fault(ModelFault, call.request.agent):
            world.record_fault(fault)
            if fault.kind in _INJECTED_REPLIES:
                self._injected[place] = call.caller.path
                return _INJECTED_REPLIES[fault.kind]
            world.outage |= fault.kind == "outage"
        if isinstance(model, ArbitraryModel) or self._scenario.replies:
            own = model
            model = _Function(own, lambda request: self._reply(own, call, request))
        model = _Failing(model, fault.kind) if fault else model
        request = self._without_injected(call)
        if self._mistakes is None:
            return await complete(model, request, on_retry)
        return await self._mistakes.reply(call, request, lambda r: complete(model, r, on_retry))

    async def _reply(self, model: Model, call: ModelCall, request: Request) -> Reply:
        scenario, place = self._scenario, (request.run_id, request.path)
        recording = self._case.recording
        if place in self.replies:  # It was lost in a crash, and the story has it already.
            return as_reply(self.replies[place], request)
        if place in scenario.replies:
            given = self.replies[place] = scenario.replies[place]
        elif not isinstance(model, ArbitraryModel):
            return await model.complete(request)
        elif recording and (reply := recording._reply(request, call.run.state)):
            return reply
        elif recording or not scenario.may_draw:
            given = model._ending(call)
        else:
            given = self.replies[place] = model._draw(call, scenario.seed, self._experience)
            self.has_drawn = True
        self._world.timeline += decision_lines(request, given)
        return as_reply(given, request)

    def _without_injected(self, call: ModelCall) -> Request:
        """Return the request without the injected replies, so that a script keeps its place."""
        request, own = call.request, (call.run.id, call.caller.path)
        made_up = [path for (run, path), agent in self._injected.items() if (run, agent) == own]
        if not made_up:
            return request
        messages = request.messages
        bad = {reply.text for reply in _INJECTED_REPLIES.values()}
        # Hide each injected reply, and the message that answers it.
        hidden = {i + j for i, m in enumerate(messages) if m["content"] in bad for j in (0, 1)}
        base, number = call.path.split_try()
        number -= sum(Path(path).split_try()[0] == base for path in made_up)
        return attrs.evolve(
            request,
            log=[message for index, message in enumerate(messages) if index not in hidden],
            turn=request.turn - len(made_up),
            path=str(base.nth_try(number)),
        )


class _Function(Model):
    """Takes a model's place for one call."""

    def __init__(self, model: Model, function: Callable[[Request], Awaitable[Reply]]) -> None:
        self.name, self.retries = model.name, model.retries
        self._function = function

    async def complete(self, request: Request) -> Reply:
        return await self._function(request)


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
            f"{request.agent} has no model. Pass model=ArbitraryModel(), or give it a script."
        )
