"""Journals that the first release wrote are read, shown and finished. Never rewrite them."""

import contextlib
import functools
import json
import sqlite3

import pytest
import trio

from supervisor import open_runtime
from supervisor._views.dashboard import Views
from supervisor.cli import main
from tests.postgres import sql
from tests.release import agents, scenarios
from tests.release.scenarios import FIXTURES, FOLDER, FOR_WORKERS, HERE

KINDS = (
    "started resumed stopped cancel agent finished model tool intent request decision reserved"
    " late_result plan edited_plan verdict joint_verdict skipped reused replan gave_up stuck"
    " fallback"
)
ZOE, BOB = ("Zoë", 5), ("Bob", 89)
# Each parked run's status and requests, the payments behind it, and those still to be made.
PARKED = {
    "approval": ("waiting_for_human", ["approval"], [ZOE], [BOB]),
    "subagent": ("waiting_for_human", ["approval"], [ZOE], [BOB]),
    "saved-plan": ("waiting_for_human", ["approval"], [], [BOB]),
    "command-line": ("waiting_for_human", ["approval"], [ZOE], [BOB]),
    "conversation": ("waiting_for_human", ["approval"], [], [BOB]),
    "plan": ("waiting_for_human", ["plan"], [], [BOB]),
    "question": ("waiting_for_human", ["question"], [ZOE], [BOB]),
    "doubt": ("waiting_for_human", ["in_doubt"], [ZOE], [BOB]),
    "killed-in-effect": ("interrupted", [], [ZOE, BOB], []),
    # An idempotent effect is sent again under the same key, which its receiver enforces.
    "killed-in-idempotent-effect": ("interrupted", [], [ZOE, BOB], [BOB]),
    "killed-between-calls": ("interrupted", [], [ZOE], [BOB]),
    "cancelling": ("interrupted", [], [ZOE], []),
    "budget": ("failed", [], [ZOE], [BOB]),
    "outage": ("failed", [], [ZOE], [BOB]),
    "decided": (None, [], [ZOE], [BOB]),
}
EXIT_STATUS = {"done": 0, "waiting_for_human": 3, "running": 3}
# These fields hold the user's data, so nothing may be added inside them.
USERS_OWN = {"args", "asked", "edited", "inputs", "output", "result", "value"}
TIMES_AND_IDS = {"at", "took", "seconds", "trace_id", "driver"}


class Store:
    """A store as SQL sees it, with what the release said of the runs in its dump."""

    def __init__(self, address):
        self.address = str(address)
        self.is_postgres = "://" in self.address
        self.name = "postgres" if self.is_postgres else "sqlite"
        self.prefix = "supervisor_" if self.is_postgres else ""
        self.released = json.loads((FIXTURES / f"{self.name}.json").read_text("utf-8"))

    def load(self):
        folder = json.dumps(str(HERE))[1:-1].replace("'", "''")
        self.execute((FIXTURES / f"{self.name}.sql").read_text("utf-8").replace(FOLDER, folder))
        if self.is_postgres:
            # The leases have run out, even on a machine whose clock is behind that of the dump.
            self.execute("UPDATE supervisor_messages SET due = least(due, now())")
        # They are read before today's code has opened the store.
        self.written = self.events()
        return self

    def execute(self, script):
        if self.is_postgres:
            sql(self.address, script)
        else:
            with contextlib.closing(sqlite3.connect(self.address)) as db:
                db.executescript(f"PRAGMA synchronous = OFF; {script}")

    def events(self):
        query = f"SELECT run, path, kind, data, at, seq FROM {self.prefix}events ORDER BY seq"
        if self.is_postgres:
            rows = sql(self.address, query)
        else:
            with contextlib.closing(sqlite3.connect(self.address)) as db:
                rows = db.execute(query).fetchall()
        runs = {}
        for run, path, kind, data, at, seq in rows:
            event = {"run_id": run, "path": path, "kind": kind, "at": at, "seq": seq}
            runs.setdefault(run, []).append(event | {"data": json.loads(data)})
        return runs


def empty(name, request, folder):
    if name == "sqlite":
        return Store(folder / "runs.db")
    return Store(request.getfixturevalue("postgres").new_database())


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("RELEASE_LEDGER", str(tmp_path / "ledger.jsonl"))


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def archive(request, tmp_path_factory):
    """The released journal, for the tests that only read it."""
    return empty(request.param, request, tmp_path_factory.mktemp("archive")).load()


@pytest.fixture(scope="module")
def store(archive, request, tmp_path_factory):
    """Another copy, in which no two tests touch the same run."""
    return empty(archive.name, request, tmp_path_factory.mktemp("store")).load()


