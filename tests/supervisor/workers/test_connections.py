"""PostgreSQL when connections drop, when the server restarts, and behind a pooler."""

import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
import trio

from supervisor import RunBusy, open_runtime, run
from tests.postgres import PASSWORD, Postgres, sql
from tests.supervisor.workers.agents import desk
from tests.supervisor.workers.fleet import Fleet, until
from tests.supervisor.world import actor, forked, payer
from tests.support import call, program

ADA = call("pay", to="ada")


async def test_a_driver_that_cannot_connect_keeps_its_run_until_its_lease_runs_out(database):
    paid, release, name = [], trio.Event(), database.rpartition("/")[2]
    clerk = actor([payer(paid, release.wait)], ADA)
    sql(database, f"CREATE ROLE {name} LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
    async with (
        open_runtime([clerk], database) as other,
        open_runtime(store=database.replace("tests:", f"{name}:")) as driver,
    ):
        try:
            await driver.start(clerk, "Go.", run_id="r")
            await until(lambda: paid)
            sql(database, f"ALTER ROLE {name} NOLOGIN")
            own = f"FROM pg_stat_activity WHERE usename = '{name}'"
            sql(database, f"SELECT pg_terminate_backend(pid, 5000) {own}")
            assert [info.status for info in await other.runs()] == ["running"]
            with pytest.raises(RunBusy):
                await other.resume("r")
            sql(database, "DELETE FROM supervisor_messages")  # The lease is lost.
            [doubt] = (await other.resume("r")).pending
            assert "may still be running" in doubt.note
        finally:
            sql(database, f"ALTER ROLE {name} LOGIN")
            release.set()
        late_result = "SELECT 1 FROM supervisor_events WHERE kind = 'decision'"
        await until(lambda: sql(database, late_result))
        assert (await other.resume("r")).status == "done"
    assert len(paid) == 1


def test_a_driver_that_died_on_this_machine_is_known_at_once(database):
    async def die():
        os.kill(os.getpid(), signal.SIGKILL)

    forked(lambda _: trio.run(lambda: run(actor([payer([], die)], ADA), "Go.", store=database)))

    async def main():
        async with open_runtime([actor([payer([])], ADA)], database) as runtime:
            with trio.fail_after(20):  # The lease lasts 30 seconds.
                while not (listed := await runtime.runs(status="interrupted")):
                    await trio.sleep(0.02)
            return await runtime.resume(listed[0].run_id)

    assert [request.kind for request in trio.run(main).pending] == ["in_doubt"]


async def test_a_worker_waits_for_a_server_that_is_restarting(tmp_path):
    with Postgres() as server, Fleet(server.url(), tmp_path) as fleet:
        server.stop()
        worker = fleet.start()
        await until(lambda: fleet.log() or worker.poll())
        server.start()
        assert "Waiting" in fleet.log()
        result = await run(desk, "payer:a", store=fleet.url, inputs=fleet.inputs, remote=True)
    assert result.output == "paid a"


@pytest.fixture
def pooler(postgres, database):
    """The URL of the database behind PgBouncer in transaction mode."""
    pgbouncer = program("pgbouncer", "install PgBouncer, or run `make programs`")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=tests password={PASSWORD}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 3\n"
            "server_round_robin = 1\n"
        )
        user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        command = [pgbouncer, "-q", "pool.ini"]
        with subprocess.Popen(command, cwd=folder, user=user) as process:
            try:
                trio.run(until, lambda: is_listening(port))
                yield database.replace(f":{postgres.port}/", f":{port}/")
            finally:
                process.kill()


def is_listening(port):
    with socket.socket() as ours:
        return ours.connect_ex(("127.0.0.1", port)) == 0


async def test_runs_and_workers_work_behind_a_pooler_in_transaction_mode(pooler, tmp_path):
    with Fleet(pooler, tmp_path) as fleet:
        fleet.start()
        async with open_runtime([desk], pooler) as runtime:
            for remote in (False, True):
                task, options = "payer:a,payer:gated", {"inputs": fleet.inputs, "remote": remote}
                waiting = await runtime.run(desk, task, **options)
                result = await runtime.approve(waiting.run_id, waiting.pending[0].id)
                assert (await runtime.wait(result.run_id)).output == "paid a; paid gated"
        assert len(fleet.ledger()) == 4
    assert sql(pooler, "SHOW enable_seqscan") == [("on",)]
