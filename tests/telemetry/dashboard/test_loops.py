"""How a plan that loops and chooses is shown, in the terminal and in the page."""

from playwright.sync_api import expect

from tests.telemetry.dashboard.conftest import AGENTS


def test_a_loop_shows_its_pick_its_items_and_where_their_arguments_came_from(desk, page):
    asked = desk.cli("run", f"{AGENTS}:looper", "Go.", "--run-id", "looper").stdout
    assert "code came from the result of parcels at looper/plan1/E1." in asked
    assert "depot came from nowhere." in asked
    shown = desk.cli("show", "looper").stdout
    assert "E2 pick all of #E1 where #it.kg > 30 → 2 of 3" in shown
    assert (
        shown.index("for each of #E2")
        < shown.index("2 reroute")
        < shown.index('3 reroute code="P3')
    )

    page.goto(desk.link("looper"))
    expect(page.locator(".step")).to_contain_text(["parcels", "pick", "reroute"])
    expect(page.locator(".step").last).to_have_attribute("data-state", "waiting")
    expect(page.locator(".source.bad")).to_have_text(["from nowhere"] * 2)
