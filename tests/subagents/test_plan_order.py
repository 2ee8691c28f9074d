"""A plan that runs in parallel means what it would mean run from top to bottom."""

import pytest
import trio
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from subagents import ReWOO, tool
from supervisor import open_runtime, run
from tests.subagents.shop import Shop
from tests.support import Recording, plan, play, step

KEYS = "abc"
# What a step does, to which keys, how long it takes, and which earlier step it uses or tests.
MOVES = st.tuples(
    st.sampled_from(["read", "write"]),
    st.sampled_from(KEYS) | st.lists(st.sampled_from(KEYS), max_size=3),
    st.integers(0, 5),
    st.none() | st.integers(0, 9),
    st.none() | st.integers(0, 9),
)


class Cells:
    def __init__(self):
        self.cells, self.written = dict.fromkeys(KEYS, 1), []

    def read(self, key, add):
        return self.cells[key] + add

    def write(self, key, add):
        self.cells[key] = (self.cells[key] * 3 + add) % 101
        self.written.append((key, self.cells[key]))
        return self.cells[key]

    def tools(self):
        async def read(key: str, add: int, wait: int) -> int:
            await trio.sleep(wait)
            return self.read(key, add)

        async def write(key: str, add: int, wait: int) -> int:
            await trio.sleep(wait * (3 - KEYS.index(key)))
            return self.write(key, add)

        return [read, tool(write, effect=True, repeatable=True)]


def in_order(moves, cells):
    """The plan's steps, and each result that running them one by one gives."""
    steps, results, singles = [], {}, []
    for number, (name, keys, wait, uses, tests) in enumerate(moves, 1):
        used, tested = (
            singles[n % len(singles)] if singles and n is not None else None for n in (uses, tests)
        )
        is_loop = isinstance(keys, list)
        args = {"key": "#it" if is_loop else keys, "add": f"#{used}" if used else 0, "wait": wait}
        guard = [{"field": f"#{tested}", "op": "<", "value": 10}] if tested else []
        steps.append(step(f"E{number}", name, args, when=guard, each=keys if is_loop else None))
        singles += [] if is_loop else [f"E{number}"]
        if all(need in results for need in filter(None, (used, tested))):
            allowed = [] if tested and results[tested] >= 10 else list(keys)
            values = [getattr(cells, name)(key, results.get(used, 0)) for key in allowed]
            if is_loop or values:
                results[f"E{number}"] = values if is_loop else values[0]
    return steps, results


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(st.lists(MOVES, min_size=1, max_size=8))
def test_a_plan_gives_what_running_it_from_top_to_bottom_gives(moves):
    expected, cells = Cells(), Cells()
    steps, results = in_order(moves, expected)
    saved = {"version": 2, "steps": steps, "output": {name: f"#{name}" for name in results}}
    result = play(
        run, ReWOO("a", tools=cells.tools(), plan=saved, output=dict, model=Recording([])), "Go."
    )
    assert (result.output, cells.written) == (results, expected.written)


def look(id, number="A2"):
    return step(id, "get_order", {"number": number})


CANCEL = step("E2", "cancel", {"number": "A2"})


def test_reads_between_two_effects_run_together():
    shop = Shop()
    shop.run(plan(look("E1"), CANCEL, look("E3"), look("E4", "A1"), look("E5", "A3")), "Done.")
    assert shop.took == 2


def test_an_effect_that_fails_holds_back_only_its_dependants():
    shop = Shop()
    shop.down = {("cancel", "A2")}
    later = step("E3", "note", {"value": "free"}), step("E4", "note", {"value": "#E2"})
    shop.run(plan(CANCEL, *later), "Partly.", on_failure="continue")
    assert shop.changes == ["free"]


@pytest.mark.parametrize("in_the_replan", [False, True])
def test_a_read_is_not_answered_from_before_an_effect(in_the_replan):
    shop = Shop()
    first, second = ([], [CANCEL]) if in_the_replan else ([CANCEL], [])
    status = step("E6", "note", {"value": "#E5.status"})
    shop.run(plan(look("E1"), *first, look("E3", "Z9")), plan(*second, look("E5"), status), "Done.")
    assert shop.changes == [("cancel", "A2"), "cancelled"]


async def test_while_an_effect_waits_only_a_read_of_the_same_thing_waits_too(autojump_clock):
    shop = Shop(approval=True)
    steps = plan(CANCEL, look("E3"), look("E4", "A1"), step("E5", "note", {"value": "#E3.status"}))
    async with open_runtime() as runtime:
        waiting = await runtime.run(shop.agent(steps, "Done."), "Go.")
        assert shop.calls == [("get_order", "A1")]
        await runtime.approve(waiting.run_id, waiting.pending[0].id)
    assert shop.changes == [("cancel", "A2"), "cancelled"]


@pytest.mark.parametrize(
    ("left", "op", "right", "holds"),
    [
        ("2026-03-01T22:00:00-08:00", "<", "2026-03-02T00:00:00Z", False),
        ("2026-03-01T22:00:00-02:00", "==", "2026-03-02T00:00:00Z", True),
        ("2026-03-01 09:00", ">", "2026-03-01T08:00:00", True),
        ("2026-03-01T23:00:00-08:00", "<", "2026-03-02", True),
    ],
)
def test_times_are_compared_as_instants(left, op, right, holds):
    shop = Shop()
    guard = [{"field": "{{left}}", "op": op, "value": right}]
    shop.run(plan(step("E1", "note", {"value": 1}, when=guard)), "Done.", inputs={"left": left})
    assert bool(shop.changes) == holds