def within(old, new):
    """`new`, less the fields that `old` did not have."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {k: new[k] if k in USERS_OWN else within(old[k], new[k]) for k in old if k in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(within, old, new))
    return new


def assert_kept(old, new):
    assert within(old, new) == old


def payments(effects):
    return [(effect["to"], effect["amount"]) for effect in effects]


async def events_of(runtime, run_id, count=None):
    """A run that is queued has no last event yet, so a reader must know when to stop."""
    found = []
    async for event in runtime.events(run_id, text=False):
        fields = "run_id", "path", "kind", "data", "at", "seq"
        found.append({name: getattr(event, name) for name in fields})
        if len(found) == count:
            break
    return found


def show(capsys, store, run_id, *flags):
    status = main(["show", run_id, "--store", store.address, *flags])
    return status, capsys.readouterr().out


def test_the_journal_holds_every_kind_of_event(archive):
    kinds = {event["kind"] for events in archive.written.values() for event in events}
    # Only workers reserve places in a budget, and SQLite has no workers.
    assert kinds == set(KINDS.split()) - (set() if archive.is_postgres else {"reserved"})
    assert set(archive.released["finished"]) == {*PARKED, *FOR_WORKERS * archive.is_postgres}


async def test_every_run_is_listed_as_it_was(archive):
    async with open_runtime([], archive.address) as runtime:
        runs = await runtime.runs()
    expected = archive.released["listed"]
    listed = {
        run.run_id: {name: getattr(run, name) for name in expected[run.run_id]} for run in runs
    }
    # A decided run that nobody drives may now be listed as interrupted, as the docs say.
    assert listed["decided"]["status"] in ("interrupted", expected["decided"]["status"])
    listed["decided"]["status"] = expected["decided"]["status"]
    # The release listed an unfinished run with the totals of its last stop, before the decision.
    listed["decided"]["summary"]["pending"] = expected["decided"]["summary"]["pending"]
    assert_kept(expected, listed)


@pytest.mark.parametrize("known", [agents.AGENTS, []], ids=["with-agents", "without-agents"])
async def test_every_run_gives_the_result_that_it_gave(archive, known):
    async with open_runtime(known, archive.address) as runtime:
        for run_id, expected in archive.released["results"].items():
            assert_kept(expected, (await runtime.get(run_id)).to_json())


async def test_resuming_an_ended_run_changes_nothing(store):
    async with open_runtime(agents.AGENTS, store.address) as runtime:
        for run_id in store.written.keys() - store.released["finished"].keys():
            assert_kept(store.released["results"][run_id], (await runtime.resume(run_id)).to_json())
            assert await events_of(runtime, run_id) == store.written[run_id]
    assert scenarios.effects() == []


async def test_every_event_is_read_whole(archive):
    async with open_runtime([], archive.address) as runtime:
        for run_id, written in archive.written.items():
            assert await events_of(runtime, run_id, len(written)) == written


def test_show_prints_every_event_whole(archive, capsys):
    for run_id, written in archive.written.items():
        status, printed = show(capsys, archive, run_id, "--events")
        events = [json.loads(line) for line in printed.splitlines()]
        assert status == 0
        assert_kept(written, events)
        assert [event["data"] for event in events] == [event["data"] for event in written]


def test_every_run_is_shown_as_a_tree(archive, capsys):
    for run_id, result in archive.released["results"].items():
        status, printed = show(capsys, archive, run_id)
        assert archive.released["listed"][run_id]["agent"] in printed or run_id == "queued"
        assert status == EXIT_STATUS.get(result["status"], 1), run_id


def test_every_run_is_shown_as_a_page(archive, capsys):
    for run_id, listed in archive.released["listed"].items():
        status, page = show(capsys, archive, run_id, "--html")
        assert status == 0 and page.lower().startswith("<!doctype html")
        assert f'"{run_id}"' in page and f'"{listed["agent"]}"' in page


async def assert_finished(runtime, store, run_id):
    result = await scenarios.finish(runtime, store.address, run_id)
    assert result.status == ("cancelled" if run_id == "cancelling" else "done"), result
    assert_kept(store.released["finished"][run_id], result.to_json())
    # The keys are those that the release would have sent.
    made = [effect for effect in scenarios.effects() if effect["run"] == run_id]
    assert made == store.released["later_effects"][run_id]
    written = store.written[run_id]
    assert (await events_of(runtime, run_id))[: len(written)] == written
    return made


@pytest.mark.parametrize("run_id", PARKED)
async def test_a_parked_run_finishes_and_repeats_no_effect(store, run_id):
    status, requests, behind, ahead = PARKED[run_id]
    assert payments(store.released["effects"][run_id]) == behind
    async with open_runtime(agents.AGENTS, store.address) as runtime:
        parked = await runtime.get(run_id)
        assert [pending.kind for pending in parked.pending] == requests
        assert status in (None, parked.status)
        await assert_finished(runtime, store, run_id)
    assert payments(scenarios.effects()) == ahead


async def test_workers_finish_the_runs_that_were_left_to_workers(database):
    store = Store(database).load()
    assert payments(store.released["effects"]["parked-by-workers"]) == [ZOE]
    with scenarios.worker(database):
        async with open_runtime([], database) as runtime:
            made = [await assert_finished(runtime, store, run_id) for run_id in FOR_WORKERS]
    assert [payments(each) for each in made] == [[ZOE, BOB], [BOB]]


def timeless(events):
    return {
        (event["run_id"], event["path"], event["kind"]): {
            name: "varies" if name in TIMES_AND_IDS else value
            for name, value in event["data"].items()
        }
        for event in events
    }


def test_the_same_runs_today_store_every_field_that_the_release_stored(archive, request, tmp_path):
    fresh = empty(archive.name, request, tmp_path)
    trio.run(scenarios.fill, fresh.address)
    old = timeless(event for events in archive.written.values() for event in events)
    new = timeless(event for events in fresh.events().values() for event in events)
    changed = [
        (place, name, value, kept.get(name, "<absent>"))
        for place in old.keys() & new.keys()
        for kept in [within(old[place], new[place])]
        for name, value in old[place].items()
        if name not in kept or kept[name] != value
    ]
    assert (sorted(old.keys() - new.keys()), changed) == ([], [])
    for run_id, expected in archive.released["effects"].items():
        assert [effect for effect in scenarios.effects() if effect["run"] == run_id] == expected


@pytest.mark.parametrize("run_id", ["subagent", "killed-in-effect"])
def test_unknown_kinds_and_fields_are_kept_and_stop_nothing(
    archive, run_id, request, tmp_path, capsys
):
    store = empty(archive.name, request, tmp_path).load()
    novelty = {"from_the_future": {"list": [1, None, "é"]}}
    text, events = json.dumps(novelty, ensure_ascii=False), f"{store.prefix}events"
    mine = f"run = '{run_id}'"
    # Every known event gains a field. The unknown events stand at a known and an unknown path.
    script = (
        f"UPDATE {events} SET data = '{text[:-1]}' || CASE data WHEN '{{}}' THEN '' ELSE ',' END"
        f" || substr(data, 2) WHERE {mine};"
    )
    top = store.released["listed"][run_id]["agent"]
    for path in (f"{top}/1", "elsewhere/1"):
        last = f"SELECT max(seq) FROM {events}" + f" WHERE {mine}" * store.is_postgres
        script += (
            f"INSERT INTO {events} (run, path, kind, data, at, seq)"
            f" SELECT '{run_id}', '{path}', 'novelty', '{text}', max(at), ({last}) + 1"
            f" FROM {events} WHERE {mine};"
        )
    if store.is_postgres:
        script += f"UPDATE supervisor_runs SET seq = seq + 2 WHERE id = '{run_id}';"
    store.execute(script)
    count = len(store.written[run_id])
    store.written = store.events()
    assert len(store.written[run_id]) == count + 2
    assert all(novelty.items() <= event["data"].items() for event in store.written[run_id])

    async def finish():
        async with open_runtime(agents.AGENTS, store.address) as runtime:
            await assert_finished(runtime, store, run_id)

    shown = functools.partial(show, capsys, store, run_id)
    parked = EXIT_STATUS.get(PARKED[run_id][0], 1)
    assert (shown()[0], shown("--html")[0]) == (parked, 0)
    trio.run(finish)
    assert (shown()[0], shown("--html")[0]) == (0, 0)
    printed = [json.loads(line)["data"] for line in shown("--events")[1].splitlines()]
    assert printed[: count + 2] == [event["data"] for event in store.written[run_id]]


async def test_the_dashboards_filters_read_the_events_of_runs_whose_summaries_lack_them(archive):
    async with open_runtime(store=archive.address) as runtime:
        views = Views(runtime._engine)

        async def found(**query):
            return {run["id"] for run in (await views.runs(query))["runs"]}

        done = [await runtime.get(run_id) for run_id in await found(status="done")]
        short = {result.run_id for result in done if result.missing or result.conflicts}
        assert await found(status="incomplete") == short != set()
        assert await found(subagent="auditor") == {"done"}
        assert await found(search="is stuck on") == {"looper"}
        assert "stuck" in [cause["kind"] for cause in (await views.runs({}))["causes"]]


async def test_a_released_run_can_be_forked_and_pays_nothing_again(store, tmp_path):
    async with open_runtime(store=store.address) as runtime:
        first = await runtime.get("answered")
        fork = await runtime.fork("answered", "asker/1", agent=agents.asker)
        fork = await runtime.answer(fork.run_id, fork.pending[0].id, "Bob")
    assert [(e.args, "repeat") for e in first.effects] == [(e.args, e.status) for e in fork.effects]
    assert first.effects and not (tmp_path / "ledger.jsonl").exists()
