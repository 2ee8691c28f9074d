"""Faults as plain data. Each strikes once, at the `nth` chance that matches it."""

from typing import Any, ClassVar, Self

import attrs

from subagents._core import at_least


def _known(fault: "Fault", _: object, kind: str) -> None:
    if kind not in fault.STORIES:
        raise ValueError(f"{kind!r} is no {type(fault).__name__}; use {', '.join(fault.STORIES)}.")


@attrs.frozen(repr=False)
class Fault:
    STORIES: ClassVar[dict[str, str]]

    kind: str = attrs.field(validator=_known)
    name: str | None = None  # None matches any
    nth: int = attrs.field(default=1, validator=at_least(1))

    def __repr__(self) -> str:
        more = [
            f"{field.name}={value!r}"
            for field in attrs.fields(type(self))[2:]
            if (value := getattr(self, field.name)) != field.default
        ]
        named = [repr(self.name)] if self.name is not None else []
        return f"{type(self).__name__}({', '.join([repr(self.kind), *named, *more])})"

    def _story(self, **details: Any) -> str:
        which = f" (no. {self.nth})" if self.nth > 1 else ""
        return self.STORIES[self.kind].format(name=f"`{self.name}`", **details) + which

    def _pinned(self, name: str, nth: int) -> Self:
        return attrs.evolve(self, name=name, nth=nth)


@attrs.frozen(repr=False)
class ToolFault(Fault):
    """`name` is a tool's. `field` picks a field of the result, by its name or its position."""

    STORIES: ClassVar[dict[str, str]] = {
        "fail_before": "{name} raised before doing its work",
        "fail_after": "{name} did its work, then raised",
        "refuse": "{name} failed for good, with a ToolError",
        "hang": "{name} hung",
        "drop_field": "{name} left {field} out of its result",
        "change_value": "{name} returned another value for {field}",
    }

    field: str | int = 0


@attrs.frozen(repr=False)
class ModelFault(Fault):
    """`name` is that of the agent that asks."""

    STORIES: ClassVar[dict[str, str]] = {
        "rate_limit": "the model of {name} was rate-limited",
        "outage": "the model of {name} was down until the run was resumed",
        "garbage": "the model of {name} replied with garbage",
        "cut_off": "the reply to {name} was cut off",
    }


@attrs.frozen(repr=False)
class BusFault(Fault):
    """`name` is a subagent's. A worker is lost after so many journal `writes`."""

    STORIES: ClassVar[dict[str, str]] = {
        "delay": "a dispatch to {name} was delayed",
        "duplicate": "a dispatch to {name} was delivered twice",
        "reorder": "a dispatch to {name} was overtaken by the next",
        "lose_worker": "the worker serving {name} died, and the dispatch was delivered again",
    }

    writes: int = 0


@attrs.frozen(repr=False)
class Crash(Fault):
    """The process dies before or after a journal write, and the run is resumed.

    `name` is the event's kind and path, as in "tool desk/1/pay".
    """

    STORIES: ClassVar[dict[str, str]] = {
        "before": "crash after {happened}, before {record} was stored",
        "after": "crash after {happened} and {record} was stored",
    }


@attrs.frozen(repr=False)
class Person(Fault):
    """What a person does with a request about the tool `name`. Otherwise they approve."""

    STORIES: ClassVar[dict[str, str]] = {
        "approve": "a person approved {name}",
        "reject": "a person rejected {name}",
        "late": "a person approved {name} three days later, from another process",
        "early": "a person approved {name} while the run was still going",
    }
