"""What is tested, and one way in which it may go."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypedDict

import attrs

from subagents._core import Middleware
from subagents._values import Json
from subagents.models import Model
from supervisor._budget import BudgetLike
from supervisor._engine.opening import RunOptions
from supervisor._history.state import RunState
from supervisor.testing._faults import Fault
from supervisor.testing._recorded import RecordedRun

Task = str | Sequence[str] | RecordedRun
Place = tuple[str, str]
"""A run's id, and a path in that run."""

_NAME = "simulated"


class Setting(TypedDict, total=False):
    """The options that `simulate` and `check_recovery` share. `simulate` describes them."""

    inputs: Any
    deps: Any
    budget: BudgetLike
    model: Model
    answer: Callable[[str], str]
    signals: Mapping[str, Any] | Sequence[tuple[str, Any]]
    history: Sequence[tuple[str, Any]]
    middleware: Sequence[Middleware]


@attrs.frozen
class Turn:
    """One run of a case. `recorded` is the real run that it follows, if there is one."""

    run_id: str
    task: str
    options: RunOptions
    recorded: RunState | None = None


@attrs.frozen
class Scenario:
    """All that decides how a simulation goes.

    Attributes:
        faults: The faults to inject.
        seed: Picks the order of tasks, and what an `ArbitraryModel` draws.
        replies: Replies that are settled beforehand, in the form of a script's. If there are any,
            they stand in for every model that has no script.
        may_draw: Whether an `ArbitraryModel` draws the other replies.
    """

    faults: Sequence[Fault] = ()
    seed: int = 0
    replies: Mapping[Place, Json] = attrs.field(factory=dict)
    may_draw: bool = True


class Case:
    """A task, a conversation or a recording, with the options of its runs."""

    def __init__(self, task: Task, setting: Setting) -> None:
        if unknown := setting.keys() - Setting.__annotations__.keys():
            raise TypeError(f"A simulation has no option {min(unknown)!r}.")
        self.task = task
        self.setting = setting
        self.recording = task if isinstance(task, RecordedRun) else None
        signals = setting.get("signals", ())
        self.signals = list(signals.items() if isinstance(signals, Mapping) else signals)
        if not all(isinstance(each, list | tuple) and len(each) == 2 for each in self.signals):
            raise TypeError(
                'signals maps names to values, as in {"paid": 265}, or lists such pairs.'
            )
        if not callable(setting.get("answer", str)):
            raise TypeError('answer is a function of the question, such as lambda _: "yes".')
        if isinstance(task, RecordedRun):
            self.is_conversation = task._states[0].started.conversation is not None
            starts = [(state.started.task, state) for state in task._states]
            self.turns = self._turns(starts)
        else:
            self.is_conversation = not isinstance(task, str)
            self.turns = self._turns((text, None) for text in _texts(task))
        self.by_id = {turn.run_id: turn for turn in self.turns}

    def _turns(self, starts: Iterable[tuple[str, RunState | None]]) -> list[Turn]:
        turns = []
        for number, (task, recorded) in enumerate(starts, 1):
            run_id = f"{_NAME}-{number}" if self.is_conversation else _NAME
            options: dict[str, Any] = {"conversation": _NAME if self.is_conversation else None}
            if recorded is not None:
                # Tools may go by these ids, and the recorded replies may quote them.
                started, run_id = recorded.started, recorded.run_id
                options = {"conversation": started.conversation, "inputs": started.inputs}
                options |= {"history": started.history, "budget": recorded.settings.budget}
            shared = self.setting.keys() & RunOptions.__annotations__.keys()
            options |= {name: value for name, value in self.setting.items() if name in shared}
            turns.append(Turn(run_id, task, RunOptions(run_id=run_id, **options), recorded))  # type: ignore[typeddict-item]
        return turns

    def check_agent(self, name: str, replies: Iterable[Place]) -> None:
        """Refuse what is meant for another agent, since the test would pass without using it."""
        meant = {path.partition("/")[0] for _, path in replies}
        meant |= {turn.recorded.root for turn in self.turns[-1:] if turn.recorded}
        if others := meant - {name}:
            raise ValueError(
                f"The replies are for the agent {min(others)}, and this one is {name}."
            )

    def placed(
        self, replies: Mapping[str, Json] | Sequence[Mapping[str, Json]]
    ) -> dict[Place, Json]:
        """Read the `replies` of `simulate`, which has a mapping for each turn of a conversation."""
        given = [replies] if isinstance(replies, Mapping) else replies
        if len(given) > len(self.turns) or not all(isinstance(each, Mapping) for each in given):
            raise TypeError(
                'replies maps paths to replies, as in {"clerk/1": "Done."}. For a conversation, '
                "give a list with one such mapping for each turn."
            )
        pairs = zip(self.turns, given, strict=False)
        return {(turn.run_id, path): reply for turn, own in pairs for path, reply in own.items()}

    def unplaced(self, replies: Mapping[Place, Json]) -> Json:
        """The reverse of `placed`."""
        by_turn = [
            {path: reply for (run_id, path), reply in replies.items() if run_id == turn.run_id}
            for turn in self.turns
        ]
        return by_turn if self.is_conversation else by_turn[0]


def _texts(task: str | Sequence[str]) -> Sequence[str]:
    texts = [task] if isinstance(task, str) else task
    if not (isinstance(texts, list | tuple) and texts and all(isinstance(t, str) for t in texts)):
        raise TypeError("The task is text, a list of texts for a conversation, or a RecordedRun.")
    return texts
