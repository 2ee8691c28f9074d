"""Real worker processes over a real PostgreSQL."""

import json
import signal
import socket
import subprocess
import sys

import pytest
import trio
from opentelemetry.sdk.trace import TracerProvider

from supervisor import Budget, JournalError, SupervisorError, open_runtime, run
from tests.postgres import PASSWORD, Postgres, sql
from tests.supervisor.workers.agents import desk
from tests.supervisor.workers.fleet import AGENTS, Fleet, fault_run, until
from tests.support import ROOT, cli

pytestmark = pytest.mark.filterwarnings("ignore:No worker serves")


@pytest.fixture
def fleet(database, tmp_path):
    with Fleet(database, tmp_path) as fleet:
        yield fleet


@pytest.fixture
async def runtime(database):
    async with open_runtime(store=database) as runtime:
        yield runtime


def submit(runtime, fleet, task, pause=0, **options):
    return runtime.start(desk, task, inputs=fleet.inputs | {"pause": pause}, remote=True, **options)


def words(fleet):
    return [what for _, what, _ in fleet.ledger()]


async def test_subagents_run_where_they_are_served_and_an_effect_runs_once_across_them(
    fleet, runtime
):
    fleet.start("--only", "desk,payer")
    fleet.start("--only", "payer")
    lookout = fleet.start("--only", "looker")
    result = await runtime.wait(
        await submit(runtime, fleet, "payer:a," * 5 + "looker:b", pause=0.3)
    )
    assert (result.status, result.usage.model_calls, result.usage.tool_calls) == ("done", 14, 2)
    assert sorted(words(fleet)) == ["a", "b"]
    assert [int(pid) for _, what, pid in fleet.ledger() if what == "b"] == [lookout.pid]
    assert sql(fleet.url, "SELECT count(*) FROM supervisor_messages") == [(0,)]


def test_the_commands_submit_wait_and_decide_without_importing_a_stored_path(fleet, tmp_path):
    def command(*args):
        return cli(*args, "--store", fleet.url, "--json", cwd=tmp_path)

    copy = tmp_path / "mine.py"
    copy.write_text(AGENTS.read_text())
    local = command(
        "run", copy, "payer:gated,payer:a", "--input", f"folder={tmp_path}", "--run-id", "r"
    )
    [request] = json.loads(local.stdout)["pending"]
    assert (local.returncode, words(fleet)) == (3, ["a"])
    copy.write_text("raise SystemExit('imported')")
    decided = command("approve", "r", request["id"])
    assert (decided.returncode, json.loads(decided.stdout)["status"], words(fleet)) == (
        0,
        "running",
        ["a"],
    )
    fleet.start()
    followed = command("resume", "r")
    assert (json.loads(followed.stdout)["status"], words(fleet)) == ("done", ["a", "gated"])
    remote = command("run", AGENTS, "looker:b", "--input", f"folder={tmp_path}", "--remote")
    assert json.loads(remote.stdout)["output"] == "saw b"
    assert [listed["status"] for listed in json.loads(command("runs").stdout)] == ["done", "done"]
    assert len(json.loads(command("prune", "--older-than", "0").stdout)["deleted"]) == 2
    assert PASSWORD not in local.stderr + decided.stderr + remote.stderr + fleet.log()


async def test_an_approval_and_a_rejection_reach_their_own_calls(fleet, runtime):
    fleet.start()
    for decide, paid in ((runtime.reject, []), (runtime.approve, ["gated"])):
        waiting = await runtime.wait(await submit(runtime, fleet, "payer:gated"))
        assert (await decide(waiting.run_id, waiting.pending[0].id)).status == "done"
        assert words(fleet) == paid


async def test_a_budget_is_shared_by_workers_and_can_be_raised(fleet, runtime):
    fleet.start(), fleet.start()
    task = ",".join(f"looker:{n}" for n in range(6))
    failed = await runtime.wait(await submit(runtime, fleet, task, budget=Budget(tool_calls=4)))
    assert (failed.error.kind, len(words(fleet))) == ("budget", 4)
    failed = await runtime.resume(failed.run_id, budget=Budget(tool_calls=6, model_calls=13))
    assert (failed.error.kind, failed.usage.model_calls, len(words(fleet))) == ("budget", 13, 6)
    assert (await runtime.resume(failed.run_id, budget=Budget(model_calls=14))).status == "done"


