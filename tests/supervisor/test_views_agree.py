"""The result, the tree, the listing and the dashboard say the same of a run at any moment.

The models are scripted. Every call takes a whole number of seconds on a mock clock, and the run is
looked at on the half second, so that nothing moves while it is looked at.
"""

import itertools
import tempfile
import time
from pathlib import Path

import pytest
import trio
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from subagents import ReAct, ReWOO, ToolError, tool
from subagents.models import ModelError, Reply
from subagents.tools import llm
from supervisor import Runtime, Supervisor
from supervisor._open import open_engine
from supervisor._views.dashboard import Views
from supervisor._views.tree import RunTree
from supervisor.cli._live import totals
from supervisor.cli._terminal import counted, duration, money
from supervisor.testing import ScriptedModel
from tests.supervisor.world import WAITING_FOR_HUMAN, until
from tests.support import call, plan, play, step


async def look(n: int) -> int:
    await trio.sleep(2)
    return n


async def refuse(n: int) -> int:
    raise ToolError("No.")


TOOLS = [
    look,
    refuse,
    llm,
    tool(look, name="pay", effect=True),
    tool(look, name="gated", effect=True, approval=True),
]
calls = st.lists(st.sampled_from(["look", "refuse", "llm", "pay", "gated"]), max_size=4)
members = st.lists(st.tuples(st.sampled_from([ReAct, ReWOO]), calls), min_size=1, max_size=3)
mishaps = st.dictionaries(st.integers(0, 12), st.sampled_from(["garbage", "outage"]), max_size=3)
moves = st.lists(st.tuples(st.integers(0, 7), st.sampled_from(["kill", "kill", "cancel", "let"])))


def team_of(members, mishaps, is_priced=True, pause=1):
    numbers = itertools.count()

    def args_of(name, number):
        return {"prompt": "Say.", "text": "It."} if name == "llm" else {"n": number}

    def said(request):
        turn = request.path.rpartition("/")[2].partition(".")[0]
        if request.agent == "top":
            dispatches = [call(f"a{number}", task="Go.") for number in range(len(members))]
            return dispatches if turn == "1" else "Over."
        names = members[int(request.agent[1:])][1]
        if request.purpose == "plan":
            steps = [step(f"E{n}", name, args_of(name, n)) for n, name in enumerate(names, 1)]
            return plan(*steps * (turn == "plan1"))
        if request.purpose == "act" and int(turn) <= len(names):
            return [call(names[int(turn) - 1], **args_of(names[int(turn) - 1], int(turn)))]
        return "Over."

    async def script(request):
        await trio.sleep(pause)
        number = next(numbers)
        if mishaps.get(number) == "outage":
            raise ModelError("Down.")
        reply = "" if mishaps.get(number) else said(request)
        text, made = (reply, []) if isinstance(reply, str) else ("", reply)
        cost = (number + 1) / 64 if is_priced else None
        made = [each | {"id": ""} for each in made]
        return Reply(text, made, input_tokens=100 + number, output_tokens=7, cost=cost)

    agents = [kind(f"a{number}", tools=TOOLS) for number, (kind, _) in enumerate(members)]
    return Supervisor("top", subagents=agents, model=ScriptedModel(script))


async def check(engine, views, slack=0.002):
    """Compare every view with the stored model calls. Returns the status and the seconds."""
    runtime = Runtime(engine)
    stored = await engine.journal.read("r")
    replies = [event for event in stored if event.kind == "model"]

    def tokens_under(path):
        return sum(sum(e.data["usage"].values()) for e in replies if e.path.startswith(f"{path}/"))

    tokens, costs = tokens_under("top"), [event.data.get("cost") for event in replies]
    cost = None if None in costs else sum(costs)
    result, [listed] = await runtime.get("r"), await runtime.runs()
    page, overview = await views.run("r"), await views.runs({})
    [row] = overview["runs"]
    tree = RunTree(await engine.load("r"), listed.status)

    assert result.status == listed.status == page["status"] == row["status"] == tree.status
    assert result.usage.input_tokens + result.usage.output_tokens == tokens
    assert result.cost == cost
    for figures in (listed.summary, page, row):
        assert (figures["tokens"], figures["cost"]) == (tokens, cost)
        assert figures["seconds"] == pytest.approx(page["seconds"], abs=slack)
    for figures in (listed.summary, page):
        assert figures["model_calls"] == result.usage.model_calls == len(replies)
        assert figures["tool_calls"] == result.usage.tool_calls
    assert (overview["totals"]["tokens"], overview["totals"]["cost"]) == (tokens, cost or 0)
    assert sum(agent[2] for agent in overview["totals"]["agents"]) == tokens
    for span in page["spans"]:
        assert span["kind"] != "agent" or span["tokens"] == tokens_under(span["id"])
        assert (span["end"] or 0) <= page["seconds"]
        assert span["state"] != "running" or result.status == "running"
    *counts, shown_time = totals(tree).split(" · ")
    assert counts == [
        counted(len(replies), "model call"),
        counted(result.usage.tool_calls, "tool call"),
        counted(tokens, "token"),
        *([money(cost)] if cost else []),
    ]
    assert slack > 1 or shown_time == duration(page["seconds"])
    return result, page["seconds"]


