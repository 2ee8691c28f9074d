"""The records of events, against what is stored and what the docs say is stored."""

import json
import re

import msgspec
import numpy

from subagents import ReAct
from subagents._core.events import KINDS, RunEvent
from subagents.models import Reply
from supervisor import Event, open_runtime, run
from supervisor._history.stored import typed
from supervisor.testing import ScriptedModel
from tests.release.scenarios import FIXTURES
from tests.supervisor.journal.test_format import load
from tests.supervisor.world import actor, boss, events_of, payer, planner, query
from tests.support import ROOT, call, step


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
    for run_id, path, kind, text, at, seq in rows:
        record = typed(Event(run_id, path, kind, json.loads(text), at, seq))
        assert (record.kind, record.to_json()) == (kind, json.loads(text))
        assert (record.run_id, record.path, record.at, record.seq) == (run_id, path, at, seq)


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


async def test_a_large_result_is_held_once():
    async def rows() -> list[dict]:
        return [{"n": 1}]

    async with open_runtime() as runtime:
        result = await runtime.run(actor([rows], call("rows")), "Go.", run_id="r")
        [stored] = await events_of(runtime, "r", "tool")
    assert result.evidence[0]["result"] is stored.data["value"]


async def test_a_model_may_count_in_numpy_types(store):
    reply = Reply("Done.", input_tokens=numpy.int64(3), cost=numpy.float64(0.5))
    result = await run(ReAct("a", model=ScriptedModel([reply])), "Go.", store=store)
    assert (result.status, result.usage.input_tokens, result.cost) == ("done", 3, 0.5)
