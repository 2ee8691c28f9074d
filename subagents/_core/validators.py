"""Validators of agents' settings, whose messages name the remedy. Those of attrs do not."""

from collections.abc import Callable
from typing import Any

import attrs

Validator = Callable[[object, "attrs.Attribute[Any]", Any], None]


def is_text(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
    if not isinstance(value, str):
        raise TypeError(f"{field.name} is {value!r}; give text.")


def one_of(*choices: object) -> Validator:
    def check(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if value not in choices:
            raise ValueError(f"{field.name} is {value!r}; use {', '.join(map(repr, choices))}.")

    return check


def at_least(least: int) -> Validator:
    def check(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if not isinstance(value, int) or value < least:
            raise ValueError(f"{field.name} is {value!r}; give a whole number, {least} or more.")

    return check
