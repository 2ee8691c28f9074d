"""The trip example in real processes, which are killed at every write and inside every call."""

import collections
import json
import re
import time

import pytest
import trio

from examples import trip_booking
from supervisor import NotFound, open_runtime
from tests.supervisor.killing import instrument, kill
from tests.supervisor.world import forked, query
from tests.support import cli

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

HELD = ["hold H4", "hold FR72", "mail Your trip is held. It costs 265."]
CHASED = [*HELD, "mail Please pay 265 within two days."]
BOOKED, RELEASED = ["mail You are booked: ref-FR72 and ref-H4."], ["release FR72", "release H4"]
# What the traveller does once they have been chased, how the run ends, and its whole ledger.
STORIES = {
    "pay": ("done", CHASED + BOOKED),
    "ignore": ("failed", CHASED + RELEASED),
    "cancel": ("cancelled", CHASED + RELEASED),
}


class Trip:
    def __init__(self, folder, story):
        folder.mkdir()
        self.store, self.file, self.story = folder / "runs.db", folder / "ledger.jsonl", story
        self.skipped = 0  # The processes' clocks are so many seconds ahead.

    def ledger(self):
        lines = self.file.read_text().splitlines() if self.file.exists() else []
        return [f"{entry['did']} {entry['what']}" for entry in map(json.loads, lines)]

    def writes(self):
        rows = query(self.store, "SELECT kind, path FROM events")
        return [stable(f"{kind} {path}") for kind, path in rows]

    async def operate(self):
        """One command of an honest operator, who settles a doubt by reading the ledger."""
        trip = trip_booking.build(trip_booking.append_to(self.file))
        async with open_runtime([trip], self.store) as runtime:
            try:
                found = await runtime.get("r")
            except NotFound:
                return await runtime.run(trip, "A trip to Lisbon.", run_id="r")
            if found.pending:
                [doubt] = found.pending
                [what] = doubt.args.values()
                line = f"{doubt.tool.replace('undo_hold', 'release')} {what}"
                done = line in self.ledger()
                return await runtime.resolve("r", doubt.id, done=done, result=f"ref-{what}")
            if found.status == "waiting" and self.ledger() == CHASED:
                # A signal that was stored is never sent again, so one that is lost would show.
                if self.story == "pay" and "signal #signal" not in self.writes():
                    return await runtime.send("r", "paid", {"amount": 265})
                if self.story == "cancel":
                    return await runtime.cancel("r")
            return await runtime.resume("r")

    def command(self, target, fault, counts):
        def child(say):
            def reach(name):
                counts[name := stable(name)] += 1
                say("point", name, counts[name])
                if (name, counts[name]) == target:
                    fault()

            real = time.time
            time.time = lambda: real() + self.skipped
            instrument(reach)
            result = trio.run(self.operate)
            say("result", result.status, result.wake_at)

        return forked(child)[1]

    def play(self, target=None, fault=kill):
        """Go on to the end through a fault at the target. Returns the status and the points."""
        counts, points = collections.Counter(), []
        for _ in range(12):
            said = self.command(None if target in points else target, fault, counts)
            reached = [words[1:] for words in said if words[0] == "point"]
            counts.update(name for name, _ in reached)
            points += reached
            assert len(self.ledger()) == len(set(self.ledger())), "something ran twice"
            match said[-1]:
                case "result", "waiting", wake_at:
                    if self.story == "ignore" or self.ledger() == HELD:
                        self.skipped = wake_at - time.time()
                case "result", "done" | "failed" | "cancelled" as status, _:
                    assert target is None or target in points
                    return status, points
        raise AssertionError(f"The run never ended: {said}")


def stable(name):
    return re.sub(r"#signal/\w+", "#signal", name)


@pytest.mark.parametrize("story", STORIES)
def test_no_effect_or_undo_runs_twice_and_no_signal_is_lost_after_any_kill(tmp_path, story):
    clean = Trip(tmp_path / "clean", story)
    _, points = clean.play()
    # `started` and `stopped` are written by `create` and `stop`.
    writes = [write for write in clean.writes() if not write.startswith(("started", "stopped"))]
    names = {name for name, _ in points}
    assert {f"{side} {write}" for write in writes for side in ("before", "after")} <= names
    assert {"before stop", "after stop", "after elapsed trip/6"} <= names
    for number, point in enumerate(points):
        trip = Trip(tmp_path / str(number), story)
        assert (trip.play(point)[0], trip.ledger()) == STORIES[story], f"killed at {point}"


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize(
    "name", ["before wait trip/6", "after wait trip/6", "before stop", "after stop"]
)
def test_a_signal_from_another_process_that_races_the_parking_is_received(
    tmp_path, name, is_killed
):
    trip = Trip(tmp_path / "trip", "ignore")

    def send():
        sent = cli("send", "r", "paid", '{"amount": 265}', "--store", trip.store, cwd=tmp_path)
        assert sent.returncode in (0, 3), sent.stderr
        if is_killed:
            kill()

    status, _ = trip.play((name, 1), send)
    assert (status, trip.ledger()) == ("done", HELD + BOOKED)
    if not is_killed and name != "after stop":
        assert "stopped #2" not in trip.writes(), "it parked with a signal unread"
