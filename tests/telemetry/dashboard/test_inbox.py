"""The inbox cannot be misfired."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
from playwright.sync_api import expect

from supervisor import open_runtime
from tests.supervisor.world import actor, crash, payer, run_to_crash
from tests.support import call, step
from tests.telemetry.dashboard import agents
from tests.telemetry.dashboard.acts import eventually, hold, outcome, press
from tests.telemetry.dashboard.conftest import Desk


def in_python(main, *args):
    """Playwright's loop counts as running in this thread, so trio gets another."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(trio.run, main, *args).result()


def start(desk, agent, *run_ids):
    async def main():
        async with open_runtime(store=desk.store) as runtime:
            for run_id in run_ids:
                await runtime.run(agent, f"Task {run_id}.", run_id=run_id)

    in_python(main)


def open_inbox(desk, page):
    page.goto(f"{desk.address}#/inbox")
    return page.locator(".request")


def test_a_second_click_does_not_approve_the_request_that_slid_under_it(desk, page):
    start(desk, agents.paying, "first", "second")
    page.clock.install()  # Playwright requires this before the page sets any timer.
    cards, sent = open_inbox(desk, page), []
    page.on("request", lambda request: "/api/decide" in request.url and sent.append(request))
    expect(cards).to_have_count(2)
    # The page's timers stand still, so that "a moment later" holds on a machine of any speed.
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 5"))
    press(cards.first, "Approve")
    # The page may need another poll to see the decision, so its time moves in small steps.
    eventually(lambda: page.clock.run_for(100) or cards.count() == 1)
    box = cards.get_by_role("button", name="Approve").bounding_box()
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    page.clock.resume()
    press(cards, "Reject")
    expect(page.get_by_label("Reason")).to_be_visible()
    assert len(sent) == 1


def test_a_killed_payment_can_be_resumed_and_a_held_key_does_not_confirm_its_doubt(desk, page):
    desk.run("wiring")
    cards = open_inbox(desk, page)
    expect(cards).to_contain_text("The process stopped during wire")
    press(cards, "Resume")
    choice = cards.get_by_role("button", name="It did not happen")
    expect(choice).to_be_enabled()
    choice.focus()
    for _ in range(5):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    page.keyboard.press("Enter")
    expect(cards.get_by_role("button", name="Record as not done")).to_be_enabled()
    assert [r["kind"] for r in desk.http.get("/api/inbox").json()["requests"]] == ["in_doubt"]
    press(cards, "Record as not done")
    expect(cards).to_have_count(0)
    page.goto(desk.link("wiring"))
    expect(outcome(page)).to_contain_text("Sent at the second attempt.")


@pytest.mark.parametrize("which", ["desk", "postgres_desk"])
def test_a_killed_payment_of_a_python_program_can_be_settled_too(request, which, page):
    desk = request.getfixturevalue(which)
    in_python(run_to_crash, actor([payer([], crash)], call("pay", to="ada")), desk.store)
    cards = open_inbox(desk, page)
    press(cards, "Resume")
    press(cards, "It happened")
    press(cards, "Record as done")
    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()


def test_of_two_dashboards_that_edit_one_request_the_loser_is_told_what_won(desk, page, tmp_path):
    desk.run("crediting")
    (tmp_path / "other").mkdir()
    with contextlib.closing(Desk(tmp_path / "other", desk.store)) as other:
        cards = open_inbox(desk, page)
        press(cards, "Edit")
        page.get_by_label("Arguments, as JSON").fill('{"order": "17", "amount": 5}')
        held = hold(page, "**/api/decide")
        press(cards, "Approve as edited")
        # This dashboard's command is held up in its file, until the other's has won.
        (desk.folder / "hold").touch()
        held().continue_()
        eventually(lambda: (desk.folder / "held").exists(), lambda _: page.wait_for_timeout(50))
        other.decide("crediting", "edit", '{"amount": 7}')
        (desk.folder / "held").unlink()
    expect(cards.get_by_role("alert")).to_contain_text('edited to {"order": "17", "amount": 7}')
    expect(cards.get_by_role("status")).to_contain_text('"amount": 7')
    expect(page.locator("#toast")).to_be_empty()


def test_a_mistyped_plan_gets_its_error_and_stays_open_on_postgresql(postgres_desk, page):
    start(postgres_desk, agents.careful, "r")
    cards = open_inbox(postgres_desk, page)
    press(cards, "Edit")
    page.get_by_label("The plan").fill(json.dumps({"steps": [step("E1", "ecko", {"value": 1})]}))
    press(cards, "Approve as edited")
    expect(cards.get_by_role("alert")).to_contain_text("no tool named 'ecko'")
    assert len(postgres_desk.http.get("/api/inbox").json()["requests"]) == 1


def test_a_card_shows_the_defaults_that_the_call_will_run_with(desk, page):
    desk.run("crediting")
    cards = open_inbox(desk, page)
    expect(cards.locator("dd")).to_have_text(['"17"', "25"])
    expect(cards).to_contain_text("from its default")


def test_of_many_requests_the_oldest_come_first_and_all_can_be_reached(desk, page):
    start(desk, agents.crediting, *map(str, range(105)))
    cards = open_inbox(desk, page)
    expect(cards).to_have_count(100)
    expect(cards.first).to_contain_text("Task 0.")
    press(page, "Show more")
    expect(cards.last).to_contain_text("Task 104.")
