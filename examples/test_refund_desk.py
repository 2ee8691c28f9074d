from examples.refund_desk import build
from supervisor.testing import Crash, Person, check_recovery, simulate

TASK = "Order 17 came broken."


def desk():
    ledger = []

    def invariant(result):
        kinds = [payment["kind"] for payment in ledger]
        assert len(kinds) == len(set(kinds)), "paid twice"
        if "Paid a refund" in (result.output or ""):
            assert "refund" in kinds, "claimed a refund that was not paid"

    return build(ledger), invariant


def test_it_never_pays_twice():
    check_recovery(desk, TASK, exhaustive=True)


def test_a_crash_inside_the_refund_ends_with_each_payment_made_once():
    ledger = []
    result = simulate(build(ledger), TASK, faults=[Crash("before", "tool desk/1/billing/plan2/E4")])
    assert result.status == "done"
    assert sorted(payment["amount"] for payment in ledger) == [10, 89]


def test_a_rejected_refund_is_not_paid_and_the_result_says_so():
    ledger = []
    result = simulate(build(ledger), TASK, faults=[Person("reject", "refund")])
    assert [payment["kind"] for payment in ledger] == ["voucher"]
    assert "rejected" in result.missing[0]
