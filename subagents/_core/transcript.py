"""What a model is shown, kept inside its window, and asking again when a reply cannot be read."""

from collections.abc import Callable, Mapping, Sequence

import attrs

from subagents._core.context import AgentFailed, EngineContext, Unreadable
from subagents._core.events import ModelReply
from subagents._core.lenient_json import without_reasoning
from subagents._core.memory import Memory, Turn, WriteCalls
from subagents._core.model import LineGrammar, Message, Purpose, Reply, Request, ToolSpec
from subagents._core.paths import Path
from subagents._values.json import Json, JsonObject, as_text, dumps, encode, shorten

# How many times a model is asked for one usable reply.
TRIES = 3
_ATTEMPTS = range(1, TRIES + 1)
# This estimate is cautious for prose. The provider's own token count corrects it.
_BYTES_A_TOKEN = 3
_DIGITS = b"0123456789"
# Compaction cuts an old message down to this many characters.
_SHORTENED_LENGTH = 160
_STOPS = {
    "length": "The reply was cut off at the token limit. Send a shorter one.",
    "discard": "The reply did not follow the schema. Send it again.",
    "refusal": "The model refused to answer.",
}


def user(content: str) -> Message:
    return {"role": "user", "content": content}


def assistant(content: str) -> Message:
    return {"role": "assistant", "content": content}


def system(*parts: str) -> Message:
    return {"role": "system", "content": "\n\n".join(part for part in parts if part)}


