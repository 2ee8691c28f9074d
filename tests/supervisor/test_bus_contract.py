"""What every bus must do. The PostgreSQL form is served by a real consumer, as in a worker."""

import contextlib

import attrs
import pytest
import trio

from subagents._core.events import Failure
from supervisor import JournalError
from supervisor._postgres.consumer import Consumer
from supervisor._stores import bus_of, open_journal
from supervisor.bus._bus import Dispatch, Recipient, Report
from supervisor.bus._local import LocalBus
from tests.postgres import sql
from tests.supervisor.world import until


class Line:
    """A run that sends dispatches to one agent over a bus."""

    signals = 0

    def __init__(self, journal, bus, lease, nursery):
        self.journal, self.bus, self.lease, self.nursery = journal, bus, lease, nursery

    async def has_finished(self, path):
        return await self.journal.find("r", path, "finished") is not None

    def serve(self, handler, limit=10):
        """As the engine does, the handler journals a final report before it sends it."""

        async def handle(dispatch):
            report = await handler(dispatch)
            if report.state == "finished":
                await self.journal.append("r", dispatch.path, "finished", {})
            return report

        def deliver(message):
            return self.bus.deliver(message.lease, message.dispatch, handle, self.signals, False)

        self.recipient = Recipient(handle, limit, handle, lambda change: None)
        if self.bus.has_workers:
            consumer = Consumer(self.bus, {"leaf": limit}, deliver, 30, lambda said: None)
            self.nursery.start_soon(consumer.run)

    async def send(self, number=1, task="Rest."):
        dispatch = Dispatch("r", f"top/{number}/leaf", ("top", "leaf"), task, "00-ab-cd-01")
        with trio.fail_after(60):
            return await self.bus.send(self, dispatch, self.recipient)


@pytest.fixture(params=["local", "postgresql"])
def address(request):
    return request.getfixturevalue("database") if request.param == "postgresql" else None


@pytest.fixture
async def line(address):
    async with contextlib.aclosing(await open_journal(address)) as journal:
        await journal.create("r", {"agent": "top", "task": "Go."})
        async with trio.open_nursery() as nursery:
            bus = bus_of(journal, LocalBus(nursery))
            yield Line(journal, bus, await journal.acquire("r"), nursery)
            nursery.cancel_scope.cancel()


REPORTS = [Report("finished"), Report("waiting"), Report("halted", Failure("budget", "Spent, é."))]


@pytest.mark.parametrize("report", REPORTS, ids=lambda report: report.state)
async def test_a_dispatch_arrives_whole_and_its_report_comes_back(line, report):
    arrived, task = [], "Rest \x00 'a' \"é\"\n" * 2000

    async def handler(dispatch):
        arrived.append(attrs.astuple(dispatch, recurse=False))
        return report

    line.serve(handler)
    assert await line.send(task=task) == report
    assert arrived == [("r", "top/1/leaf", ("top", "leaf"), task, "00-ab-cd-01", None, 0)]


async def test_a_dispatch_that_did_not_finish_is_served_again_when_it_is_sent_again(line):
    reports = REPORTS.copy()

    async def handler(dispatch):
        return reports.pop()

    line.serve(handler)
    assert [await line.send() for _ in REPORTS] == REPORTS[::-1]


async def test_dispatches_are_served_at_once_up_to_the_limit_and_each_gets_its_own_report(line):
    serving, counts, gate, reports = set(), [], trio.Event(), {}

    async def handler(dispatch):
        serving.add(dispatch.path)
        counts.append(len(serving))
        await gate.wait()
        serving.remove(dispatch.path)
        return Report("halted", Failure("echo", dispatch.task))

    async def send(number):
        reports[number] = (await line.send(number, str(number))).error.message

    line.serve(handler, limit=3)
    async with trio.open_nursery() as nursery:
        for number in range(8):
            nursery.start_soon(send, number)
        await until(lambda: len(serving) >= 3)
        await trio.sleep(0.1)
        gate.set()
    assert (max(counts), len(counts)) == (3, 8)
    assert reports == {number: str(number) for number in range(8)}


async def test_once_dispatches_are_withdrawn_none_is_served_or_will_be(line):
    began, ended = [], []

    async def handler(dispatch):
        began.append(dispatch.path)
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(0.2)  # This stands for an effect that is allowed to finish.
            ended.append(dispatch.path)

    line.serve(handler, limit=1)
    async with trio.open_nursery() as nursery:
        for number in range(3):
            nursery.start_soon(line.send, number)
        await until(lambda: began)
        nursery.cancel_scope.cancel()
    await line.bus.withdraw(line.lease)
    assert ended == began
    await trio.sleep(0.3)
    assert len(began) == 1


@pytest.mark.parametrize("address", ["postgresql"], indirect=True)
async def test_a_dispatch_is_journaled_and_queued_together_or_not_at_all(line, address):
    written = (
        "SELECT (SELECT xmin::text FROM supervisor_events WHERE kind = 'queued'),"
        " (SELECT xmin::text FROM supervisor_messages WHERE path <> '')"
    )
    line.recipient = None
    sql(address, "ALTER TABLE supervisor_messages ADD CONSTRAINT refuses CHECK (path = '')")
    with pytest.raises(JournalError):
        await line.send()
    assert sql(address, written) == [(None, None)]

    sql(address, "ALTER TABLE supervisor_messages DROP CONSTRAINT refuses")
    line.nursery.start_soon(line.send)
    await until(lambda: sql(address, written) != [(None, None)])
    [(event_transaction, message_transaction)] = sql(address, written)
    assert event_transaction == message_transaction
    queued = await line.journal.find("r", "top/1/leaf", "queued")
    assert queued.data == {"agent": "leaf", "task": "Rest."}
