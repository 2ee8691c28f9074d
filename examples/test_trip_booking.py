import pytest

from examples.trip_booking import build
from supervisor.testing import ArbitraryModel, check_recovery, simulate

LISBON = "The cheapest trip to Lisbon."
CODES = {"flight_code": ["FR72", "SK30"], "hotel_code": ["H4", "H2"]}
PAID = {"paid": {"amount": 265}}


def lines(ledger, did):
    return [entry["what"] for entry in ledger if entry["did"] == did]


def test_a_paid_trip_is_kept():
    ledger = []
    result = simulate(build(ledger.append), LISBON, signals=PAID)
    assert result.output == "Booked FR72 and H4 for 265."
    assert (lines(ledger, "hold"), lines(ledger, "release")) == (["H4", "FR72"], [])


def test_an_unpaid_trip_is_chased_and_then_released():
    ledger = []
    assert simulate(build(ledger.append), LISBON).error.kind == "step_failed"
    assert lines(ledger, "mail")[-1] == "Please pay 265 within two days."
    assert lines(ledger, "release") == ["FR72", "H4"]


def test_the_hotel_is_released_if_the_flight_is_sold_out():
    ledger = []
    result = simulate(build(ledger.append), "A trip to Oslo.")
    assert result.error.message == 'hold failed: SK30 is sold out. Undone: hold(code="H2").'
    assert [entry["did"] for entry in ledger] == ["hold", "release"]


@pytest.mark.parametrize("paid", [{"amount": 1}, "265", None])
def test_another_payment_books_nothing(paid):
    ledger = []
    result = simulate(build(ledger.append), LISBON, signals={"paid": paid})
    assert (result.status, lines(ledger, "release")) == ("failed", ["FR72", "H4"])


@pytest.mark.parametrize(
    "options",
    [
        {"signals": PAID},
        {},
        {"signals": PAID, "model": ArbitraryModel(CODES)},
    ],
    ids=["paid", "unpaid", "any model"],
)
def test_it_leaves_no_hold_behind_unless_it_says_so(options):
    def trip():
        ledger = []

        def invariant(result):
            held = set(lines(ledger, "hold")) - set(lines(ledger, "release"))
            if result.status == "done":
                assert len(held) == 2
            elif not result.conflicts:
                assert not held

        return lambda: build(ledger.append), invariant

    covered = check_recovery(trip, LISBON, exhaustive=True, examples=100, **options)
    assert covered.calls["undo_hold"]
