import itertools

import pytest

from benchmarks.stuck import measure
from subagents import ReAct, ToolError, tool
from supervisor import run
from tests.support import Recording, call, play, shared_rows


def work(keys, respond, effect=False, **options):
    """Call one tool with each key, then answer. Also gives the turns that followed a warning."""

    async def look(key: str) -> object:
        return respond(key)

    script = [call("look", key=str(key)) if key != "think" else "Thought: Hm." for key in keys]
    model = Recording([*script, "Final Answer: Done."])
    tools = [tool(effect=effect)(look)]
    result = play(run, ReAct("a", tools=tools, model=model, max_steps=99, **options), "Go.")
    return result, [n for n in range(len(model.requests)) if "seem stuck" in model.told(n)]


def fail(key):
    raise ToolError(f"No {key}.")


@pytest.mark.parametrize("cycle", ["A", "AB", "ABC"])
@pytest.mark.parametrize("respond", [str.lower, len, fail, lambda _: None])
def test_a_cycle_is_warned_and_then_stopped_within_eight_calls(cycle, respond):
    result, warned = work(cycle * 20, respond)
    assert (result.error.kind, result.output) == ("stuck", None)
    assert len(warned) >= 2 and result.usage.model_calls <= 8


def test_repeating_an_effect_that_was_already_done_is_stuck():
    result, _ = work("A" * 20, str.lower, effect=True)
    assert (result.error.kind, result.usage.tool_calls) == ("stuck", 1)


def test_a_failure_with_a_changing_message_is_still_stuck():
    ids = itertools.count()
    assert work("A" * 20, lambda _: fail(f"request {next(ids)}"))[0].error.kind == "stuck"


@pytest.mark.parametrize("respond", [fail, lambda _: "The same long passage. " * 20])
def test_rewording_that_goes_nowhere_is_stopped(respond):
    result, warned = work(range(20), respond)
    assert result.error.kind == "stuck" and len(warned) >= 2


def test_thinking_without_end_is_stopped():
    result, _ = work(["think"] * 20, str, protocol="text", thoughts="sparse")
    assert result.error.kind == "stuck"


def test_a_model_that_heeds_the_warning_goes_on():
    result, warned = work("AAABCDEFGH", str.lower)
    assert (result.status, warned) == ("done", [3])


@pytest.mark.parametrize(
    "respond",
    [
        lambda key: f"Page {key}. " + "text " * 99,
        lambda key: key,
        lambda key: "shipped",
        lambda key: {"ok": True},
        lambda key: 0,
        lambda key: "Nothing Gold Can Stay",
    ],
    ids=["paging", "echo", "status", "object", "zero", "title"],
)
def test_distinct_calls_that_give_something_are_left_alone(respond):
    result, warned = work(range(40), respond)
    assert (result.status, warned) == ("done", [])


@pytest.mark.parametrize("empty", [None, "", [], "No matches.", "Could not find {}."])
def test_distinct_calls_that_come_back_empty_are_warned_once_and_never_stopped(empty):
    result, warned = work(range(40), lambda key: empty and empty.format(key))
    assert (result.status, warned) == ("done", [3])


@pytest.mark.parametrize("keys", [["poll"] * 40, ["poll", "wait"] * 20], ids=["alone", "waiting"])
def test_a_poll_whose_result_changes_is_left_alone(keys):
    ticks = itertools.count()
    result, warned = work(keys, lambda key: f"{next(ticks)}% done" if key == "poll" else "ok")
    assert (result.status, warned) == ("done", [])


def test_detection_can_be_turned_off():
    result, warned = work("A" * 20, str, detect_stuck=False)
    assert (result.status, warned) == ("done", [])


def test_recorded_runs_that_halted_are_warned_and_correct_ones_never_stopped():
    recordings = shared_rows("data/recorded/trajectories.jsonl")
    _, warned, stopped = play(measure, recordings)
    assert warned["halted"] >= 44 and stopped["correct"] == 0
