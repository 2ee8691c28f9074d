import csv
import gc
import io
import json
import signal

import pytest
import trio

from subagents import ReAct, ReWOO, ToolError, tool
from subagents.models import ModelError, Reply
from supervisor import Budget, SupervisorError, open_runtime
from supervisor._history.state import RunState
from supervisor.batch import Totals, run_batch
from supervisor.cli._progress import progress_text
from supervisor.testing import ScriptedModel
from tests.support import call, cli, play, step

SAVED = {"steps": [step("E1", "send", {"name": "{{name}}"})], "output": "#E1"}
AGENTS = """
import os, signal
from subagents import ReWOO, tool

@tool
async def look(name: str) -> str:
    "Look."
    if name == os.environ.get("DIE_AT"):
        os.kill(os.getpid(), signal.SIGKILL)
    return name

@tool(effect=True, approval=lambda args, context: args["name"] == "boss")
async def send(name: str) -> str:
    "Send."
    with open("sent", "a") as file:
        print(name, file=file)
    return name

steps = [
    {"id": "E1", "tool": "send", "args": {"name": "{{name}}"}},
    {"id": "E2", "tool": "look", "args": {"name": "#E1"}},
]
agent = ReWOO("mail", tools=[look, send], plan={"steps": steps, "output": "#E2"}, on_failure="fail")
"""


def named(*names):
    return [{"name": name} for name in names]


def sender(sent, **rules):
    async def send(name: str) -> str:
        """Send."""
        if name == "bad":
            raise ToolError("No such person.")
        await trio.lowlevel.checkpoint()
        sent.append(name)
        return name

    return ReWOO("mail", tools=[tool(effect=True, **rules)(send)], plan=SAVED, on_failure="fail")


def lines(path):
    text = path.read_bytes().decode("utf-8-sig")
    if path.suffix == ".csv":
        return list(csv.DictReader(io.StringIO(text, newline="")))
    return [json.loads(line) for line in text.splitlines()]


def column(path, name):
    return [line[name] for line in lines(path)]


