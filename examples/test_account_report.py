from examples.account_report import reporter
from supervisor import run_sync


def report(account):
    return run_sync(reporter, "Report on this account.", inputs={"account": account})


def test_one_model_call_draws_on_all_three_sources():
    result = report("0017")
    assert all(fact in result.output for fact in ("$2,050.50", "Chiller 2", "31 March"))
    assert (result.usage.model_calls, result.missing) == (1, [])


def test_a_source_with_nothing_is_named_and_the_others_are_used():
    result = report("0023")
    assert "$90.00" in result.output
    assert "no notes" in result.missing[0]
