"""A workflow's page: what it waits for, sending it a signal, and what was undone."""

from playwright.sync_api import expect

from tests.support import ROOT
from tests.telemetry.dashboard.acts import outcome, press
from tests.telemetry.dashboard.agents import MARKUP

TRIP = ROOT / "examples" / "trip_booking.py"


def open_trip(desk, page):
    desk.cli("run", TRIP, "A trip to Lisbon.", "--run-id", "r")
    page.goto(desk.link("r"))
    expect(outcome(page)).to_contain_text("Waiting for a signal until 20")


def test_a_signal_is_sent_from_the_page_and_a_mistyped_one_keeps_its_text(desk, page):
    open_trip(desk, page)
    page.get_by_label("Its value").fill("{amount: 265}")
    press(page, "Send signal")
    expect(page.get_by_role("alert")).to_contain_text("takes JSON")
    expect(page.get_by_label("Its value")).to_have_value("{amount: 265}")
    page.get_by_label("Its value").fill('{"amount": 265}')
    page.get_by_role("button", name="Send signal").dblclick()
    expect(outcome(page)).to_contain_text("Booked FR72 and H4")
    assert desk.cli("show", "r", "--events").stdout.count('"sent_at"') == 1
    expect(page.locator(".signal")).to_have_count(0)


def test_what_was_undone_is_listed_and_marked_and_a_signal_stays_text(desk, page):
    open_trip(desk, page)
    page.get_by_label("Its value").fill(f'"{MARKUP.replace(chr(34), chr(39))}"')
    press(page, "Send signal")
    expect(outcome(page).locator(".undone li")).to_have_text(
        ['hold(code="H4")', 'hold(code="FR72")']
    )
    expect(page.locator('.row[data-state="undone"]')).to_have_count(2)
    expect(page.locator("#planted")).to_have_count(0)


def test_on_postgresql_a_signal_is_left_to_a_worker(postgres_desk, page):
    open_trip(postgres_desk, page)
    page.get_by_label("Its value").fill('{"amount": 265}')
    press(page, "Send signal")
    expect(outcome(page)).to_contain_text("Queued for a worker")
    postgres_desk.spawn("worker", str(TRIP), "--quiet")
    expect(outcome(page)).to_contain_text("Booked FR72 and H4")
