"""Journals of format 1, which every later release must open and finish. Never rewrite them.

One holds the refund desk twice: `waits` at its approval, and `doubts` killed inside the refund.
A second holds the agents of records.py, each parked between an effect and a repeat of it.
"""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from examples import refund_desk
from supervisor import open_runtime, run
from tests.supervisor.journal import records
from tests.supervisor.world import actor, payer, query
from tests.support import call


def load(store, name):
    with contextlib.closing(sqlite3.connect(store)) as db:
        db.executescript((Path(__file__).parent / "fixtures" / name).read_text("utf-8"))


@pytest.fixture
def old(store):
    load(store, "format-1.sql")
    return store


async def test_a_waiting_run_of_format_1_is_finished(old, paid):
    async with open_runtime([refund_desk.build(paid)], old) as runtime:
        assert [info.run_id for info in await runtime.runs(status="waiting")] == ["waits"]
        result = await runtime.approve("waits", "9eab1254")
    assert (result.status, result.usage.model_calls) == ("done", 7)
    assert paid == [
        {"kind": "refund", "order": "17", "amount": 89, "key": "b1fe3c17e24ddc106a2150d68e2dae5e"}
    ]


async def test_an_interrupted_effect_of_format_1_is_in_doubt(old, paid):
    async with open_runtime([refund_desk.build(paid)], old) as runtime:
        [doubt] = (await runtime.resume("doubts")).pending
        result = await runtime.resolve("doubts", doubt.id, done=True, result="Paid by hand.")
    assert (doubt.kind, result.status, paid) == ("in_doubt", "done", [])


async def test_an_effects_identity_never_changes(store, paid):
    await run(
        actor([payer(paid)], call("pay", to="é", amount=89.0)), "Go.", store=store, run_id="r"
    )
    # As docs/journal.md has it: the SHA-256 of ["run","r","pay",""]{"amount":89,"to":"é"}
    path = "effect/c031343ee5fcec405a285175d1818a4e/1"
    assert query(store, "SELECT path FROM events WHERE kind = 'intent'") == [(path,)]


@pytest.mark.parametrize("style", ["react", "rewoo"])
async def test_converted_arguments_of_format_1_are_not_converted_or_paid_again(store, paid, style):
    load(store, "format-1-records.sql")
    async with open_runtime([records.build(style, paid)], store) as runtime:
        [request] = (await runtime.get(style)).pending
        result = await runtime.approve(style, request.id)
    assert (result.status, request.args["payment"]["amount"]) == ("done", 8900)
    assert paid == [("bo", 8900, {"x", "y", "z"})]
    assert [effect.status for effect in result.effects] == ["done", "done", "repeat"]
