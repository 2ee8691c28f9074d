"""The bus inside one process: a bounded mailbox for each subagent."""

import contextvars
import weakref

import attrs
import trio

from supervisor.bus._bus import Bus, Dispatch, Recipient, Report, Sender
from supervisor.journal._journal import Lease

QUEUE_BOUND = 256


@attrs.define
class _Message:
    dispatch: Dispatch
    recipient: Recipient
    context: contextvars.Context = attrs.field(factory=contextvars.copy_context)
    scope: trio.CancelScope = attrs.field(factory=trio.CancelScope)
    answered: trio.Event = attrs.field(factory=trio.Event)
    is_taken: bool = False
    answer: Report | Exception | None = None


class _Mailbox:
    def __init__(self, limit: int) -> None:
        self.send, self.receive = trio.open_memory_channel[_Message](QUEUE_BOUND)
        self.free_slots = limit


class LocalBus(Bus):
    """A runtime's mailboxes, which its runs share.

    An agent waits only on agents below it, and each has slots of its own, so none can deadlock.
    """

    name = "trio"

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._boxes: weakref.WeakKeyDictionary[object, _Mailbox] = weakref.WeakKeyDictionary()

    async def send(self, sender: Sender, dispatch: Dispatch, recipient: Recipient) -> Report:
        if (box := self._boxes.get(recipient.agent)) is None:
            box = self._boxes[recipient.agent] = _Mailbox(recipient.limit)
        message = _Message(dispatch, recipient)
        recipient.on_queue_change(1)
        try:
            try:
                box.send.send_nowait(message)
            except trio.WouldBlock:
                await box.send.send(message)
            self._hand_out(box)
            await message.answered.wait()
        except BaseException:
            await self._take_back(message)
            raise
        if message.answer is None:  # Ctrl-C reached the handler, and is about to cancel this task.
            await trio.lowlevel.checkpoint_if_cancelled()
        if not isinstance(message.answer, Report):
            raise message.answer or RuntimeError("The runtime was closed while a run was going on.")
        return message.answer

    async def withdraw(self, lease: Lease) -> None:
        """There is nothing to do, as a `send` that is cancelled waits for its handler to stop."""

    async def _take_back(self, message: _Message) -> None:
        message.scope.cancel()
        if not message.is_taken:
            return message.recipient.on_queue_change(-1)
        with trio.CancelScope(shield=True):
            await message.answered.wait()

    def _hand_out(self, box: _Mailbox) -> None:
        while box.free_slots:
            try:
                message = box.receive.receive_nowait()
            except trio.WouldBlock:
                return
            if not message.scope.cancel_called:
                box.free_slots -= 1
                message.is_taken = True
                message.recipient.on_queue_change(-1)
                message.context.run(self._nursery.start_soon, self._deliver, box, message)

    async def _deliver(self, box: _Mailbox, message: _Message) -> None:
        try:
            with message.scope:
                message.answer = await message.recipient.handle(message.dispatch)
        except Exception as error:  # It belongs to the sender's run, and must not end the runtime.
            message.answer = error
        finally:
            box.free_slots += 1
            message.answered.set()
            self._hand_out(box)
