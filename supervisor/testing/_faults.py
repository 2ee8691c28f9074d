"""Faults as plain data. Each strikes once, at the `nth` opportunity that matches it."""

from typing import Any, ClassVar, Self

import attrs

from subagents._core import at_least


def _known(fault: "Fault", _: object, kind: str) -> None:
    if kind not in fault.STORIES:
        raise ValueError(f"{kind!r} is no {type(fault).__name__}; use {', '.join(fault.STORIES)}.")


@attrs.frozen(repr=False)
class Fault:
    """The base of all faults. An unknown `kind`, or an `nth` below 1, raises ValueError."""

    # Each subclass maps its kinds to the wording with which a report describes them.
    STORIES: ClassVar[dict[str, str]]
    # For the kinds that read one of the subclass's own fields, this names it. It is a small number.
    _details: ClassVar[dict[str, str]] = {}

    kind: str = attrs.field(validator=_known)
    name: str | None = None
    nth: int = attrs.field(default=1, validator=at_least(1))
    # The kit's own strategies set this, to say that `check_recovery` may choose the place.
    _is_movable: bool = attrs.field(default=False, init=False, eq=False)

    def __repr__(self) -> str:
        more = [
            f"{field.name}={value!r}"
            for field in attrs.fields(type(self))[2:]
            if field.init and (value := getattr(self, field.name)) != field.default
        ]
        named = [repr(self.name)] if self.name is not None else []
        return f"{type(self).__name__}({', '.join([repr(self.kind), *named, *more])})"

    def _description(self, **details: Any) -> str:
        which = f" (time no. {self.nth})" if self.nth > 1 else ""
        return self.STORIES[self.kind].format(name=f"`{self.name}`", **details) + which

    def _pinned(self, name: str, nth: int) -> Self:
        """Return this fault tied to the place where it struck, so that it can be replayed."""
        return attrs.evolve(self, name=name, nth=nth)

    def _with_detail(self, number: int) -> Self:
        name = self._details.get(self.kind)
        changes: dict[str, Any] = {name: number} if name else {}
        return attrs.evolve(self, **changes)

    def _movable(self) -> Self:
        copy = attrs.evolve(self)
        object.__setattr__(copy, "_is_movable", True)
        return copy


@attrs.frozen(repr=False)
class ToolFault(Fault):
    """A tool call that goes wrong.

    Attributes:
        kind: `fail_before` or `fail_after` raises ConnectionError before or after the tool's work.
            `refuse` raises ToolError. `hang` lasts until the tool's timeout, or an hour.
            `drop_field` and `change_value` alter the result.
        name: The tool's name, `undo_NAME` for its undo, or None for any tool.
        nth: Which of the matching calls it strikes, from 1.
        field: The field of the result to drop or change, by its name or its position.
    """

    STORIES: ClassVar[dict[str, str]] = {
        "fail_before": "{name} raised before doing its work",
        "fail_after": "{name} did its work, then raised",
        "refuse": "{name} failed for good, with a ToolError",
        "hang": "{name} hung",
        "drop_field": "{name} left {field} out of its result",
        "change_value": "{name} returned another value for {field}",
    }
    _details: ClassVar[dict[str, str]] = {"drop_field": "field", "change_value": "field"}

    field: str | int = 0


@attrs.frozen(repr=False)
class ModelFault(Fault):
    """A model call that goes wrong.

    Attributes:
        kind: `rate_limit` fails one try, and `outage` lasts until the run is resumed. `garbage` and
            `cut_off` give an unusable reply.
        name: The name of the agent that calls the model, or None for any agent.
        nth: Which of the matching calls it strikes, from 1.
    """

    STORIES: ClassVar[dict[str, str]] = {
        "rate_limit": "the model of {name} was rate-limited",
        "outage": "the model of {name} was down until the run was resumed",
        "garbage": "the model of {name} replied with garbage",
        "cut_off": "the reply to {name} was cut off",
    }