async def test_a_cancellation_reaches_other_workers_and_lets_an_effect_finish(fleet, runtime):
    fleet.start("--only", "desk"), fleet.start("--only", "payer,looker")
    run_id = await submit(runtime, fleet, "looker:slow,payer:a", pause=1)
    await until(lambda: len(words(fleet)) == 2)
    result = await runtime.cancel(run_id)
    assert (result.status, result.pending) == ("cancelled", [])
    assert [item["result"] for item in result.evidence] == ["paid a"]
    assert sql(fleet.url, "SELECT count(*) FROM supervisor_messages") == [(0,)]


async def test_with_no_worker_the_submitter_is_told_and_can_cancel(fleet, runtime):
    fleet.start("--only", "desk")
    run_id = await submit(runtime, fleet, "looker:a")
    async for event in runtime.events(run_id):
        if event.kind == "no_worker" and event.data == {"agent": "looker"}:
            break
    shown = await runtime._engine.bus.fleet()
    assert [worker["agents"] for worker in shown["workers"]] == [["desk"]]
    assert {"agent": "looker", "queued": 1, "running": 0} in shown["queues"]
    assert (await runtime.cancel(run_id)).status == "cancelled"


async def test_a_slow_tool_keeps_its_lease_and_sigterm_lets_it_finish(fleet, runtime):
    first = fleet.start(lease=1)
    run_id = await submit(runtime, fleet, "looker:slow")
    await until(fleet.ledger)
    fleet.start(lease=1)
    await until(lambda: fleet.log().count("serves") == 2)
    first.terminate()
    await trio.sleep(2.5)
    (fleet.folder / "go").touch()
    assert ((await runtime.wait(run_id)).status, words(fleet)) == ("done", ["slow"])
    assert await trio.to_thread.run_sync(first.wait) == 0


async def test_what_a_draining_worker_cannot_finish_is_handed_back_at_once(fleet, runtime):
    first = fleet.start("--grace", "0.1", lease=3600)
    run_id = await submit(runtime, fleet, "payer:a", pause=1)
    await until(fleet.ledger)
    first.terminate()
    fleet.start()
    assert ((await runtime.wait(run_id)).status, words(fleet)) == ("done", ["a"])


async def test_a_frozen_worker_is_fenced_off_and_its_late_result_settles_the_doubt(fleet, runtime):
    frozen = fleet.start(lease=1)
    run_id = await submit(runtime, fleet, "payer:freeze")
    await until(fleet.ledger)
    fleet.start()
    [doubt] = (await runtime.wait(run_id)).pending
    assert doubt.kind == "in_doubt" and "may still be running" in doubt.note
    frozen.send_signal(signal.SIGCONT)
    await until(lambda: fleet.log().count("taken over") == 2)
    result = await runtime.wait(run_id)
    assert (result.output, words(fleet)) == ("paid freeze", ["freeze"])


async def replace_the_dead(fleet, *flags):
    while True:
        await until(fleet.start(*flags, lease=1).poll, 600)


async def test_a_message_that_keeps_killing_workers_fails_its_run_alone(fleet, runtime):
    killer, other = [await submit(runtime, fleet, f"looker:{what}") for what in ("poison", "a")]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(replace_the_dead, fleet)
        failed, done = await runtime.wait(killer), await runtime.wait(other)
        nursery.cancel_scope.cancel()
    assert (failed.error.kind, done.status) == ("worker_lost", "done")
    assert "desk/1/looker" in failed.error.message and words(fleet).count("poison") <= 4


async def test_a_killer_is_not_forgiven_when_its_supervisor_sends_it_again(fleet, runtime):
    def messages(condition):
        return sql(fleet.url, f"SELECT 1 FROM supervisor_messages WHERE {condition}")

    sender = fleet.start("--only", "desk")
    run_id = await submit(runtime, fleet, "looker:poison")
    await until(lambda: messages("agent = 'looker'"))
    sender.kill()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(replace_the_dead, fleet, "--only", "looker")
        await until(lambda: messages("reply IS NOT NULL"))
        deaths = len(words(fleet))
        fleet.start("--only", "desk")
        failed = await runtime.wait(run_id)
        assert (failed.error.kind, len(words(fleet))) == ("worker_lost", deaths)
        await runtime.resume(run_id, wait=False)  # a person may try it again
        await until(lambda: len(words(fleet)) > deaths)
        nursery.cancel_scope.cancel()


async def test_handing_a_message_back_forgives_that_try_alone(fleet, runtime):
    await submit(runtime, fleet, "looker:a")
    queue = runtime._engine.bus
    [message] = await queue.claim({"desk": 1}, None)
    assert [await queue.count_try(message.lease) for _ in range(2)] == [2, 3]
    await runtime._engine.journal.release(message.lease)
    [message] = await queue.claim({"desk": 1}, None)
    assert message.is_redelivered and await queue.count_try(message.lease) == 3


