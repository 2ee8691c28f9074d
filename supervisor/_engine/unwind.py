"""The two ways in which the engine unwinds agents, and the one way to fan out.

To wait is to unwind with an exception, and to resume is to replay. So a run that waits holds no
task and no memory.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import trio

from subagents._values import Json, canonical, dumps, shorten

T = TypeVar("T")


class Waiting(Exception):
    """A person must decide something first, or a time or a signal must come."""

    is_pause = True


class Halt(Exception):
    """The whole run fails, unseen by agents, so that it can be resumed."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def mismatch(path: str, journaled: str, wanted: str) -> Halt:
    return Halt(
        "journal_mismatch",
        f"The code no longer fits the journal at {path}: the journal has {journaled}, and the code "
        f"{wanted}. Resume with the code that started the run, or cancel it.",
    )


def must_match(path: str, journaled: Sequence[Json], wanted: Sequence[Json]) -> None:
    if journaled != wanted and canonical(journaled) != canonical(wanted):
        before, now = (shorten(dumps(call)[1:-1], 200) for call in (journaled, wanted))
        raise mismatch(path, before, f"now asks for {now}")


async def gather(
    branches: Sequence[Callable[[], Awaitable[T]]], stop: Callable[[str, str], object]
) -> list[T]:
    """`stop` is told of a halt at once, so that the other branches start nothing new."""
    if len(branches) == 1:
        return [await branches[0]()]
    results: list[Any] = [None] * len(branches)
    errors: dict[int, Exception] = {}

    async def settle(index: int) -> None:
        try:
            results[index] = await branches[index]()
        except Exception as error:  # It is kept as a value, so that it cancels no other branch.
            errors[index] = error
            if isinstance(error, Halt):
                stop(error.kind, str(error))

    async with trio.open_nursery() as nursery:
        for index in range(len(branches)):
            nursery.start_soon(settle, index)
    if errors:
        rank = {Waiting: 2, Halt: 1}
        raise errors[min(errors, key=lambda index: (rank.get(type(errors[index]), 0), index))]
    return results