@attrs.frozen(repr=False)
class BusFault(Fault):
    """A dispatch to a subagent that goes wrong.

    Attributes:
        kind: `delay`, `duplicate`, `reorder` or `lose_worker`.
        name: The subagent's name, or None for any subagent.
        nth: Which of the matching dispatches it strikes, from 1.
        writes: For `lose_worker`, how many journal writes the worker makes before it dies.
    """

    STORIES: ClassVar[dict[str, str]] = {
        "delay": "a dispatch to {name} was delayed",
        "duplicate": "a dispatch to {name} was delivered twice",
        "reorder": "a dispatch to {name} was overtaken by the next",
        "lose_worker": "the worker serving {name} died, and the dispatch was delivered again",
    }
    _details: ClassVar[dict[str, str]] = {"lose_worker": "writes"}

    writes: int = 0


@attrs.frozen(repr=False)
class Crash(Fault):
    """The process dies at a journal write, and the run is resumed.

    Attributes:
        kind: `before` or `after` the event is stored.
        name: The event's kind and path, as in "tool desk/1/pay", or None for any event.
        nth: Which of the matching writes it strikes, from 1.
    """

    STORIES: ClassVar[dict[str, str]] = {
        "before": "crash after {happened}, before {record} was stored",
        "after": "crash after {happened} and {record} was stored",
    }


@attrs.frozen(repr=False)
class Person(Fault):
    """What the simulated person does with a request. Without one of these, they approve it.

    Attributes:
        kind: `approve` or `reject`. `late` approves three days later from another process, and
            `early` approves while the run is still going.
        name: The tool that the request is about, or None for any request.
        nth: Which of the matching requests it applies to, from 1.
    """

    STORIES: ClassVar[dict[str, str]] = {
        "approve": "a person approved {name}",
        "reject": "a person rejected {name}",
        "late": "a person approved {name} three days later, from another process",
        "early": "a person approved {name} while the run was still going",
    }


@attrs.frozen(repr=False)
class Mistake(Fault):
    """A call that the model decides wrongly. The reply is changed before the agent reads it.

    Attributes:
        kind: `other_id` gives a neighbouring id, and `other_amount` another number. `skip_step`
            leaves the call out, and `repeat_step` makes it twice.
        name: The tool or the subagent that is called, or None for any.
        nth: Which of the matching calls in the models' replies it strikes, from 1.
        variant: Picks the argument, and the value that it gets.
    """

    STORIES: ClassVar[dict[str, str]] = {
        "other_id": "the model called {name} with {change}",
        "other_amount": "the model called {name} with {change}",
        "skip_step": "the model left out a call of {name}",
        "repeat_step": "the model called {name} twice",
    }
    _details: ClassVar[dict[str, str]] = {"other_id": "variant", "other_amount": "variant"}

    variant: int = 0


@attrs.frozen(repr=False)
class SignalFault(Fault):
    """A signal to a workflow that goes wrong.

    Attributes:
        kind: `overdue` arrives after its wait has timed out, or after three days if the wait has no
            time-out. `doubled` arrives twice.
        name: The signal's name, or None for any signal.
        nth: Which of the matching waits it strikes, from 1.
    """

    STORIES: ClassVar[dict[str, str]] = {
        "overdue": "the signal {name} came {when}",
        "doubled": "the signal {name} was sent twice",
    }


@attrs.frozen(repr=False)
class TimerFault(Fault):
    """A decision or a signal that races the deadline of a parked run.

    Attributes:
        kind: `just_in_time` is stored before the deadline, and the run is carried on only after it.
            `tie` is stored while another process wakes the run. `just_too_late` comes after the
            deadline, before anything has woken the run.
        name: A tool that has `expires`, a signal that is awaited with a `timeout`, or None for any.
        nth: Which of the matching requests or waits it strikes, from 1.
    """

    STORIES: ClassVar[dict[str, str]] = {
        "just_in_time": "{what} {name} came just before its deadline, and was read after it",
        "tie": "{what} {name} came at the very moment of its deadline",
        "just_too_late": "{what} {name} came just after its deadline, before the run had woken",
    }


MOST_DETAIL = 11
CONDITIONS = (Crash, ToolFault, ModelFault, BusFault, Person, SignalFault, TimerFault)
"""The faults that leave a model's decisions as they are. They are injected by default."""
