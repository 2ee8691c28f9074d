import itertools

import pytest
import trio

from subagents import ReWOO, ToolError, tool
from supervisor import run
from tests.support import Recording, plan, play, step


def attempt(*tries, **marks):
    """Each try raises, sleeps so many seconds, or awaits a function. Gives the gaps between."""
    began, script = [], iter(tries)

    async def fetch() -> str:
        began.append(trio.current_time())
        what = next(script, 0)
        if isinstance(what, Exception):
            raise what
        await (what() if callable(what) else trio.sleep(what))
        return "found"

    model = Recording([plan(step("E1", "fetch")), "Done."])
    agent = ReWOO("a", tools=[tool(**marks)(fetch)], model=model, on_failure="fail")
    result = play(run, agent, "Go.")
    return result, [round(later - earlier, 3) for earlier, later in itertools.pairwise(began)]


def test_a_passing_fault_is_retried_with_backoff_unseen_by_the_model():
    result, gaps = attempt(*[OSError("down")] * 3)
    assert (result.status, gaps) == ("done", [0.1, 0.2, 0.4])
    assert (result.usage.model_calls, result.usage.tool_calls) == (2, 1)


@pytest.mark.parametrize("retries", [0, 1, 9])
def test_retries_run_out_with_the_last_error(retries):
    result, gaps = attempt(*[OSError(f"try {n}") for n in range(20)], retries=retries)
    assert result.error.message == f"E1 fetch failed: OSError: try {retries}"
    assert len(gaps) == retries and all(gap <= 5 for gap in gaps)


def test_a_permanent_error_is_not_retried():
    result, gaps = attempt(ToolError("No such order."))
    assert (result.error.message, gaps) == ("E1 fetch failed: No such order.", [])


def test_each_try_has_its_own_time_out():
    result, gaps = attempt(60, 1.5, timeout=2)
    assert (result.status, gaps) == ("done", [2.1])
    assert "timed out after 2 seconds" in attempt(*[60] * 4, timeout=2)[0].error.message


@pytest.mark.parametrize(("error", "retries"), [(ToolError("Gone."), 0), (OSError("Gone."), 3)])
def test_an_error_inside_a_nursery_counts_as_itself(error, retries):
    async def fan_out():
        async with trio.open_nursery():
            raise error

    result, gaps = attempt(*[fan_out] * 4)
    assert "Gone." in result.error.message and len(gaps) == retries


@pytest.mark.parametrize(
    ("idempotent", "status", "retries"), [(False, "waiting_for_human", 0), (True, "done", 1)]
)
def test_an_effect_is_retried_only_if_idempotent(idempotent, status, retries):
    result, gaps = attempt(OSError("down"), effect=True, idempotent=idempotent)
    assert (result.status, len(gaps)) == (status, retries)
