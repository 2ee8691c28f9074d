"""The dashboard as a person uses it, in Chromium."""

import re

from playwright.sync_api import expect

from benchmarks.dashboard import long_agent
from supervisor import run_sync
from tests.support import ROOT
from tests.telemetry.dashboard.acts import PATIENCE, eventually, follow, outcome, press, step_is
from tests.telemetry.dashboard.agents import MARKUP


def test_a_live_run_appears_in_a_new_store_and_is_seen_to_replan(desk, page):
    page.goto(desk.address)
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
    assert not desk.store.parent.exists()
    desk.start("gated", "Find order 17.")
    follow(page.get_by_role("link", name="Find order 17."))
    step_is(page, "E1", "running")
    step_is(page, "E2", "pending")
    (desk.folder / "recent.open").touch()
    step_is(page, "E1", "failed")
    step_is(page, "E3", "running")
    expect(page.locator(".replan")).to_contain_text("tool failed")
    expect(page.locator("[data-change=dropped]")).to_contain_text("recent")
    expect(page.locator("[data-change=added]")).to_contain_text("archive")
    (desk.folder / "archive.open").touch()
    expect(outcome(page)).to_contain_text("Done, after 1 replan")
    step_is(page, "E4", "done")


def test_a_refund_is_approved_from_the_inbox_and_paid_once_in_its_own_folder(desk, page):
    desk.refund()
    page.goto(desk.address)
    follow(page.get_by_role("link", name="Inbox 1"))
    for shown in ("refund", "89", "the whole total is owed", "search_archive"):
        expect(page.locator(".request")).to_contain_text(shown)
    assert desk.refunds() == []
    page.get_by_role("button", name="Approve").dblclick()
    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()
    page.goto(desk.link("desk"))
    expect(outcome(page)).to_contain_text("Paid a refund of $89.00")
    assert desk.refunds() == [89]


def test_a_bad_edit_is_refused_and_a_good_one_is_paid(desk, page):
    desk.refund()
    page.goto(desk.link("desk"))
    press(page, "Edit")
    for edit, refusal in (
        ("{", "not JSON"),
        ('{"number": "17", "amount": "lots"}', "still waits"),
    ):
        page.get_by_label("Arguments, as JSON").fill(edit)
        press(page, "Approve as edited")
        expect(page.locator(".decision [role=alert]")).to_contain_text(refusal)
        expect(page.get_by_label("Arguments, as JSON")).to_have_value(edit)
    page.get_by_label("Arguments, as JSON").fill('{"number": "17", "amount": 40}')
    press(page, "Approve as edited")
    expect(outcome(page)).to_contain_text("Paid a refund of $40.00")
    assert desk.refunds() == [40]


def test_arguments_are_shown_exactly_and_a_rejection_reaches_the_model(desk, page):
    desk.run("paying")
    page.goto(desk.link("paying"))
    expect(page.locator(".request dd")).to_have_text(["9007199254740993", '"ada\\u202egro"'])
    press(page, "Reject")
    page.keyboard.type("--wrong account")
    press(page, "Send rejection")
    expect(outcome(page).locator(".said")).to_contain_text("Reason: --wrong account")
    expect(outcome(page)).to_contain_text("the answer is incomplete")


def test_a_question_and_a_plan_are_decided_side_by_side(desk, page):
    desk.run("asking")
    page.goto(f"{desk.address}#/inbox")
    press(page, "Answer")
    page.keyboard.type("-the blue")
    desk.run("careful")
    expect(page.locator(".request").last).to_contain_text('echo(value="first")')
    page.keyboard.type(" one")  # the arrival took neither the text nor the focus
    press(page, "Send answer")
    expect(page.locator(".request")).to_have_count(1)
    press(page, "Approve")
    expect(page.locator(".request")).to_have_count(0)
    for run, answer in (("asking", "-the blue one"), ("careful", "Echoed.")):
        page.goto(desk.link(run))
        expect(outcome(page)).to_contain_text(answer)


def test_a_crash_is_shown_where_it_happened_and_its_doubt_is_resolved(desk, page):
    desk.run("wiring")
    page.goto(desk.link("wiring"))
    expect(outcome(page)).to_contain_text(re.compile("Interrupted.*wire.*supervisor resume wiring"))
    desk.cli("resume", "wiring")
    press(page, "It happened")
    page.keyboard.type("Receipt 12")
    press(page, "Record as done")
    expect(outcome(page)).to_contain_text(re.compile("Done.*Receipt 12"))


def test_markup_stays_inert_live_and_in_a_saved_page(desk, page):
    desk.run("marked", MARKUP)
    saved = desk.folder / "run.html"
    assert desk.cli("show", "marked", "--html", saved).returncode == 0
    for address in (desk.link("marked"), saved.as_uri()):
        page.goto(address)
        page.locator(".row[data-kind=call]").click()
        expect(page.locator(".details h3:text-is('Result') + pre")).to_have_text(MARKUP)
        expect(outcome(page)).to_contain_text(MARKUP)
        expect(page.locator("#planted, main img, main script")).to_have_count(0)
        assert page.title() != "taken"


