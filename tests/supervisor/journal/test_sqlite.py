import contextlib
import os
import shutil
import signal
import sqlite3
import tempfile
from pathlib import Path

import pytest
import trio

from subagents import ReAct, tool
from supervisor import JournalError, open_runtime, run, run_sync
from supervisor._stores import open_journal
from supervisor.journal import _sqlite_file
from supervisor.journal._journal import Filter
from supervisor.testing import ScriptedModel
from tests.supervisor.world import actor, drop_privileges, forked, payer, query, until
from tests.support import call, play

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
ADA = call("pay", to="ada")


def refusal(store):
    """The error of a run that would pay, and must not."""
    paid = []
    with pytest.raises(JournalError) as caught:
        run_sync(actor([payer(paid)], ADA), "Go.", store=store)
    assert paid == [] and str(store) in str(caught.value)
    return str(caught.value)


def assert_refused_untouched(store, words):
    def files():  # the -shm file is only an index, which any reader rebuilds
        found = (file for file in store.parent.iterdir() if not file.name.endswith("-shm"))
        return {file.name: (file.read_bytes(), file.stat().st_mode) for file in found}

    before = files()
    assert words in refusal(store)
    assert files() == before


def write(store, script, then_die):
    def child(say):
        db = sqlite3.connect(store)
        db.executescript(script)
        if then_die:
            os.kill(os.getpid(), signal.SIGKILL)
        db.close()

    forked(child)


@pytest.mark.parametrize("content", [b"x", b"Dear diary,\n" * 1000])
def test_a_file_that_is_no_database_is_refused_untouched(store, content):
    store.write_bytes(content)
    assert_refused_untouched(store, "not a trio-supervisor journal")


@pytest.mark.parametrize(("mode", "then_die"), [("DELETE", False), ("WAL", False), ("WAL", True)])
def test_another_programs_database_is_refused_untouched(store, mode, then_die):
    write(store, f"PRAGMA journal_mode = {mode}; CREATE TABLE runs (id)", then_die)
    assert_refused_untouched(store, "not a trio-supervisor journal")


@pytest.mark.parametrize("then_die", [False, True])
def test_a_newer_journal_is_refused_untouched(store, then_die):
    run_sync(actor([]), "Go.", store=store)
    write(store, "PRAGMA user_version = 2", then_die)
    assert_refused_untouched(store, "Upgrade trio-supervisor")


@pytest.mark.parametrize("keep", [50, 4096, 10_000, -4096, -100, -1])
def test_a_truncated_journal_is_refused_untouched(store, keep):
    run_sync(actor([]), "Go.", store=store)
    store.write_bytes(store.read_bytes()[:keep])
    assert_refused_untouched(store, "damaged")


def test_a_folder_is_no_store(tmp_path):
    assert "Check that it is a file" in refusal(tmp_path)


@pytest.fixture
def public():
    """A folder that any user can reach, unlike pytest's own."""
    folder = Path(tempfile.mkdtemp()).resolve()
    run_sync(actor([payer([])], ADA), "Go.", store=folder / "runs.db")
    folder.chmod(0o777)
    (folder / "runs.db").chmod(0o666)
    yield folder
    folder.chmod(0o700)
    shutil.rmtree(folder)


@pytest.mark.parametrize("name", ["runs.db", "new.db", "below/new.db"])
def test_a_read_only_folder_is_named(public, name):
    public.chmod(0o555)
    _, [(message,)] = forked(lambda say: drop_privileges() or say(refusal(public / name)))
    assert "writable" in message


def test_a_read_only_file_is_named(public):
    (public / "runs.db").chmod(0o444)
    _, [(message,)] = forked(lambda say: drop_privileges() or say(refusal(public / "runs.db")))
    assert "read-only" in message


