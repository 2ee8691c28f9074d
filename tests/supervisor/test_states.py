import pytest
import structlog

from supervisor import Event, open_runtime
from supervisor._history.phases import TRANSITIONS, IllegalTransition, Phases
from supervisor._history.state import RunState
from tests.supervisor.world import WAITING_FOR_HUMAN, actor, boss, events_of, payer, planner
from tests.support import call, step


def fold(*facts):
    state = RunState(Event("r", *fact, 0, seq) for seq, fact in enumerate(facts))
    phases = Phases(state, strict=True)
    phases.update()
    return phases.of


def test_the_table_has_eight_states_each_reachable_and_two_final():
    states = {"planning", "acting", "observing", "done", "failed", "cancelled"}
    states |= {"waiting", WAITING_FOR_HUMAN}
    assert TRANSITIONS.keys() == {None, *states}
    assert {after for moves in TRANSITIONS.values() for after in moves.values()} == states
    assert {state for state, moves in TRANSITIONS.items() if not moves} == {"done", "cancelled"}


def test_an_agent_cannot_answer_while_it_waits():
    with pytest.raises(IllegalTransition, match="cannot answer"):
        fold(("a", "agent", {}), ("a/1/pay", "request", {}), ("a", "finished", {}))


def test_a_late_result_that_overtakes_its_doubt_leaves_nobody_waiting():
    doubt = ("effect/k/1", "request", {"call": "a/1/pay"})
    assert fold(("a", "agent", {}), ("effect/k/1", "decision", {}), doubt) == {"a": "planning"}


async def test_each_agents_phase_follows_from_the_events(paid):
    team = boss(planner([payer(paid, approval=True)], [step("E1", "pay", {"to": "ada"})]))
    async with open_runtime() as runtime:
        waiting = await runtime.run(team, "Go.", run_id="r")
        await runtime.approve("r", waiting.pending[0].id)
        changes = Phases(RunState(await events_of(runtime, "r"))).update()
    for agent in ("boss", "boss/1/clerk"):
        path = [after for who, _, after in changes if who == agent]
        assert path == [
            "planning",
            "acting",
            WAITING_FOR_HUMAN,
            "acting",
            "observing",
            "planning",
            "done",
        ]


async def test_each_transition_is_logged_once_across_a_resume(paid):
    clerk = actor([payer(paid, approval=True)], call("pay", to="ada"))
    logs = structlog.testing.LogCapture()
    structlog.configure(processors=[logs])
    try:
        async with open_runtime() as runtime:
            waiting = await runtime.run(clerk, "Go.", run_id="r")
            await runtime.cancel("r")
    finally:
        structlog.reset_defaults()
    moves = [entry for entry in logs.entries if entry["event"] == "transition"]
    assert [move["after"] for move in moves] == [
        "planning",
        "acting",
        WAITING_FOR_HUMAN,
        "cancelled",
    ]
    assert {move["run_id"] for move in moves} == {waiting.run_id}