async def live_through(store, team, moves, statuses):
    """Execute the run for so many seconds, and then kill it, cancel it or let it stop."""
    async with open_engine([team], store) as engine:
        runtime, views, result, executed = Runtime(engine), Views(engine), None, 0

        async def carry_on():
            if result is None:
                await runtime.run(team, "Go.", run_id="r")
            elif result.status == WAITING_FOR_HUMAN and result.pending[0].kind == "approval":
                await runtime.approve("r", result.pending[0].id)
            else:
                await runtime.resume("r")

        for seconds, move in [*moves[:5], (0, "let")]:
            began, ended = trio.current_time(), []

            async def timed(ended=ended):
                try:
                    await carry_on()
                finally:
                    ended.append(trio.current_time())

            async with trio.open_nursery() as nursery:
                nursery.start_soon(timed)
                await trio.sleep(seconds + 0.5)
                seen, shown = await check(engine, views)
                statuses.add(seen.status)
                if seen.status == "running":
                    assert shown == pytest.approx(executed + seconds + 0.5)
                if move == "kill":
                    nursery.cancel_scope.cancel()
                elif move == "cancel":
                    await runtime.cancel("r")
            await trio.sleep(1000)  # Time in which nobody executes the run does not count.
            result, shown = await check(engine, views)
            statuses.add(result.status)
            if result.status == "interrupted":  # It lasted until its last event.
                last = (await engine.journal.read("r"))[-1]
                assert shown == pytest.approx(executed + last.at - began)
            else:
                assert shown == pytest.approx(executed + ended[0] - began)
            executed = shown


@pytest.mark.parametrize("store", ["memory", "sqlite"])
def test_all_views_agree_on_status_tokens_cost_and_time(store, monkeypatch):
    statuses, real = set(), time.time
    monkeypatch.setattr(
        time, "time", lambda: trio.current_time() if trio.lowlevel.in_trio_run() else real()
    )

    @seed(0)
    @settings(max_examples=100 if store == "memory" else 30, database=None, deadline=None)
    @given(members, mishaps, st.booleans(), moves)
    def agree(members, mishaps, is_priced, moves):
        with tempfile.TemporaryDirectory() as folder:
            address = None if store == "memory" else Path(folder, "runs.db")
            play(live_through, address, team_of(members, mishaps, is_priced), moves, statuses)

    agree()
    assert statuses == {"running", "interrupted", WAITING_FOR_HUMAN, "done", "failed", "cancelled"}


async def test_on_postgresql_the_views_agree_on_a_running_and_a_killed_run(database):
    entered = []

    async def hang(n: int) -> int:
        entered.append(n)
        await trio.sleep_forever()

    model = team_of([(ReAct, ["llm", "hang"])], {}, pause=0).model
    team = Supervisor("top", subagents=[ReAct("a0", tools=[llm, hang])], model=model)
    async with open_engine(store=database) as engine:
        views = Views(engine)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: Runtime(engine).run(team, "Go.", run_id="r"))
            await until(lambda: entered)
            running, _ = await check(engine, views, slack=60)
            nursery.cancel_scope.cancel()
        killed, _ = await check(engine, views)
    assert (running.status, killed.status, killed.cost) == ("running", "interrupted", 10 / 64)