@pytest.fixture(params=["out.jsonl", "out.csv"])
def out(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture
def jsonl(tmp_path):
    return tmp_path / "out.jsonl"


async def test_each_row_ends_in_order_and_a_bad_one_stops_no_other(jsonl, store):
    rows = [*named("slow", "bad"), 7, {"other": 1}, *named("007", "007")]
    others_ended = trio.Event()

    async def send(name: str) -> str:
        """Send."""
        if name == "bad":
            raise ToolError("No such person.")
        if name == "slow":
            await others_ended.wait()
        return name

    def watch(totals, line):
        if totals.done + totals.failed == len(rows) - 1:
            others_ended.set()

    agent = ReWOO("mail", tools=[send], plan=SAVED, on_failure="fail")
    totals = await run_batch(
        agent, "Go.", rows, jsonl, store=store, inputs={"by": "me"}, on_progress=watch
    )
    assert column(jsonl, "output") == ["slow", None, None, None, "007", "007"]
    assert (totals.done, totals.failed) == (3, 3)
    assert lines(jsonl)[0]["inputs"] == {"by": "me", "name": "slow"}
    assert len({tuple(line) for line in lines(jsonl)}) == 1


async def test_an_output_cut_anywhere_is_made_whole_and_nothing_is_sent_again(out, store):
    sent, rows = [], named('é\n"x",', "b\u2028", "b\u2028")
    await run_batch(sender(sent), "Go.", rows, out, store=store)
    whole = out.read_bytes()
    near_ends = {at + more for at, byte in enumerate(whole) if byte == 10 for more in (-1, 0, 1)}
    for cut in sorted({0, 2, 5, *range(0, len(whole), 97), *near_ends}):
        out.write_bytes(whole[:cut])
        await run_batch(sender(sent), "Go.", rows, out, store=store)
        assert out.read_bytes() == whole, cut
    assert len(sent) == len(lines(out)) == 3


async def test_rows_may_be_added_sorted_and_removed_between_commands(out, store):
    sent = []
    await run_batch(sender(sent), "Go.", named("a", "b", "c"), out, store=store)
    totals = await run_batch(sender(sent), "Go.", named("d", "c", "a"), out, store=store)
    assert (column(out, "output"), sorted(sent)) == (["d", "c", "a"], ["a", "b", "c", "d"])
    assert (totals.kept, totals.removed) == (2, 1)


async def test_ended_rows_do_not_run_again_even_if_the_store_is_lost(out):
    sent = []
    for _ in range(2):
        await run_batch(sender(sent), "Go.", named("a", "bad"), out, store=None)
    assert (sent, column(out, "status")) == (["a"], ["done", "failed"])


@pytest.mark.parametrize(
    "content", [b"notes", b"a,b\n1,2\n", b'{"run_id": "x"}\n', b"\xff\0\n", None]
)
async def test_a_file_that_is_not_this_batchs_is_left_alone(out, store, content):
    if content is None:
        await run_batch(sender([]), "Another task.", named("a"), out, store=store)
    else:
        out.write_bytes(content)
    before, sent = out.read_bytes(), []
    with pytest.raises(SupervisorError, match="left as it is"):
        await run_batch(sender(sent), "Go.", named("a"), out, store=store)
    assert (out.read_bytes(), sent) == (before, [])


async def test_a_second_batch_cannot_write_the_same_file_meanwhile(jsonl):
    async def send(name: str) -> str:
        """Send."""
        with pytest.raises(SupervisorError, match="Another batch"):
            await run_batch(sender([]), "Go.", named("a"), jsonl, store=None)
        return name

    agent = ReWOO("mail", tools=[send], plan=SAVED, on_failure="fail")
    assert (await run_batch(agent, "Go.", named("a"), jsonl, store=None)).done == 1


async def test_an_output_and_a_store_inside_the_folder_are_not_rows(tmp_path, jsonl, store):
    (tmp_path / "a.txt").touch()
    for _ in range(2):
        totals = await run_batch(
            sender([]), "Go.", tmp_path, jsonl, store=store, inputs={"name": "x"}
        )
        assert totals.rows == 1


async def test_csv_cells_cannot_be_formulas_and_inputs_cannot_take_a_results_column(tmp_path):
    out = tmp_path / "out.csv"
    rows = [
        {"name": name, "status": "new", "=h": 1} for name in ("=1+1", " @x", "-2+3", "-5", "007")
    ]
    await run_batch(sender([]), "Go.", rows, out, store=None)
    assert column(out, "output")[0] == "'=1+1"
    assert column(out, "name") == ["'=1+1", "' @x", "'-2+3", "-5", "007"]
    assert [lines(out)[0][name] for name in ("status", "inputs.status", "'=h")] == [
        "done",
        "new",
        "1",
    ]


async def test_a_row_that_waited_is_replaced_once_it_is_decided(out, store):
    sent = []
    agent = sender(sent, approval=lambda args, context: args["name"] == "a")
    for _ in range(2):
        assert (await run_batch(agent, "Go.", named("a", "b"), out, store=store)).waiting == 1
    async with open_runtime(store=store) as runtime:
        waiting = await runtime.get(lines(out)[0]["run_id"])
        await runtime.approve(waiting.run_id, waiting.pending[0].id)
    await run_batch(agent, "Go.", named("a", "b"), out, store=store)
    assert (column(out, "status"), sent) == (["done", "done"], ["b", "a"])


async def test_a_row_that_met_an_outage_is_carried_on(out, store):
    agent = ReAct("a", model=ScriptedModel([ModelError("Down."), "Up."]))
    assert (await run_batch(agent, "Go.", named("a"), out, store=store)).failed == 1
    await run_batch(agent, "Go.", named("a"), out, store=store)
    assert column(out, "output") == ["Up."]


async def test_the_task_takes_a_rows_fields(jsonl):
    agent = ReAct("a", model=ScriptedModel(lambda request: request.messages[-1]["content"]))
    row = {"name": "{{name}}!", "to": {"towns": ["Oslo"]}, "a.b": 7}
    task = 'Greet {{name}} in {{to.towns[0]}} at {{ a.b }} as {{"x": 1}}.'
    await run_batch(agent, task, [row], jsonl, store=None)
    assert 'Greet {{name}}! in Oslo at 7 as {{"x": 1}}.' in lines(jsonl)[0]["output"]


async def test_a_field_that_the_task_names_must_be_there(jsonl):
    sent = []
    with pytest.raises(SupervisorError, match=r"\{\{nmae\}\}.*: name"):
        await run_batch(sender(sent), "Greet {{nmae}}.", [7, *named("a")], jsonl, store=None)
    assert (sent, jsonl.exists()) == ([], False)
    rows = [*named("a"), {"name": "b", "town": "Oslo"}]
    await run_batch(sender(sent), "Go to {{town}}.", rows, jsonl, store=None)
    assert (sent, lines(jsonl)[0]["error"]["kind"]) == (["b"], "invalid_input")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
async def test_an_output_that_a_spreadsheet_saved_is_said_to_be_rebuildable(
    tmp_path, store, encoding
):
    out, sent = tmp_path / "out.csv", []
    await run_batch(sender(sent), "Go.", named("Zoë"), out, store=store)
    out.write_text(out.read_text("utf-8-sig").replace('"', "").replace(",", ";"), encoding)
    with pytest.raises(SupervisorError, match="rebuilds it from the store"):
        await run_batch(sender(sent), "Go.", named("Zoë"), out, store=store)
    out.unlink()
    await run_batch(sender(sent), "Go.", named("Zoë"), out, store=store)
    assert column(out, "output") == sent == ["Zoë"]


def spender(asked, cost=0.25):
    """A scripted model that takes two calls a row, of ten tokens each."""

    async def look() -> str:
        """Look."""
        return "seen"

    async def script(request):
        asked.append(request.run_id)
        await trio.lowlevel.checkpoint()
        calls = [] if request.turn else [call("look") | {"id": "1"}]
        return Reply("Done.", calls, input_tokens=10, cost=cost)

    return ReAct("a", tools=[look], model=ScriptedModel(script))


@pytest.mark.parametrize(("name", "a_call"), [("model_calls", 1), ("tokens", 10), ("cost", 0.25)])
async def test_one_budget_covers_every_row_and_every_command(out, store, name, a_call):
    asked, rows = [], named(*"abcdefghijkl")
    for calls, made in (7, 7), (7, 7), (16, 16), (None, 24):
        budget = calls and {name: calls * a_call}
        totals = await run_batch(spender(asked), "Go.", rows, out, store=store, budget=budget)
        assert (len(asked), totals.done, len(lines(out))) == (made, made // 2, 12)
        assert totals.cost == made * 0.25


async def test_a_budget_of_money_stops_a_batch_whose_price_is_unknown(jsonl):
    asked = []
    await run_batch(
        spender(asked, None), "Go.", named(*"abc"), jsonl, store=None, budget=Budget(cost=9)
    )
    assert len(asked) == 1
    assert "price is unknown" in lines(jsonl)[0]["error"]["message"]


@pytest.mark.parametrize("budget", [None, Budget(tool_calls=1000, tokens=1000)])
def test_as_many_rows_run_at_once_as_were_asked_for(jsonl, budget):
    running, seen = set(), []

    async def send(name: str) -> str:
        """Send."""
        running.add(name)
        seen.append(len(running))
        await trio.sleep(1)
        running.remove(name)
        return name

    agent = ReWOO("mail", tools=[send], plan=SAVED)
    play(
        run_batch,
        agent,
        "Go.",
        named(*"abcdefghij"),
        jsonl,
        store=None,
        concurrency=3,
        budget=budget,
    )
    assert max(seen) == 3


async def test_rows_that_have_stopped_are_not_held_in_memory(jsonl, store):
    held = []

    def count(totals, line):
        if totals.waiting in (0, 60):  # other tests may have left some
            gc.collect()
            held.append(sum(type(each) is RunState for each in gc.get_objects()))

    agent, rows = sender([], approval=True), named(*map(str, range(60)))
    await run_batch(agent, "Go.", rows, jsonl, store=store, concurrency=2, on_progress=count)
    assert held[1] - held[0] < 20


async def test_a_fault_that_every_row_meets_is_raised_once(jsonl):
    with pytest.raises(SupervisorError, match="needs workers"):
        await run_batch(sender([]), "Go.", named(*"abcd"), jsonl, store=None, remote=True)


def test_progress_counts_only_this_commands_rows_in_its_rate():
    totals = Totals(rows=100, done=58, failed=2, kept=40, cost=0.5)
    assert progress_text(totals, 10) == "60/100 rows, 2 failed, $0.5000, 2.0/s, 20.0 s left"


def command(folder, out, names, *more, **env):
    (folder / "agents.py").write_text(AGENTS)
    (folder / "rows.csv").write_text("\n".join(["name", *names]))
    flags = ["--inputs", "rows.csv", "--out", out.name, "--concurrency", 1, *more]
    return cli("batch", "agents.py", "Go.", *flags, cwd=folder, env=env)


def test_after_a_kill_the_same_command_ends_with_each_row_once(tmp_path, out):
    names = ["007", "007", "c", "007"]
    assert command(tmp_path, out, names, DIE_AT="c").returncode == -signal.SIGKILL
    assert column(out, "output") == names[:2]
    again = command(tmp_path, out, names, "--json")
    assert (again.returncode, json.loads(again.stdout)["kept"]) == (0, 2)
    assert column(out, "output") == (tmp_path / "sent").read_text().split() == names
    assert "4/4 rows" in again.stderr


def test_approve_carries_a_row_on_and_the_exit_status_follows(tmp_path, jsonl):
    assert command(tmp_path, jsonl, ["boss"]).returncode == 3
    [line] = lines(jsonl)
    assert cli("approve", line["run_id"], line["pending"][0]["id"], cwd=tmp_path).returncode == 0
    failed = command(tmp_path, jsonl, ["boss", '"open'])
    assert (failed.returncode, column(jsonl, "status")) == (1, ["done", "failed"])
    assert "Line 3 of rows.csv" in failed.stderr


def test_a_file_without_rows_is_bad_usage_and_writes_nothing(tmp_path, jsonl):
    done = command(tmp_path, jsonl, [])
    assert (done.returncode, jsonl.exists()) == (2, False)
    assert "has no rows" in done.stderr


def test_rows_that_did_not_fit_a_saved_plan_are_counted_aloud(tmp_path):
    (tmp_path / "a.py").write_text(
        "from subagents import ReAct\n"
        "from subagents.tools import calc\n"
        "from supervisor.testing import ScriptedModel\n"
        "agent = ReAct('a', tools=[calc], model=ScriptedModel(lambda request: 'unknown'))\n"
    )
    saved = {"steps": [step("E1", "calc", {"expression": "{{sum}}"})], "output": "#E1"}
    (tmp_path / "p.json").write_text(json.dumps(saved))
    (tmp_path / "rows.csv").write_text("sum\n1+1\n1/0\n2/0\n")
    flags = ["--plan", "p.json", "--inputs", "rows.csv", "--out", "out.csv"]
    done = cli("batch", "a.py", "Go.", *flags, cwd=tmp_path)
    assert done.returncode == 0
    assert "2 rows did not fit the saved plan" in done.stderr and "zero" in done.stderr