def test_a_saved_page_needs_no_other_file_and_decides_nothing(desk, page):
    desk.refund()
    printed = desk.cli("show", "desk", "--html").stdout
    assert "/api/" not in printed and "refund_desk.py" not in printed
    (saved := desk.folder / "run.html").write_text(printed)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(saved.as_uri())
    step_is(page, "E4", "waiting")
    expect(page.locator(".request")).to_have_css("border-radius", "10px")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    assert asked == [saved.as_uri()]


def test_a_failure_leads_with_its_cause_and_a_link_returns_to_it(desk, page):
    desk.run("failing")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(desk.link("failing"))
    outcome(page).get_by_role("button", name="E1 broken: The warehouse is offline.").click()
    press(page, "Copy link")
    link = eventually(lambda: page.evaluate("navigator.clipboard.readText()"))
    assert desk.token not in link
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator(".details pre.bad")).to_have_text("The warehouse is offline.")
    with page.context.browser.new_context() as other:
        (stranger := other.new_page()).goto(link, timeout=1000 * PATIENCE)
        expect(stranger.get_by_role("heading", name="needs its token")).to_be_visible()


def test_runs_are_found_and_read_by_keyboard_at_a_phones_width(desk, page):
    desk.run("failing", "Check the stock.")
    desk.refund()
    page.set_viewport_size({"width": 360, "height": 740})
    fits = "document.documentElement.scrollWidth <= innerWidth"
    page.goto(desk.address)
    expect(page.get_by_role("region", name="By tool")).to_contain_text("search_archive")
    assert page.evaluate(fits)
    page.get_by_label("Status").select_option("failed")
    expect(page.locator(".task a")).to_have_text(["Check the stock."])
    page.get_by_label("Search runs").fill("ORDER")
    expect(page.get_by_text("No run matches")).to_be_visible()
    page.get_by_label("Status").select_option("")
    page.get_by_role("link", name="Order 17").press("Enter")
    page.get_by_role("tree").press("ArrowDown")
    expect(page.locator(".details")).to_contain_text("Order 17 came broken.")
    assert page.evaluate(fits)
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("treeitem")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator(".details")).to_have_count(0)


def test_a_long_run_draws_only_the_rows_in_sight_and_any_can_be_reached(desk, page):
    run_sync(long_agent(500), "Read.", store=desk.store, run_id="long")
    page.goto(desk.address)
    follow(page.get_by_role("link", name="Read."))
    page.get_by_role("tree").press("End")
    expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()
    assert page.get_by_role("treeitem").count() < 100
    page.get_by_label("Find a span").fill("page=46")
    expect(page.locator(".row[data-kind=call]")).to_have_count(10)


def test_workers_and_queues_are_drawn_when_the_store_has_them(desk, page):
    fleet = {
        "workers": [{"name": "w1", "agents": ["desk", "care"], "busy": 2, "seen": 0}],
        "queues": [{"agent": "desk", "queued": 1234, "running": 2}],
    }
    view = desk.http.get("/api/workers").json()
    assert view["fleet"] is None
    page.route("**/api/workers*", lambda route: route.fulfill(json=view | {"fleet": fleet}))
    page.goto(f"{desk.address}#/workers")
    expect(page.get_by_role("region", name="Running")).to_contain_text("desk, care")
    expect(page.get_by_role("region", name="Queues")).to_contain_text("1,234")
    desk.server.kill()
    page.unroute("**/api/workers*")
    expect(page.get_by_role("alert")).to_contain_text("not answering")


def test_on_postgresql_an_edit_is_checked_and_queued_and_a_worker_pays(postgres_desk, page):
    desk = postgres_desk
    desk.refund()
    page.goto(desk.link("desk"))
    press(page, "Edit")
    for edit, refusal in (
        ('{"number": "17", "amount": 5, "amuont": 5}', "no argument"),
        ('{"number": "17", "amount": "lots"}', "must be number"),
    ):
        page.get_by_label("Arguments, as JSON").fill(edit)
        press(page, "Approve as edited")
        expect(page.locator(".decision [role=alert]")).to_contain_text(refusal)
    page.get_by_label("Arguments, as JSON").fill('{"number": "17", "amount": 40}')
    with page.expect_response(lambda response: response.request.method == "POST"):
        press(page, "Approve as edited")
    expect(outcome(page)).to_contain_text("Queued for a worker")
    page.goto(f"{desk.address}#/workers")
    expect(page.get_by_role("region", name="Queues")).to_contain_text("deskNo worker serves it.")
    assert desk.refunds() == []
    worker = desk.spawn("worker", ROOT / "examples" / "refund_desk.py")
    expect(page.locator("main")).to_contain_text(f":{worker.pid}")
    page.goto(desk.link("desk"))
    expect(outcome(page)).to_contain_text("Paid a refund of $40.00")
    assert desk.refunds() == [40]


def test_a_chosen_span_is_in_sight_despite_the_details_or_a_filter(desk, page):
    desk.run("failing")
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(desk.link("failing"))
    uncovered = """() => {
      const [row, panel] = ['.row[aria-selected=true]', '.details']
        .map((name) => document.querySelector(name)?.getBoundingClientRect());
      return row?.top >= 0 && row.bottom <= panel.top;
    }"""
    page.get_by_role("treeitem").last.click()
    eventually(lambda: page.evaluate(uncovered))
    page.keyboard.press("Escape")
    page.get_by_label("Find a span").fill("nothing like it")
    page.locator(".cause").click()
    eventually(lambda: page.evaluate(uncovered))
