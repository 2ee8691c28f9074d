from tests.support import shared_rows

TASKS = shared_rows("data/retail/tasks.jsonl")


def test_written_out_plans_do_at_least_30_retail_tasks_in_a_short_format():
    from benchmarks.retail.__main__ import format_tokens, shortfall
    from benchmarks.retail.plans import PLANS
    from benchmarks.retail.store import Store

    assert sum(shortfall(task) is None for task in TASKS if task["id"] in PLANS) >= 30
    assert sum(format_tokens(Store().tools())) <= 1500
