from collections import Counter

from tests.support import shared_rows

TASKS = shared_rows("data/retail/tasks.jsonl")


def test_written_out_plans_do_at_least_30_retail_tasks_in_a_short_format():
    from benchmarks.retail.__main__ import format_tokens, shortfall
    from benchmarks.retail.plans import PLANS
    from benchmarks.retail.store import Store

    assert sum(shortfall(task) is None for task in TASKS if task["id"] in PLANS) >= 30
    assert sum(format_tokens(Store().tools())) <= 1500


def test_in_a_chat_a_supervisor_sends_half_the_tokens_of_a_flat_agent_and_repeats_no_look_up():
    from benchmarks.retail.conversations import measure, playable

    flat, team = (sum(chats, Counter()) for chats in measure(list(playable())))
    assert flat["right"] == team["right"] == len(list(playable())) >= 20
    assert (team["repeated"], team["tool_calls"]) == (0, flat["tool_calls"])
    assert team["input_tokens"] <= 0.5 * flat["input_tokens"]
    assert team["model_calls"] <= 1.25 * flat["model_calls"]