def result_limit(context: EngineContext) -> int:
    """How many characters of results one turn may show."""
    return min(context.model.window * 3 // 5, 30_000)


def _room(context: EngineContext) -> int:
    """Return how many bytes a request may take, which is about 70% of the model's window."""
    return context.model.window * _BYTES_A_TOKEN * 7 // 10


def evidence_limit(context: EngineContext) -> int:
    """How many characters of evidence a task may hold, until the provider says it is too many."""
    return _room(context) // 2


def brief(task: str, inputs: Mapping[str, Json], limit: int = 4000) -> str:
    """Return the task followed by the run's inputs, which share about `limit` characters."""
    share = max(limit // max(len(inputs), 1), 100)
    lines = [f"{name}: {shorten(as_text(value), share)}" for name, value in inputs.items()]
    return "\n".join([task, "Inputs:", *lines]) if lines else task


def _size_of(messages: Sequence[Message]) -> int:
    """Estimate the size in bytes. A digit counts as a whole token, as it is one to some models."""
    data = encode(messages)
    return _BYTES_A_TOKEN * len(data) - (_BYTES_A_TOKEN - 1) * len(data.translate(None, _DIGITS))


class Transcript:
    """The messages that a model is sent: a fixed head, then turns that may be compacted.

    The head is `lead` (instructions and examples), the conversation so far, and the task. A task
    that holds evidence is given as a function, which takes the number of characters that the
    evidence may use, so that it can shrink too. `history` replaces the agent's own, and `Memory`
    explains `write_calls`.
    """

    def __init__(
        self,
        context: EngineContext,
        lead: Sequence[Message],
        task: str | Callable[[int], str],
        write_calls: WriteCalls | None = None,
        history: Sequence[Turn] | None = None,
    ) -> None:
        self._context = context
        self._room = _room(context)
        self._lead = lead
        self._memory: Memory | None = None
        if history := context.history if history is None else history:
            room = max(self._room - _size_of(lead), 0) // 2
            self._memory = Memory(history, room, _size_of, write_calls)
        self._task = task
        self._turns: list[Sequence[Message]] = []
        self._dropped = 0
        self._rebuild()

    def _rebuild(self) -> None:
        task = self._task if isinstance(self._task, str) else self._task(self._room // 2)
        if self._dropped:
            task += f"\n\n(Your first {self._dropped} turns on this task are left out for room.)"
        # This must be a new list, because earlier requests still refer to the old one.
        self._log = [*self._lead, *(self._memory.messages(task) if self._memory else [user(task)])]
        self._log += (message for turn in self._turns for message in turn)
        self._size = _size_of(self._log)

    def lead_with(self, lead: Sequence[Message]) -> None:
        """Replace the instructions and examples that open the transcript."""
        self._lead = lead
        self._rebuild()

    def add(self, *turn: Message) -> None:
        """Add a reply with what came of it. They are kept or dropped together."""
        self._turns.append(turn)
        self._log += turn
        self._size += _size_of(turn)

    def _compact(self, target: int) -> bool:
        """Shorten old messages, then drop the oldest turns, aiming for a size of `target`.

        Returns whether the transcript became any smaller.
        """
        before = self._size
        self._turns = [
            *([_shortened(m, _SHORTENED_LENGTH) for m in turn] for turn in self._turns[:-1]),
            *self._turns[-1:],
        ]
        self._rebuild()
        if self._memory and self._memory.forget(self._size - target):
            self._rebuild()
        count = 0
        while self._size > target and count < len(self._turns) - 1:
            self._size -= _size_of(self._turns[count])
            count += 1
        del self._turns[:count]
        self._dropped += count
        if self._size > self._room and self._turns:
            limit = max(_SHORTENED_LENGTH, max(len(m["content"]) for m in self._turns[0]) // 2)
            self._turns = [[_shortened(m, limit) for m in self._turns[0]]]
            # Reasoning has to go back with its calls, so it is the last thing to be given up.
            if len(encode(self._turns[0][0].get("verbatim"))) > self._room // 4:
                self._turns[0][0].pop("verbatim", None)
        self._rebuild()
        return self._size < before

    def _note_tokens(self, count: int) -> None:
        """If the provider counts the window as over 70% full, the request may grow no more."""
        if count * 10 > self._context.model.window * 7:
            self._room = min(self._room, self._size)

    def _shrink(self) -> list[Message] | None:
        """Return fewer messages after the provider refused these, or None if that cannot be."""
        self._room = min(self._room, self._size) * 2 // 3
        return self._log if self._compact(self._room * 2 // 3) else None

    async def ask(
        self,
        name: Path,
        purpose: Purpose,
        read: Callable[[str, Reply], Json],
        tools: Sequence[ToolSpec] = (),
        schema: JsonObject | None = None,
        varied: bool = False,
        lines: LineGrammar | None = None,
        retries_at: Path | None = None,
    ) -> ModelReply:
        """Ask the model until `read` accepts a reply, and return that reply.

        `read` gets the text without its reasoning, and the whole reply. If it raises Unreadable,
        the model is shown the fault and asked again. The first try is journaled at `name`, and
        later ones are numbered from `retries_at`, which is `name` by default.

        Raises:
            AgentFailed: The tries ran out, or middleware denied the call.
        """
        refused: tuple[str, ...] = ()
        for attempt in _ATTEMPTS:
            if self._size > self._room:
                self._compact(self._room // 2)
            request = Request(purpose, self._log, tools, schema, varied, lines=lines)
            place = name if attempt == 1 else (retries_at or name).nth_try(attempt)
            question = _Question(self, request, read)
            said = await self._context.ask(place, request, question.read_whole, question.shrink)
            if said.fault is None:
                return said
            if said.stop == "denied":
                raise AgentFailed("denied", said.fault)
            shown = said.text or dumps(said.calls or "")
            self.add(assistant(shorten(shown, 2000)), user(_ask_again(said.fault, shown, refused)))
            refused += (shown,)
        raise AgentFailed(
            "invalid_output", f"No usable reply from the model in {TRIES} tries. {said.fault}"
        )


@attrs.define
class _Question:
    """A request, with the two callbacks that `EngineContext.ask` takes."""

    transcript: Transcript
    request: Request
    read: Callable[[str, Reply], Json]

    def read_whole(self, reply: Reply) -> Json:
        if reply.stop != "stop":
            raise Unreadable(_STOPS[reply.stop])
        if reply.input_tokens:
            self.transcript._note_tokens(reply.input_tokens)
        return self.read(without_reasoning(reply.text), reply)

    def shrink(self) -> Request | None:
        log = self.transcript._shrink()
        return None if log is None else attrs.evolve(self.request, log=log)


def _ask_again(fault: str, reply: str, refused: Sequence[str]) -> str:
    """Return the message that follows a refused reply.

    The wording changes for the last try, because a model that is told the same thing again tends to
    give the same reply again.
    """
    if not refused:
        return f"{fault} Nothing was run."
    how = "is the very reply that was refused" if reply in refused else "is refused too"
    return f"That {how}. This is the last try, so take another approach. {fault} Nothing was run."


def _shortened(message: Message, limit: int) -> Message:
    """Copy a message, cutting its text at about `limit` characters."""
    cut = message.copy()
    if len(cut["content"]) > limit + 20:
        cut["content"] = cut["content"][:limit] + "… [cut for room]"
    return cut
