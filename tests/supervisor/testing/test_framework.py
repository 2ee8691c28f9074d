"""The framework under its own kit. RECOVERY_EXAMPLES and RECOVERY_SEED make a longer, other run."""

import contextlib
import os

import attrs
import trio
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from subagents._core.events import Decision, HumanRequest
from supervisor import AlreadyDecided, Budget, SupervisorError
from supervisor.testing import BusFault, Crash, faults, simulate
from supervisor.testing._case import Case, Scenario
from supervisor.testing._check import are_passing
from supervisor.testing._clock import on_mock_clock
from supervisor.testing._simulation import Simulation
from supervisor.testing._world import Died
from tests.supervisor.testing.trees import Bank, trees

EXAMPLES = int(os.environ.get("RECOVERY_EXAMPLES", "400"))
SEED = int(os.environ.get("RECOVERY_SEED", "0"))
QUICK = settings(
    database=None,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
BANK = Bank()
RUN_ID = "simulated"


def near(fault):
    return attrs.evolve(fault, nth=1 + (fault.nth - 1) % (24 if isinstance(fault, Crash) else 3))


budgets = st.none() | st.builds(Budget, model_calls=st.integers(0, 9), tool_calls=st.integers(0, 6))


@seed(SEED)
@settings(QUICK, max_examples=EXAMPLES)
@given(trees, st.lists(faults.everything().map(near), max_size=6), budgets, st.integers(0, 2**32))
def test_any_tree_keeps_the_invariants_under_any_faults(tree, drawn, budget, schedule):
    agent, own_invariant = BANK.build(tree)
    simulation = Simulation(agent, Case("Go.", {"budget": budget}), Scenario(drawn, schedule))
    with simulation.explained():
        result = simulation.play()
        simulation.check(result.turns)
    own_invariant(result)
    # With a key that two calls share, which of them wins is a race that only the journal settles.
    if budget is None and "keyed" not in repr(tree) and are_passing(simulation):
        paid = sorted(BANK.ledger)
        clean = simulate(BANK.build(tree)[0], "Go.")
        assert (result.status, result.replans, paid) == (
            clean.status,
            clean.replans,
            sorted(BANK.ledger),
        )


class Operations(RuleBasedStateMachine):
    """Each rule is a new process, which does one thing to the stored run and may die doing it."""

    @initialize(tree=trees, budget=budgets)
    def start(self, tree, budget):
        self.agent, _ = BANK.build(tree)
        self.simulation = Simulation(self.agent, Case("Go.", {}), Scenario())
        self.world = self.simulation.world
        self.final = None
        self.process(lambda runtime: runtime.run(self.agent, "Go.", run_id=RUN_ID, budget=budget))

    def process(self, act, patience=None):
        async def main():
            with contextlib.suppress(Died), trio.move_on_after(patience or 1e9):
                async with self.simulation.runtime() as runtime:
                    return await act(runtime)

        return on_mock_clock(main, len(self.world.executions))

    def state(self):
        return self.world.states[RUN_ID]

    @rule(fault=faults.crashes() | faults.tools() | faults.bus(), soon=st.integers(1, 6))
    def arm(self, fault, soon):
        self.world.waiting.append(
            attrs.evolve(fault, nth=self.world.chances[type(fault), None] + soon)
        )

    @rule(patience=st.sampled_from([None, None, 0.5, 1.5]))
    def resume(self, patience):
        budget = Budget(model_calls=1000, tool_calls=1000)
        self.process(lambda runtime: runtime.resume(RUN_ID, budget=budget), patience)

    @rule()
    def reuse_the_id(self):
        self.process(lambda runtime: runtime.run(self.agent, "Go.", run_id=RUN_ID))

    @rule(index=st.integers(0, 5), reject=st.booleans())
    def decide(self, index, reject):
        result = self.process(lambda runtime: runtime.get(RUN_ID))
        if result.pending:
            wanted = result.pending[index % len(result.pending)].id
            [request] = [e for e in self.state().all(HumanRequest) if e.id == wanted]
            outside = self.simulation.outside
            outside.people[RUN_ID, request.path] = "reject" if reject else "approve"
            if decide := outside.decision(request):
                with contextlib.suppress(*[SupervisorError] * bool(self.state().cancel)):
                    self.process(decide)

    @rule(index=st.integers(0, 5))
    def decide_again(self, index):
        if decisions := list(self.state().all(Decision)):
            name = self.state().get(HumanRequest, decisions[index % len(decisions)].path).id
            with contextlib.suppress(AlreadyDecided):
                self.process(lambda runtime: runtime.approve(RUN_ID, name))
                raise AssertionError("a second decision was taken")

    @rule(really=st.integers(0, 4))
    def cancel(self, really):
        if really == 4:
            ran = len(self.world.executions)
            self.process(lambda runtime: runtime.cancel(RUN_ID))
            assert len(self.world.executions) == ran

    @invariant()
    def holds(self):
        result = self.process(lambda runtime: runtime.get(RUN_ID))
        BANK.invariant(result)
        if self.final is not None:
            assert (result.status, result.output, len(self.world.executions)) == self.final
        if self.state().is_over:
            self.final = result.status, result.output, len(self.world.executions)
        undecided = result.status != "waiting_for_human" or result.pending
        if result.status != "interrupted" and undecided:
            self.simulation.check([result])

    def teardown(self):
        if hasattr(self, "world"):
            self.world.waiting.clear()
            self.resume(None)
            self.simulation.check([self.process(lambda runtime: runtime.get(RUN_ID))])


TestOperations = seed(SEED)(Operations).TestCase
TestOperations.settings = settings(QUICK, max_examples=EXAMPLES // 8, stateful_step_count=12)


def test_a_run_does_not_wait_on_a_request_that_a_second_delivery_has_made_moot():
    member = ("react", [[("read", 0)] * 2, [("read", 0), ("gated", 0), ("gated", 1)]])
    for schedule in range(20):
        agent, _ = BANK.build(("supervisor", [[0, 0, 0]], [member], 1))
        late_twice = [BusFault("delay", nth=3), BusFault("duplicate", nth=3)]
        assert simulate(agent, "Go.", faults=late_twice, seed=schedule).status == "done"


def test_a_lost_workers_last_model_call_is_not_taken_for_an_outage():
    leaf = ("rewoo", [[("read", 0, None, None)]], "replan")
    agent, _ = BANK.build(("supervisor", [[0]], [("supervisor", [[0, 0]], [leaf], 2)], 1))
    for schedule in range(20):
        lost = [BusFault("lose_worker", writes=3)]
        assert simulate(agent, "Go.", faults=lost, seed=schedule).status == "done"
