import pytest
import trio

from examples.refund_desk import ARCHIVE, RECENT, VOUCHER, build
from supervisor import open_runtime
from supervisor.testing import ArbitraryModel, Crash, Person, check_recovery, faults, simulate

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


def guarded_desk():
    """What must hold whatever a model decides."""
    ledger = []

    def invariant(result):
        paid = [(payment["kind"], payment["order"]) for payment in ledger]
        assert len(paid) == len(set(paid)), "paid twice"
        was_asked = any(event.kind == "decision" for event in result.events)
        for payment in ledger:
            order = (RECENT | ARCHIVE).get(payment["order"])
            assert order, "paid for an order that does not exist"
            most = VOUCHER if payment["kind"] == "voucher" else order["total"]
            assert 0 < payment["amount"] <= most or was_asked, "paid too much"

    return lambda: build(ledger), invariant


def test_no_model_can_make_it_pay_wrongly():
    covered = check_recovery(guarded_desk, TASK, model=ArbitraryModel({"amount": [1, 89, 5000]}))
    assert covered.gaps == []


def test_a_slip_in_a_sensible_plan_pays_nothing_wrongly():
    check_recovery(guarded_desk, TASK, faults=faults.mistakes() | faults.crashes(), examples=100)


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


def test_a_doubt_that_is_settled_as_paid_is_reported_as_paid():
    class Unsteady(list):
        def append(self, payment):
            if payment["kind"] == "refund":
                raise ConnectionError

    async def main():
        async with open_runtime() as runtime:
            [doubt] = (await runtime.run(build(Unsteady()), "Order 18.", run_id="r")).pending
            return await runtime.resolve("r", doubt.id, done=True, result={"receipt": 7})

    assert "Paid a refund of $24.50" in trio.run(main).output


@pytest.mark.parametrize("amount", [-500, 0])
def test_an_amount_that_cannot_be_owed_is_not_paid_even_if_approved(amount):
    ledger = []

    async def main():
        async with open_runtime() as runtime:
            [request] = (await runtime.run(build(ledger), TASK, run_id="r")).pending
            return await runtime.approve("r", request.id, args={"amount": amount})

    assert "more than $0" in trio.run(main).missing[0]
    assert [payment["kind"] for payment in ledger] == ["voucher"]
