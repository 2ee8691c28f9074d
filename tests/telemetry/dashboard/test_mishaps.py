"""The open page when something else happens: a restart, a slow answer, another person, a slip."""

from playwright.sync_api import expect

from tests.telemetry.dashboard.acts import follow, hold, outcome, press


def test_the_token_leaves_the_address_bar_and_a_reload_still_works(desk, page):
    page.goto(f"{desk.address}#/inbox")
    expect(page).to_have_url(f"{desk.origin}/#/inbox")
    page.reload()
    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()


def test_a_browser_that_stores_nothing_still_works(desk, page):
    page.add_init_script(
        "Object.defineProperty(window, 'localStorage', {get() { throw new Error('Denied'); }})"
    )
    page.goto(desk.address)
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    press(page, "Use the dark theme")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.reload()
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()


def test_a_restart_keeps_what_was_typed_and_the_new_address_revives_old_tabs(desk, page):
    desk.run("asking")
    page.goto(old := desk.link("asking"))
    press(page, "Answer")
    page.keyboard.type("The blue one")
    desk.restart()
    expect(page.get_by_role("alert")).to_contain_text("restarted")
    other = page.context.new_page()
    other.goto(desk.address)
    expect(other.get_by_role("heading", name="Runs")).to_be_visible()
    other.goto(old)
    expect(outcome(other)).to_contain_text("Waiting")
    other.close()
    expect(page.get_by_role("alert")).to_be_hidden()
    press(page, "Send answer")
    expect(outcome(page)).to_contain_text("The blue one")


def test_a_store_that_does_not_answer_is_not_passed_off_as_live(desk, page):
    held = hold(page, "**/api/runs*")
    page.goto(desk.address)
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    held()
    page.unroute("**/api/runs*")
    page.get_by_role("link", name="Inbox").click()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_late_details_do_not_draw_a_run_over_the_next_page(desk, page):
    desk.run("failing")
    desk.run("marked")
    page.goto(desk.link("failing"))
    held = hold(page, "**/api/span*")
    page.locator(".cause").click()
    late = held()
    page.evaluate("location.hash = '/run?id=marked'")
    expect(outcome(page)).to_contain_text("Done")
    with page.expect_request_finished(lambda request: "/api/span" in request.url):
        late.continue_()
    with page.expect_response("**/api/run?*"):
        pass
    expect(outcome(page)).to_contain_text("Done")


def test_a_pruned_run_says_so_and_leads_back(desk, page):
    desk.run("failing")
    page.goto(desk.link("failing"))
    expect(outcome(page)).to_be_visible()
    desk.cli("prune", "--older-than", "0")
    expect(page.locator("main")).to_contain_text("pruned")
    follow(page.get_by_role("link", name="All runs"))
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()


def test_whoever_decides_second_is_told_so_until_they_dismiss_it(desk, page):
    desk.run("paying")
    page.goto(desk.link("paying"))
    press(page, "Reject")
    held = hold(page, "**/api/decide")
    press(page, "Send rejection")
    desk.decide("paying", "approve")
    expect(outcome(page)).to_contain_text("Paid")
    held().continue_()
    expect(page.locator(".request")).to_contain_text("already decided (approved)")
    expect(page.get_by_text("No longer open")).to_be_visible()
    press(page, "Dismiss")
    expect(page.locator(".request")).to_have_count(0)


def test_another_persons_decision_never_moves_a_request_under_the_pointer(desk, page):
    desk.run("careful")
    desk.run("paying")
    page.goto(f"{desk.address}#/inbox")
    first, second = page.locator(".request").first, page.locator(".request", has_text="account")
    first.get_by_role("button", name="Approve").hover()
    top = "(card) => card.offsetTop - card.parentElement.offsetTop"
    before = second.evaluate(top)
    desk.decide("careful", "approve")
    expect(page.get_by_role("link", name="Inbox 1")).to_be_visible()
    assert second.evaluate(top) == before
    expect(first.get_by_role("button", name="Approve")).to_have_count(0)
    page.mouse.move(0, 0)
    expect(page.locator(".request")).to_have_count(1)


def test_an_empty_answer_is_not_sent(desk, page):
    desk.run("asking")
    page.goto(desk.link("asking"))
    press(page, "Answer")
    page.keyboard.type(" ")
    press(page, "Send answer")
    expect(page.locator(".decision [role=alert]")).to_contain_text("Type an answer")


def test_an_argument_that_was_deleted_from_an_edit_is_not_sent_behind_ones_back(desk, page):
    desk.run("paying")
    page.goto(desk.link("paying"))
    press(page, "Edit")
    page.get_by_label("Arguments, as JSON").fill('{"account": 9007199254740995}')
    press(page, "Approve as edited")
    expect(page.locator(".decision [role=alert]")).to_contain_text('"name" cannot be left out')
    page.get_by_label("Arguments, as JSON").fill('{"account": 9007199254740995, "name": ""}')
    press(page, "Approve as edited")
    expect(outcome(page)).to_contain_text("Paid 9007199254740995.")