async def test_a_run_is_one_trace_across_workers(fleet, database, tmp_path):
    traced = tmp_path / "traced.py"
    traced.write_text(
        "import os\nfrom opentelemetry import trace\n"
        "from opentelemetry.sdk.trace import TracerProvider\n"
        "from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor\n"
        "from tests.supervisor.workers.agents import desk\n"
        "show = lambda s: f'{s.context.trace_id:032x} {os.getpid()} {s.name}\\n'\n"
        "exporter = ConsoleSpanExporter(out=open('spans', 'a'), formatter=show)\n"
        "trace.set_tracer_provider(provider := TracerProvider())\n"
        "provider.add_span_processor(SimpleSpanProcessor(exporter))\n"
    )
    fleet.start("--only", "desk", file=traced), fleet.start("--only", "payer", file=traced)
    async with open_runtime(store=database, tracer_provider=TracerProvider()) as runtime:
        waiting = await runtime.wait(await submit(runtime, fleet, "payer:gated"))
        result = await runtime.approve(waiting.run_id, waiting.pending[0].id)
    spans = [line.split(" ", 2) for line in (tmp_path / "spans").read_text().splitlines()]
    assert {trace for trace, _, _ in spans} == {result.trace_id}
    assert len({pid for _, pid, _ in spans}) == 2
    assert [name for _, _, name in spans].count("execute_tool pay") == 1


async def test_a_run_whose_own_process_was_killed_goes_on_at_once(fleet, database, tmp_path):
    command = [sys.executable, "-m", "supervisor", "run", AGENTS, "looker:slow", "--run-id", "r"]
    command += ["--store", database, "--input", f"folder={tmp_path}", "--quiet"]
    with subprocess.Popen(command, cwd=ROOT) as driver:
        await until(fleet.ledger)
        driver.kill()
    (tmp_path / "go").touch()
    await until(
        lambda: (
            sql(
                database, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            )
            == [(1,)]
        )
    )
    assert (
        await run(desk, "looker:slow", inputs=fleet.inputs, store=database, run_id="r")
    ).status == "done"


async def test_processes_that_start_together_make_the_tables_once_and_a_newer_format_is_refused(
    database,
):
    async def look():
        async with open_runtime(store=database) as runtime:
            assert await runtime.runs() == []

    async with trio.open_nursery() as nursery:
        for _ in range(6):
            nursery.start_soon(look)
    assert sql(database, "UPDATE supervisor_format SET version = 2 RETURNING 1") == [(1,)]
    with pytest.raises(JournalError, match="newer release"):
        await look()


def test_no_error_shows_the_password(postgres, tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        refusing = postgres.url().replace(str(postgres.port), str(ours.getsockname()[1]))
        wrong = [postgres.url().replace("-pw", bad) for bad in ("-px", "-p%zz", "@-pw", "/-pw")]
        for url in (refusing, postgres.url("absent"), *wrong):
            done = cli("runs", "--store", url, cwd=tmp_path)
            assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
            assert "s3cret" not in done.stderr and "-pw" not in done.stderr


async def test_remote_needs_postgresql_and_deps_that_can_travel(runtime):
    with pytest.raises(SupervisorError, match="postgresql://"):
        await run(desk, "Go.", remote=True)
    with pytest.raises(SupervisorError, match="deps= factory"):
        await runtime.start(desk, "Go.", remote=True, deps=object())


async def test_no_run_is_lost_and_nothing_is_paid_twice_under_kills_a_freeze_and_a_restart(
    tmp_path,
):
    with Postgres() as server:
        assert sum((await fault_run(server, tmp_path, runs=80, kills=3)).values()) == 80


def test_a_batch_goes_to_workers_and_its_runs_can_be_advised_on_and_shown(fleet, tmp_path):
    def command(*args):
        done = cli(*args, "--store", fleet.url, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    worker = fleet.start()
    (tmp_path / "rows.jsonl").write_text(f"{json.dumps(fleet.inputs)}\n" * 3)
    for _ in ("first", "again"):
        command(
            "batch", AGENTS, "payer:a", "--inputs", "rows.jsonl", "--out", "o.jsonl", "--remote"
        )
    rows = [json.loads(line) for line in (tmp_path / "o.jsonl").read_text().splitlines()]
    assert [row["output"] for row in rows] == ["paid a"] * 3
    assert [int(pid) for _, _, pid in fleet.ledger()] == [worker.pid] * 3
    assert "payer" in command("advise")
    assert "paid a" in command("show", rows[0]["run_id"], "--html")
