"""The bus inside one process: a bounded mailbox for each subagent."""

import contextvars
import weakref
from collections.abc import Awaitable, Callable

import attrs
import trio

from supervisor.bus._bus import Dispatch, Report

QUEUE_BOUND = 256
Handler = Callable[[Dispatch], Awaitable[Report]]


@attrs.define
class _Letter:
    dispatch: Dispatch
    handle: Handler
    context: contextvars.Context = attrs.field(factory=contextvars.copy_context)
    scope: trio.CancelScope = attrs.field(factory=trio.CancelScope)
    answered: trio.Event = attrs.field(factory=trio.Event)
    taken: bool = False
    answer: Report | Exception | None = None


class _Mailbox:
    def __init__(self, limit: int) -> None:
        self.send, self.receive = trio.open_memory_channel[_Letter](QUEUE_BOUND)
        self.free = limit


class Mailboxes:
    """A runtime's mailboxes, shared by its runs.

    An agent waits only on agents below it, and each has slots of its own, so none can deadlock.
    """

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._boxes: weakref.WeakKeyDictionary[object, _Mailbox] = weakref.WeakKeyDictionary()

    async def post(
        self, addressee: object, limit: int, dispatch: Dispatch, handle: Handler
    ) -> Report:
        """Wait for room, then for the report. If cancelled, wait for the handler to stop."""
        box = self._boxes.get(addressee) or self._boxes.setdefault(addressee, _Mailbox(limit))
        letter = _Letter(dispatch, handle)
        try:
            box.send.send_nowait(letter)
        except trio.WouldBlock:
            await box.send.send(letter)
        self._hand_out(box)
        try:
            await letter.answered.wait()
        except BaseException:
            letter.scope.cancel()
            if letter.taken:
                with trio.CancelScope(shield=True):
                    await letter.answered.wait()
            raise
        if letter.answer is None:  # Ctrl-C reached the handler, and is on its way up by itself
            await trio.lowlevel.checkpoint_if_cancelled()
        if not isinstance(letter.answer, Report):
            raise letter.answer or RuntimeError("The runtime was closed while a run was going on.")
        return letter.answer

    def _hand_out(self, box: _Mailbox) -> None:
        while box.free:
            try:
                letter = box.receive.receive_nowait()
            except trio.WouldBlock:
                return
            if not letter.scope.cancel_called:
                box.free -= 1
                letter.taken = True
                letter.context.run(self._nursery.start_soon, self._deliver, box, letter)

    async def _deliver(self, box: _Mailbox, letter: _Letter) -> None:
        try:
            with letter.scope:
                letter.answer = await letter.handle(letter.dispatch)
        except Exception as error:  # it belongs to the sender's run, not to the runtime
            letter.answer = error
        finally:
            box.free += 1
            letter.answered.set()
            self._hand_out(box)