def test_another_users_live_driver_is_not_taken_for_dead(public):
    presence = _sqlite_file.Presence(public / "runs.db")
    reading, writing = os.pipe()
    if (pid := os.fork()) == 0:  # before the lock is taken, as SQLite's own books are inherited
        try:
            drop_privileges()
            os.read(reading, 1)
            os._exit(0 if _sqlite_file.Presence(public / "runs.db").is_alive(presence.name) else 1)
        finally:
            os._exit(2)
    with contextlib.closing(presence), open(reading), open(writing, "w") as pipe:
        presence.hold()
        print(file=pipe, flush=True)
        assert os.waitpid(pid, 0)[1] == 0


def test_what_a_killed_driver_left_is_swept_up(store):
    store.with_name(f"{store.name}-driver-{'0' * 16}").touch()
    store.with_name(f"{store.name}-driver-notes").touch()
    run_sync(actor([]), "Go.", store=store)
    assert sorted(os.listdir(store.parent)) == ["runs.db", "runs.db-driver-notes"]


async def test_a_full_database_is_named(store, paid):
    async with open_runtime(store=store) as runtime:
        for db in (runtime._engine.journal._quick, runtime._engine.journal._slow):
            db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(JournalError, match="disk is full"):
            await runtime.run(actor([payer(paid)], call("pay", to="a" * 9000)), "Go.")
    assert paid == []


async def test_a_lock_stops_the_effect_and_once_it_is_gone_anyone_can_resume(
    store, paid, monkeypatch
):
    monkeypatch.setattr(_sqlite_file, "PATIENCE", 0.05)
    async with open_runtime(store=store) as first:
        with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as intruder:
            pay = payer(paid, approval=lambda *_: intruder.execute("BEGIN IMMEDIATE") and False)
            await first.start(actor([pay], ADA), "Go.", run_id="r")
            with pytest.raises(JournalError, match="locked by another program"):
                await first.wait("r")
        assert paid == []
        await until(lambda: query(store, "SELECT driver FROM runs") == [(None,)])
        result = await run(actor([payer(paid)], ADA), "Go.", store=store, run_id="r")
    assert (result.status, len(paid)) == ("done", 1)


async def test_a_short_lock_is_waited_out_off_the_event_loop(store):
    async with open_runtime(store=store) as runtime, trio.open_nursery() as nursery:
        with contextlib.closing(sqlite3.connect(store, isolation_level=None)) as intruder:
            intruder.execute("BEGIN IMMEDIATE")
            nursery.start_soon(runtime.run, actor([]), "Go.")
            await until(lambda: runtime._engine.journal._one_thread.borrowed_tokens)
    assert query(store, "SELECT status FROM runs") == [("done",)]


async def test_intents_and_signals_are_synced_in_full(store):
    async with contextlib.aclosing(await open_journal(store)) as journal:
        await journal.create("r", {"agent": "a", "task": "Go."})
        assert journal._slow.execute("PRAGMA synchronous").fetchone() == (2,)
        for kind in ("intent", "decision", "cancel"):
            before = journal._slow.total_changes
            await journal.append("r", "p", kind, {})
            assert journal._slow.total_changes == before + 1


async def test_several_openers_can_make_one_store_at_once(store):
    async def use(name):
        await run(actor([]), "Go.", store=store, run_id=name)

    async with trio.open_nursery() as nursery:
        for name in "abcd":
            nursery.start_soon(use, name)
    async with contextlib.aclosing(await open_journal(store)) as journal:
        assert len(await journal.runs(Filter(status="done"))) == 4


def test_a_jumping_clock_does_not_jump_over_durable_writes(tmp_path):
    @tool(effect=True)
    async def pay(number: int) -> None:
        await trio.sleep(3)

    async def main():
        model = ScriptedModel([[call("pay", number=n) for n in range(4)], "Paid."])
        await run(ReAct("a", tools=[pay], model=model), "Go.", store=tmp_path / "runs.db")
        return trio.current_time()

    assert play(main) == 3
