"""The refund desk in real processes, which are killed, or lose their disk, at every point.

A point is named for what happens there, not counted, so the order of parallel steps is free.
"""

import collections
import json
import re
import resource

import pytest
import trio

from examples import refund_desk
from supervisor import Event, JournalError, NotFound, open_runtime
from supervisor._history.phases import Phases
from supervisor._history.state import RunState
from tests.supervisor.killing import instrument, kill
from tests.supervisor.world import forked, query

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
REFUND = "desk/1/billing/plan2/E4"


def fill_the_disk():
    # The ledger still fits, so a payment made without its intent would show.
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


class Desk:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.store, self.ledger = folder / "runs.db", folder / "ledger.jsonl"
        self.errors = []

    def payments(self):
        lines = self.ledger.read_text().splitlines() if self.ledger.exists() else []
        return [json.loads(line) for line in lines]

    def events(self):
        rows = query(self.store, "SELECT run, path, kind, data, at, seq FROM events ORDER BY seq")
        return [Event(*row[:3], json.loads(row[3]), *row[4:]) for row in rows]

    async def operate(self):
        """One command of an honest operator, who settles a doubt by reading the ledger."""
        desk = refund_desk.build(refund_desk.FileLedger(self.ledger))
        async with open_runtime([desk], self.store) as runtime:
            try:
                found = await runtime.get("r")
            except NotFound:
                return await runtime.run(desk, "Order 17 came broken.", run_id="r")
            assert found.status != "running", "a dead driver was taken for a live one"
            if found.status == "interrupted" or not found.pending:
                return await runtime.resume("r")
            request = found.pending[0]
            if request.kind == "approval":
                return await runtime.approve("r", request.id)
            done = any(payment["kind"] in request.tool for payment in self.payments())
            return await runtime.resolve("r", request.id, done=done, result="Paid by hand.")

    def command(self, target, fault, counts):
        def child(say):
            def reach(name):
                counts[name] += 1
                say("point", name, counts[name])
                if (name, counts[name]) == target:
                    fault()

            instrument(reach)
            try:
                say("status", trio.run(self.operate).status)
            except JournalError as error:
                say("error", str(error))

        return forked(child)

    def play(self, *targets, fault=kill):
        """Go on to the end through a fault at each target. Returns the points after the last."""
        targets, counts, points, finished = list(targets), collections.Counter(), [], set()
        for _ in range(12):
            killed, said = self.command(targets[0] if targets else None, fault, counts)
            reached = [words[1:] for words in said if words[0] == "point"]
            self.errors += [words[1] for words in said if words[0] == "error"]
            assert not finished & {name for name, _ in reached}, "a finished call was repeated"
            counts.update(name for name, _ in reached)
            if targets and targets[0] in reached:
                assert killed == (fault is kill)
                targets.pop(0)
                points = []
            else:
                points += reached
            finished = self.check()
            if ("status", "done") in said:
                break
        assert ("status", "done") in said and not targets, (said, targets)
        paid = sorted((payment["kind"], payment["amount"]) for payment in self.payments())
        assert paid == [("refund", 89), ("voucher", 10)]
        return points

    def check(self):
        """What holds after every process. Returns the calls that may never be made again."""
        events, payments = self.events(), self.payments()
        Phases(RunState(events), strict=True).update()
        kinds = [payment["kind"] for payment in payments]
        assert len(kinds) == len(set(kinds)), "paid twice"
        intents = {event.path.split("/")[1] for event in events if event.kind == "intent"}
        assert {payment["key"] for payment in payments} <= intents, "paid without an intent"
        if "refund" in kinds:
            assert (REFUND, "decision") in {(e.path, e.kind) for e in events}, "paid unasked"
        return {f"entering {event.kind} {event.path}" for event in events}


def sweep(tmp_path, *first, only=""):
    points = [p for p in Desk(tmp_path / "clean").play(*first) if re.search(only, p[0])]
    for number, point in enumerate(points):
        try:
            Desk(tmp_path / str(number)).play(*first, point)
        except AssertionError as error:
            error.add_note(f"killed at {point}")
            raise
    return [name for name, _ in points]


def test_a_kill_at_any_write_or_inside_any_call_never_pays_twice(tmp_path):
    names = sweep(tmp_path)
    events = Desk(tmp_path / "clean").events()
    # `started` and `stopped` are written by `create` and `stop`.
    writes = {f"{e.kind} {e.path}" for e in events if e.kind not in ("started", "stopped")}
    assert {f"{side} {write}" for write in writes for side in ("before", "after")} <= set(names)
    assert sum(name.startswith("leaving tool") for name in names) == 5
    assert {"replan", "request", "intent"} <= {event.kind for event in events}


@pytest.mark.parametrize("side", ["entering", "leaving"])
def test_a_second_kill_while_a_doubt_is_settled_never_pays_twice(tmp_path, side):
    names = sweep(tmp_path, (f"{side} tool {REFUND}", 1), only=f"effect/|{REFUND}")
    assert any(name.startswith("after decision effect/") for name in names)


def test_a_disk_that_fills_at_any_write_gives_a_clear_error_and_loses_nothing(tmp_path):
    points = [point for point in Desk(tmp_path / "clean").play() if point[0].startswith("before")]
    for number, point in enumerate(points):
        desk = Desk(tmp_path / str(number))
        desk.play(point, fault=fill_the_disk)
        assert len(desk.errors) == 1 and "disk" in desk.errors[0], (point, desk.errors)
