"""Paths, which name every place in a run. No other module builds one or takes one apart.

A path depends only on what the agents decided, never on which task happened to run first. That is
what lets a resumed run find its earlier results. Paths are stored, so their forms can never
change. docs/journal.md lists them.
"""

import os
import re
from collections.abc import Iterator, Sequence

from subagents._values.json import JsonObject

_ASKED_AGAIN = "/#ask"
_UNDO = "#undo"
_FIRST_CALL = ".1"
_LATER_TRY = re.compile(r"(.*)\.(\d)")
_NUMBER = re.compile(r"\d+")


class Path(str):
    """A place in a run, such as `desk/1/billing/plan2/E4`, or the same relative to an agent.

    It compares and hashes as its text. Users and stores are given `str(path)`, since some
    serialisers refuse a subclass of `str`.
    """

    __slots__ = ()

    def __truediv__(self, name: str) -> "Path":
        return Path("/".join((self, name)) if self else name)

    @property
    def name(self) -> str:
        """The last part."""
        return self.rpartition("/")[2]

    @property
    def parent(self) -> "Path":
        """All but the last part. The parent of the top agent is the run."""
        return Path(self.rpartition("/")[0])

    @property
    def parents(self) -> Iterator["Path"]:
        """The paths above this one, nearest first, without the run's own."""
        path = self
        while path := path.parent:
            yield path

    @property
    def sort_key(self) -> str:
        """Sorting by this puts `E2` before `E10`."""
        return _NUMBER.sub(lambda number: number[0].zfill(9), self)

    def is_under(self, other: str) -> bool:
        """Whether this path is below the other. Every path of a call is below the run's."""
        return self.startswith(f"{other}/" if other else "")

    def relative_to(self, agent: str) -> "Path":
        return Path(self.removeprefix(f"{agent}/"))

    def loop_under(self, agent: "Path") -> "Path":
        """The plan or the ReAct loop of that agent to which this call belongs.

        The agent's own loop numbers its turns. A plan or a fallback has a name instead.
        """
        first = self.relative_to(agent).partition("/")[0]
        return agent if first[0].isdigit() else agent / first

    def nth_try(self, number: int) -> "Path":
        """Where a model is asked the same thing for the nth time: `plan1`, then `plan1.2`."""
        return self if number == 1 else Path(f"{self}.{number}")

    def split_try(self) -> tuple["Path", int]:
        """The reverse of `nth_try`: the path of the first try, and the number of this one."""
        found = _LATER_TRY.fullmatch(self)
        return (Path(found[1]), int(found[2])) if found else (self, 1)

    @property
    def with_call_number(self) -> "Path":
        """This path with `.1` appended, from which the later tries of an `llm` call are numbered.

        They stand at `3/llm.1.2` and so on, and cannot collide with the second call, `3/llm.2`.
        """
        return Path(self + _FIRST_CALL)

    @property
    def without_call_number(self) -> "Path":
        return Path(self.removesuffix(_FIRST_CALL))

    def nth_request(self, number: int) -> "Path":
        """Where a person is asked about this call or plan for the nth time."""
        return self if number == 1 else Path(f"{self}{_ASKED_AGAIN}{number}")

    @property
    def subject(self) -> "Path":
        """The reverse of `nth_request`: the call or the plan that a request is about."""
        return Path(self.partition(_ASKED_AGAIN)[0])

    def nth_prompt(self, number: int) -> "Path":
        """Where the nth request that this model call sent is stored."""
        return self / f"#prompt{number}"

    def nth_error(self, number: int) -> "Path":
        """Where the nth failed try of this model call is stored."""
        return self / f"#error{number}"

    @property
    def undo(self) -> "Path":
        """Where the effect that was called here is undone."""
        return self / _UNDO

    @property
    def is_undo(self) -> bool:
        return self.endswith(_UNDO)

    @property
    def effect_key(self) -> str:
        """The reverse of `attempt_path`: the key of the effect that is attempted here."""
        return self.split("/")[1]


RUN = Path("")
"""The path of the run as a whole."""


def execution_path(number: int) -> Path:
    """Where the `resumed` and `stopped` events of a run's nth execution stand."""
    return Path(f"#{number}")


def signal_path() -> Path:
    """A new place for a signal. It is random, since senders do not know of each other."""
    return Path(f"#signal/{os.urandom(8).hex()}")


def part_path(digest: str) -> Path:
    """Where a message, a list of tools or a schema is stored, once for all of a run's prompts."""
    return Path(f"#part/{digest}")


def attempt_path(key: str, number: int) -> Path:
    """Where the nth attempt at an effect stands."""
    return Path(f"effect/{key}/{number}")


def action_paths(turn: Path, actions: Sequence[JsonObject]) -> dict[Path, JsonObject]:
    """The actions of a ReAct turn by their paths: `3/search`, then `3/search.2`."""
    if len(actions) == 1:
        return {turn / actions[0]["tool"]: actions[0]}
    placed: dict[Path, JsonObject] = {}
    counts: dict[str, int] = {}
    for action in actions:
        name = action["tool"]
        counts[name] = count = counts.get(name, 0) + 1
        placed[turn / (name if count == 1 else f"{name}.{count}")] = action
    return placed
