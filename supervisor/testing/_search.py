"""Choosing each example's scenario, so that its faults strike and every place gets its turn.

A simulation is deterministic. So a fault that is added to an earlier example, at an opportunity
that this example had, is all but sure to strike. That is also how the places are reached that only
another fault brings about, such as an undo.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

import attrs

from supervisor.testing._case import Scenario
from supervisor.testing._faults import MOST_DETAIL, Fault, Person
from supervisor.testing._scripted import calls_in
from supervisor.testing._simulation import Simulation
from supervisor.testing._world import Opportunity

T = TypeVar("T")
_KEPT = 100  # So many earlier examples are kept to build on.
_SOURCES = 4  # So many are kept for each sort of place.
_LONGEST_SERIES = 5
_ONE_MORE = 0.4  # This is the chance that an example gets yet another fault.


@attrs.frozen
class _Played:
    scenario: Scenario
    opportunities: Sequence[Opportunity]


@attrs.define
class _Target:
    """A sort of opportunity, the examples that had it, and how often each fault was aimed at it."""

    sources: list[tuple[_Played, Opportunity]]
    tries: dict[Fault, int]
    seen: int = 1


class Search:
    """The scenarios of one test.

    Args:
        drawn: Faults from the user's strategy. Those of the kit's own strategies may be moved to
            any opportunity. Any other keeps its `nth`, which is wrapped around to be within reach.
    """

    def __init__(self, drawn: Iterable[Fault], max_faults: int, rng: random.Random) -> None:
        faults = [type(f)(f.kind, f.name)._movable() if f._is_movable else f for f in drawn]
        # Approving is what a person does anyway.
        faults = [f for f in faults if (type(f), f.kind) != (Person, "approve")] or faults
        self._templates: defaultdict[type[Fault], list[Fault]] = defaultdict(list)
        for fault in sorted(set(faults), key=repr) if max_faults else ():
            self._templates[type(fault)].append(fault)
        self._max_faults = max_faults
        self._rng = rng
        self._played: list[_Played] = []
        self._places: dict[object, _Target] = {}
        self._draws_replies = False
        # These are the replies that first led to each series of tools that returned.
        self._openings: dict[tuple[str, ...], _Played] = {}
        self._loses_memory = False

    def learn(self, simulation: Simulation) -> None:
        """Note where this example could have had another fault."""
        scenario = attrs.evolve(simulation.as_played, may_draw=True)
        self._draws_replies |= simulation.models.has_drawn
        self._loses_memory = simulation.has_own_agents
        if simulation.models.has_drawn:
            self._note_progress(simulation)
        if len(scenario.faults) >= self._max_faults and self._played:
            return
        played = _Played(scenario, simulation.world.opportunities)
        self._keep(self._played, played, _KEPT)
        for chance in played.opportunities:
            key = chance.fault, chance.sort, chance.kinds and tuple(chance.kinds)
            if (place := self._places.get(key)) is None:
                tries = dict.fromkeys(self._fitting(chance), 0)
                self._places[key] = _Target([(played, chance)], tries)
            elif self._rng.random() * place.seen < _SOURCES:
                place.seen += 1
                self._keep(place.sources, (played, chance), _SOURCES)

    def _note_progress(self, simulation: Simulation) -> None:
        """Some faults show only after several calls in the right order, which are rarely drawn."""
        done = [run for run in simulation.world.executions if run.state == "done"]
        series = tuple(name for name, _ in itertools.groupby(run.tool.name for run in done))
        if 0 < len(series) <= _LONGEST_SERIES and series not in self._openings:
            replies = {
                place: reply | {"more": True} if "steps" in reply else reply
                for place, reply in simulation.models.replies.items()
                if calls_in(reply) or (isinstance(reply, dict) and reply.get("steps"))
            }
            self._openings[series] = _Played(
                Scenario(replies=replies), simulation.world.opportunities
            )

    def _keep(self, kept: list[T], item: T, most: int) -> None:
        """The first stays, since it has the fewest faults."""
        if len(kept) < most:
            kept.append(item)
        else:
            kept[self._rng.randrange(1, most)] = item

    def _fitting(self, chance: Opportunity) -> list[Fault]:
        return [
            fault
            for fault in self._templates.get(chance.fault, ())
            if fault.name in (None, chance.name) and fault.kind in (chance.kinds or fault.STORIES)
        ]

    def next(self) -> Scenario:
        rng = self._rng
        if self._draws_replies and rng.random() < 0.7:
            if self._openings and rng.random() < 0.45:
                return self._going_on(rng.choice(list(self._openings.values())))
            # The model decides afresh, and will probably make some of the calls that it made then.
            like = rng.choice(self._played).opportunities
            return self._with_more(Scenario(seed=rng.getrandbits(32)), like, is_exact=False)
        targets = [(n, place, f) for place in self._places.values() for f, n in place.tries.items()]
        if not targets or (not self._draws_replies and rng.random() < 0.3):
            first = self._played[0]
            scenario = attrs.evolve(first.scenario, seed=rng.getrandbits(32))
            return self._with_more(scenario, first.opportunities)
        fewest = min(target[0] for target in targets)
        _, place, fault = rng.choice([target for target in targets if target[0] == fewest])
        place.tries[fault] += 1
        # The source with the fewest faults is favoured, since more of them often hide a bug.
        played, chance = place.sources[0] if rng.random() < 0.5 else rng.choice(place.sources)
        faults = [*played.scenario.faults, self._aimed(fault, chance, played.opportunities)]
        # Where only one fault is involved, the order of tasks cannot take its place away.
        seed = played.scenario.seed if played.scenario.faults else rng.getrandbits(32)
        return attrs.evolve(played.scenario, faults=faults, seed=seed)

    def _going_on(self, opening: _Played) -> Scenario:
        """The model makes the same calls, and then goes on where it had ended."""
        scenario = attrs.evolve(opening.scenario, seed=self._rng.getrandbits(32))
        results = [each for each in opening.opportunities if each.sort.startswith("tool ")]
        if self._loses_memory and results and self._rng.random() < 0.6:
            # What a tool keeps in memory matters only to a call that comes after the crash.
            chance = self._rng.choice(results)
            if crashes := [fault for fault in self._fitting(chance) if fault.kind == "after"]:
                return attrs.evolve(scenario, faults=[self._aimed(crashes[0], chance, results)])
        return self._with_more(scenario, opening.opportunities)

    def aimed_again(self, simulation: Simulation) -> Scenario | None:
        """An example in which nothing struck, with faults at its own opportunities, if any."""
        scenario = attrs.evolve(simulation.as_played, may_draw=True)
        aimed = self._with_more(scenario, simulation.world.opportunities)
        return aimed if aimed.faults else None

    def _with_more(
        self, scenario: Scenario, chances: Sequence[Opportunity], is_exact: bool = True
    ) -> Scenario:
        """Add at least one fault, if any fits. Each class is as likely as another."""
        by_class: defaultdict[type[Fault], list[Opportunity]] = defaultdict(list)
        for chance in chances:
            if self._fitting(chance):
                by_class[chance.fault].append(chance)
        rng, faults = self._rng, list(scenario.faults)
        while by_class and len(faults) < self._max_faults:
            chance = rng.choice(rng.choice(list(by_class.values())))
            template = rng.choice(self._fitting(chance))
            faults.append(self._aimed(template, chance, chances, is_exact))
            if rng.random() >= _ONE_MORE:
                break
        return attrs.evolve(scenario, faults=faults)

    def _aimed(
        self,
        fault: Fault,
        chance: Opportunity,
        chances: Sequence[Opportunity],
        is_exact: bool = True,
    ) -> Fault:
        if not fault._is_movable:
            count = sum(c.fault is type(fault) and fault.name in (None, c.name) for c in chances)
            # The range is a third larger than in that run, since other faults make a run longer.
            reach = count + (0 if isinstance(fault, Person) else count // 3 + 1)
            return attrs.evolve(fault, nth=(fault.nth - 1) % reach + 1)
        fault = fault._with_detail(self._rng.randint(0, MOST_DETAIL))
        if is_exact or fault.name is not None:
            return fault._pinned(chance.name, chance.nth)
        return attrs.evolve(fault, nth=self._rng.randint(1, chance.overall))
