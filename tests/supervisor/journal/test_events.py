"""The records of events, against what is stored and what the docs say is stored."""

import json
import re

import msgspec

from subagents._core.events import KINDS, RunEvent
from supervisor import Event, open_runtime
from supervisor._history.stored import typed
from tests.release.scenarios import FIXTURES
from tests.supervisor.journal.test_format import load
from tests.supervisor.world import boss, payer, planner, query
from tests.support import ROOT, step


def test_the_docs_list_every_kind_of_event_with_every_field():
    table = (ROOT / "docs" / "journal.md").read_text("utf-8").partition("## Events")[2]
    documented = {
        kind: set(re.findall(r"`(\w+)`", fields))
        for kinds, fields in re.findall(r"^\| (`.*?) \| (.*) \|$", table, re.MULTILINE)
        for kind in re.findall(r"`(\w+)`", kinds)
    }
    assert documented.keys() == KINDS.keys()
    for kind, record in KINDS.items():
        fields = msgspec.structs.fields(record)
        own = {
            field.encode_name for field in fields if field.name not in RunEvent.__struct_fields__
        }
        assert own <= documented[kind], kind


def test_a_record_loses_nothing_of_an_event_that_the_release_stored(store):
    load(store, FIXTURES / "sqlite.sql")
    rows = query(store, "SELECT run, path, kind, data, at, seq FROM events")
    assert len({row[2] for row in rows}) == 22
    for run, path, kind, text, at, seq in rows:
        record = typed(Event(run, path, kind, json.loads(text), at, seq))
        assert (record.kind, record.to_json()) == (kind, json.loads(text))
        assert (record.run_id, record.path, record.at, record.seq) == (run, path, at, seq)


def types_in(value):
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    inner = map(types_in, parts) if isinstance(value, dict | list | tuple) else ()
    return {type(value)}.union(*inner)


async def test_users_get_paths_as_plain_text(paid):
    pay = {"to": "ada"}
    clerk = planner([payer(paid, approval=True)], [step("E1", "pay", pay), step("E2", "pay", pay)])
    async with open_runtime() as runtime:
        result = await runtime.run(boss(clerk), "Go.", run_id="r")
        result = await runtime.approve("r", result.pending[0].id)
        events = [[event.path, event.data] async for event in runtime.events("r")]
    assert [effect.status for effect in result.effects] == ["done", "repeat"]
    seen = [events, result.evidence, [e.path for e in result.effects], clerk.model.requests[0].path]
    assert types_in(seen) <= {str, int, float, bool, type(None), list, dict}
