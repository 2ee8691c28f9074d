"""Finding out why an agent misbehaved, in a real browser, on each store."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.model_server import ModelServer
from tests.support import ROOT
from tests.telemetry.dashboard.acts import eventually, follow, outcome, press
from tests.telemetry.dashboard.agents import MARKUP

FILE = Path(__file__).with_name("debugged.py")


@pytest.fixture(params=["sqlite", "postgresql"])
def desk(request, desk, tmp_path):
    if request.param == "sqlite":
        yield desk
        return
    (tmp_path / "pg").mkdir()
    made = type(desk)(tmp_path / "pg", request.getfixturevalue("database"))
    yield made
    made.close()


def is_shared(desk):
    return isinstance(desk.store, str)


def run(desk, agent, task="Check 7.", *flags, name=None):
    return desk.cli("run", f"{FILE}:{agent}", task, "--run-id", name or agent, "--quiet", *flags)


def paste(desk, place):
    """Run the command that the page shows, in a shell and another folder, as a person would."""
    text = place.locator(".command").inner_text()
    folders = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {
        "PATH": folders,
        "PYTHONPATH": str(ROOT),
        "SUPERVISOR_STORE": str(desk.store),
    }
    return subprocess.run(
        text, shell=True, cwd=desk.folder.parent, env=env, capture_output=True, text=True
    )


def row(page, text):
    return page.get_by_role("treeitem").filter(has_text=text)


def listed(page):
    return page.locator(".runs tbody tr")


def details(page):
    return page.get_by_label("Details")


def test_a_model_call_shows_what_it_was_sent_or_how_to_store_that(desk, page):
    run(desk, "helpful", "Refund 7.", "--prompts")
    run(desk, "helpful", name="bare")
    page.goto(desk.link("helpful"))
    row(page, "calls stock").click()
    messages = details(page).locator(".message")
    expect(messages.locator("b")).to_have_text(["system", "user", "assistant", "tool", "tools"])
    expect(details(page).locator(".message[data-new] pre")).to_have_text(
        ['→ refund(order="7")', "Refunded."]
    )
    messages.first.click()
    expect(messages.first.locator("pre")).to_contain_text(MARKUP)
    expect(messages.last).to_contain_text("Look in the warehouse.")
    expect(page.locator("#planted")).to_have_count(0)
    page.goto(desk.link("bare"))
    row(page, "calls stock").click()
    expect(details(page)).to_contain_text("run with --prompts")
    desk.cli("show", "helpful", "--html", "page.html")
    assert (desk.folder / "page.html").read_text().count("Be brief.") == 1
    page.goto((desk.folder / "page.html").as_uri())
    row(page, "calls stock").click()
    expect(messages).to_have_count(5)


def test_a_fork_pays_nothing_again_and_reads_beside_its_origin(desk, page):
    run(desk, "helpful")
    (desk.folder / "stocked").touch()
    if is_shared(desk):
        desk.spawn("worker", f"{FILE}:helpful")
    page.goto(desk.link("helpful"))
    row(page, "calls refund").click()
    page.get_by_text("Fork from here").click()
    page.get_by_label("Another model").fill("nope")
    press(page, "Fork")
    expect(page.get_by_role("alert")).to_contain_text("is not a model")
    page.get_by_label("Another model").fill("")
    press(page, "Fork")
    expect(outcome(page)).to_contain_text("In stock.")
    expect(row(page, "already done in run helpful")).to_have_count(1)
    assert (desk.folder / "ledger").read_text() == "7\n"
    follow(page.get_by_role("link", name="side by side"))
    page.get_by_label("Differences only").check()
    expect(page.locator(".pair", has_text="calls stock")).to_have_count(0)
    page.locator(".pair", has=page.locator("b", has_text="stock")).click()
    expect(page.locator(".compare .side").first).to_contain_text("lost order 7")
    expect(page.locator(".compare .side").last).to_contain_text("In stock.")


def test_a_fork_may_have_another_model(desk, page, monkeypatch):
    run(desk, "circling")
    with ModelServer("From the other model.") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        desk.spawn("worker", f"{FILE}:circling") if is_shared(desk) else desk.restart()
        page.goto(desk.link("circling"))
        row(page, "calls echo").nth(1).click()
        page.get_by_text("Fork from here").click()
        page.get_by_label("Another model").fill("openai:other")
        press(page, "Fork")
        expect(outcome(page)).to_contain_text("From the other model.")
        expect(page.locator("[data-kept] b")).to_have_text(["thought", "echo"])


def test_totals_are_those_of_the_journal_for_every_status(desk, page):
    for agent in ("reading", "checker", "killed", "dying"):
        run(desk, agent)
    desk.run("paying")
    desk.spawn("run", f"{FILE}:slow", "Go.", "--run-id", "slow", "--quiet")
    eventually(lambda: "model_error" in desk.cli("show", "slow", "--events").stdout)
    desk.cli("fork", "reading", "--at", "reading/solve", "--agent", f"{FILE}:reading")
    runs = json.loads(desk.cli("runs", "--json").stdout)
    assert {r["status"] for r in runs} == {
        "done",
        "failed",
        "interrupted",
        "running",
        "waiting_for_human",
    }
    lines = "".join(desk.cli("show", r["run_id"], "--events").stdout for r in runs).splitlines()
    calls = [event["data"] for event in map(json.loads, lines) if event["kind"] == "model"]
    tokens = sum(sum(each.get("usage", {}).values()) for each in calls)
    assert (tokens, sum(each["cost"] for each in calls)) == (990, 2.25)
    page.goto(desk.address)
    expect(page.locator(".tiles dd")).to_contain_text(["7", "3", "990", "$2.25"])
    expect(page.get_by_label("By agent").locator("tr", has_text="reading")).to_contain_text("440")
    killed = listed(page).filter(has_text="killed · killed")
    expect(killed).to_contain_text("In doubt")
    expect(killed).to_contain_text("≥")
    follow(killed)
    expect(outcome(page)).to_contain_text("Interrupted inside wire")
    page.goto(desk.link("dying"))
    expect(outcome(page)).to_contain_text("model call: no reply had come")


def test_model_calls_in_flight_retried_and_failed_are_shown_and_the_command_goes_on(desk, page):
    desk.spawn("run", f"{FILE}:slow", "Go.", "--run-id", "slow", "--quiet")
    page.goto(desk.link("slow"))
    expect(row(page, "retried")).to_contain_text("It is busy.")
    expect(row(page, "model call")).to_have_attribute("data-state", "running")
    (desk.folder / "model.open").touch()
    expect(row(page, "model error")).to_contain_text("The key is wrong.")
    expect(row(page, "model call")).to_have_count(0)
    expect(page.locator(".facts")).to_contain_text("+2 failed")
    expect(outcome(page)).to_contain_text("Check the model's name, key and server.")
    (desk.folder / "key").touch()
    assert paste(desk, outcome(page)).stdout == "Done.\n"


def test_each_ending_says_what_to_do_with_a_command_that_works(desk, page):
    run(desk, "circling")
    run(desk, "checker")
    run(desk, "lead")
    run(desk, "reading", "Go.", "--max-model-calls", "2")
    (desk.folder / "stocked").touch()
    page.goto(desk.link("circling"))
    expect(outcome(page)).to_contain_text("See what the repeated call gave.")
    for name, advice, answer in (
        ("checker", "Mend what the step needs", "It is there."),
        ("lead", "Do not rely on the answer", "All is well."),
        ("reading", "Give it a larger budget.", "Read."),
    ):
        page.goto(desk.link(name))
        expect(outcome(page)).to_contain_text(advice)
        done = paste(desk, outcome(page))
        assert (done.stdout, "Missing" in done.stderr) == (f"{answer}\n", False)


def test_runs_are_found_by_gaps_subagent_reason_and_cause(desk, page):
    for order in "178":
        run(desk, "checker", f"Check {order}.", name=f"c{order}")
    run(desk, "lead")
    run(desk, "circling")
    page.goto(desk.address)
    causes = page.get_by_label("By cause").get_by_role("link")
    expect(causes.locator(".figure")).to_have_text(["2", "1", "1"])
    expect(causes.first).to_contain_text(
        "Such as: E1 stock failed: The warehouse has lost order 8."
    )
    follow(causes.first)
    expect(listed(page)).to_contain_text(["c8", "c7"])
    expect(listed(page)).to_have_count(2)
    page.get_by_label("Status").select_option("incomplete")
    expect(listed(page)).to_contain_text(["lead"])
    expect(listed(page)).to_have_count(1)
    page.get_by_label("Status").select_option("")
    page.get_by_label("Search runs").fill("LOST order 7")
    expect(listed(page)).to_contain_text(["lead", "c7"])
    page.get_by_label("Subagent").select_option("checker")
    page.get_by_label("Search runs").fill("")
    expect(listed(page)).to_have_count(4)


def test_a_conversation_reads_as_its_turns(desk, page):
    for number, task in enumerate(["Hello.", MARKUP]):
        run(desk, "chatty", task, "--conversation", "c/1 ?", name=f"t{number}")
    run(desk, "helpful", "Refund it.", "--conversation", "c/1 ?")
    page.goto(desk.address)
    follow(page.get_by_role("link", name="Conversations"))
    expect(listed(page)).to_contain_text("3 turns")
    follow(listed(page))
    expect(page.locator(".asked")).to_have_text(["Hello.", MARKUP, "Refund it."])
    expect(page.locator(".answered").first).to_contain_text("You said: Hello.")
    expect(page.get_by_label("Effects")).to_have_text('refund(order="7") done')
    expect(page.locator("main")).to_contain_text("550 tokens · $1.25")
    expect(page.locator("#planted")).to_have_count(0)


def test_a_batch_shows_progress_cost_and_failed_rows_and_its_advice_goes_on_with_it(desk, page):
    rows = ['{"n": "1"}', '{"n": "7"}', "{broken", '{"n": "1", "again": true}', '{"n": "8"}']
    (desk.folder / "rows.jsonl").write_text("\n".join(rows))
    flags = "--inputs", "rows.jsonl", "--out", "out.jsonl", "--concurrency", "1"
    desk.cli("batch", f"{FILE}:checker", "Check {{n}}.", *flags, "--max-model-calls", "5")
    page.goto(desk.address)
    follow(page.get_by_role("link", name="Batches"))
    batch = page.get_by_label("Batch", exact=True)
    for text in ("4 of 5 rows ended", "1 not started", "$1.25", "1 row could not be read"):
        expect(batch).to_contain_text(text)
    follow(batch.get_by_role("link", name="Failed 2"))
    expect(listed(page)).to_contain_text(["again=true", "lost order 7"])
    follow(listed(page).first)
    expect(outcome(page)).to_contain_text("It is a row of a batch.")
    expect(outcome(page)).not_to_contain_text("Resume it")
    assert "2 done, 3 failed" in paste(desk, outcome(page)).stdout
    follow(page.get_by_role("link", name="Its batch"))
    expect(batch).to_contain_text("5 of 5 rows ended")


@pytest.mark.parametrize("answer", ["--", "é" * 70_000], ids=["dashes", "140 KB"])
def test_a_card_names_its_run_and_carrier_keeps_a_draft_and_takes_any_answer(desk, page, answer):
    desk.run("asking", "Ask them.")
    if is_shared(desk):
        desk.spawn("worker", f"{FILE.with_name('agents.py')}:asking")
    page.goto(f"{desk.address}#/inbox")
    card = page.locator(".request")
    for text in ("Ask them. asking · asking", "Asked just now", "environment"):
        expect(card).to_contain_text(text)
    expect(card).to_contain_text("A worker that serves" if is_shared(desk) else "agents.py:asking")
    press(card, "Answer")
    card.get_by_label("Your answer").fill("x" * 1_100_000)
    press(card, "Send answer")
    expect(card.get_by_role("alert")).to_contain_text("up to 1 MB")
    card.get_by_label("Your answer").fill(answer)
    follow(card.get_by_role("link", name="Ask them."))
    expect(outcome(page)).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    expect(card.get_by_label("Your answer")).to_have_value(answer)
    press(card, "Send answer")
    eventually(lambda: json.loads(desk.cli("show", "asking", "--json").stdout)["status"] == "done")
    events = map(json.loads, desk.cli("show", "asking", "--events").stdout.splitlines())
    assert [e["data"]["value"] for e in events if e["kind"] == "decision"] == [answer]


def test_workers_have_a_page_of_their_own(desk, page):
    page.goto(desk.address)
    follow(page.get_by_role("link", name="Workers"))
    expect(page.locator("main")).to_contain_text("supervisor worker")
    if is_shared(desk):
        desk.spawn("worker", f"{FILE}:lead")
        expect(page.get_by_label("Running")).to_contain_text("lead, checker")
