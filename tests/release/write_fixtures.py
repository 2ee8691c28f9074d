"""Writes the fixtures. Only the first release, commit c2b9bd9, may do so.

Unpack that commit at RELEASE, and with this checkout at CHECKOUT run:

    cd RELEASE && PYTHONPATH=RELEASE:CHECKOUT python -m tests.release.write_fixtures RELEASE
"""

import contextlib
import functools
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import trio

import supervisor
from supervisor import open_runtime
from supervisor.batch import learn
from tests.postgres import Postgres
from tests.release import agents, scenarios, surface
from tests.release.scenarios import FIXTURES, FOLDER, HERE
from tests.support import program


def save(name, text):
    (FIXTURES / name).write_text(text.replace(str(HERE), FOLDER).strip() + "\n", "utf-8")


def save_json(name, sections):
    """One line for each entry of each section keeps the file small and its changes readable."""
    line = functools.partial(json.dumps, ensure_ascii=False)
    blocks = [
        f"{line(title)}: {{\n"
        + ",\n".join(f" {line(key)}: {line(value)}" for key, value in sorted(entries.items()))
        + "\n}"
        for title, entries in sections.items()
    ]
    save(name, "{\n" + ",\n".join(blocks) + "\n}")


def dump_sqlite(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        settings = [
            f"PRAGMA {name} = {db.execute(f'PRAGMA {name}').fetchone()[0]};"
            for name in ("auto_vacuum", "journal_mode", "application_id", "user_version")
        ]
        return "\n".join([*settings, *db.iterdump()])


def dump_postgres(url):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_dump"))
    dumper = debian[-1] if debian else program("pg_dump", "install PostgreSQL")
    # A worker's row holds the name of its host.
    flags = "--rows-per-insert=1000", "--no-owner", "--exclude-table-data=supervisor_workers"
    text = subprocess.check_output([dumper, *flags, url], encoding="utf-8")
    for_psql = r"^(--|\\|SET (?!check_function_bodies)|SELECT pg_catalog\.set_config|$).*\n"
    return re.sub(for_psql, "", text, flags=re.M)


async def outcomes(store):
    """What the release says of each run as it was dumped, and how it finishes the parked ones."""
    async with open_runtime(agents.AGENTS, store) as runtime:
        runs = {run.run_id: run for run in await runtime.runs()}
        fields = "agent", "task", "status", "conversation", "started", "updated", "summary"
        listed = {key: {name: getattr(run, name) for name in fields} for key, run in runs.items()}
        results = {run_id: (await runtime.get(run_id)).to_json() for run_id in runs}
        before, finished = scenarios.effects(), {}
        parked = [
            run_id
            for run_id, run in runs.items()
            if run.status not in ("done", "failed", "cancelled") or run_id in ("budget", "outage")
        ]
        with scenarios.worker(store) if "://" in store else contextlib.nullcontext():
            for run_id in parked:
                finished[run_id] = (await scenarios.finish(runtime, store, run_id)).to_json()
    after = scenarios.effects()[len(before) :]
    return {
        "listed": listed,
        "results": results,
        "effects": {key: [e for e in before if e["run"] == key] for key in runs},
        "finished": finished,
        "later_effects": {key: [e for e in after if e["run"] == key] for key in parked},
    }


def write(release):
    assert Path(supervisor.__file__).is_relative_to(release), supervisor.__file__
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        for name, store, dump in [
            ("sqlite", f"{folder}/runs.db", dump_sqlite),
            ("postgres", server.new_database(), dump_postgres),
        ]:
            os.environ["RELEASE_LEDGER"] = f"{folder}/{name}.jsonl"
            trio.run(scenarios.fill, store)
            save(f"{name}.sql", dump(store))
            save_json(f"{name}.json", trio.run(outcomes, store))
        job = agents.reader, agents.QUESTION, agents.SAMPLES
        trio.run(functools.partial(learn, *job, expected="value", out=f"{folder}/plan.json"))
        save("learned.plan.json", Path(folder, "plan.json").read_text("utf-8"))
    page = (release / "docs/agents.md").read_text("utf-8")
    save("written.plan.json", re.search(r"^```json\n(.*?)^```", page, re.M | re.S)[1])
    save_json("surface.json", surface.describe())


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
