"""A plan's steps, as records."""

import functools
from collections.abc import Callable, Sequence

import attrs

from subagents._plans.references import (
    ITEM,
    PLACEHOLDER,
    from_version_1,
    key_path,
    keys_of,
    names_in,
)
from subagents._values.compare import PRESENCE
from subagents._values.json import Json, JsonObject, as_text, dumps

PLAN_VERSION = 2
TAKES = ("one", "all", "count", "sum")
# This takes the place of a tool's name in a step that calls nothing.
PICK = "pick"


@attrs.frozen
class Condition:
    """One entry of `when`, `expect` or `where`: `field` compared with `value` by `op`."""

    op: str
    field: str = ""
    value: Json = None

    @property
    def wants_absence(self) -> bool:
        """Whether it holds of a field that is null or not there."""
        return self.op in PRESENCE and (self.op == "exists") == (self.value is False)

    def __str__(self) -> str:
        is_bare = self.op in PRESENCE and self.value is not False
        wanted = "" if is_bare else f" {as_text(self.value)}"
        return f"{self.field or 'the result'} {self.op}{wanted}"


@attrs.frozen(slots=False)
class Step:
    """A call, a call for `each` item of a list, or a `pick` among the items of a list.

    docs/plans.md describes each field.
    """

    id: str
    tool: str = PICK
    args: JsonObject = attrs.field(factory=dict)
    why: str = ""
    expect: tuple[Condition, ...] = ()
    when: tuple[Condition, ...] = ()
    after: tuple[str, ...] = ()
    each: Json = None
    pick: Json = None
    where: tuple[Condition, ...] = ()
    min: str | None = None
    max: str | None = None
    take: str = "one"

    @classmethod
    def from_json(cls, data: JsonObject) -> "Step":
        fields = {name: data[name] for name in data if name in _FIELDS}
        for name in fields.keys() & {"expect", "when", "where"}:
            fields[name] = tuple(Condition(**condition) for condition in data[name])
        fields["after"] = tuple(data.get("after", ()))
        return cls(**fields)

    @property
    def source(self) -> Json:
        """The list that the step goes through, or None for a single call."""
        return self.pick if self.each is None else self.each

    @property
    def ranked_by(self) -> str | None:
        """The field that `min` or `max` names, if the step has either."""
        return self.max if self.min is None else self.min

    def item_values(self) -> list[Json]:
        """The parts of the step that are filled in anew for each item, if it has items."""
        if self.pick is None:
            return [self.args, _sides(self.when), [c.value for c in self.expect]]
        fields = [c.field for c in self.where]
        fields += [] if self.ranked_by is None else [self.ranked_by]
        return [[item_field(field) for field in fields], [c.value for c in self.where]]

    def step_values(self) -> list[Json]:
        """The parts of the step that are filled in once, outside any item."""
        if self.pick is None:
            return [self.each]
        return [self.pick, _sides(self.when), [c.value for c in self.expect]]

    def needs(self) -> list[str]:
        """The steps and inputs that must be there before this one starts."""
        return self._needs

    @functools.cached_property
    def _needs(self) -> list[str]:
        used = names_in([self.step_values(), self.item_values()])
        return list(dict.fromkeys([*used, *self.after]))


_FIELDS = attrs.fields_dict(Step)


def _sides(conditions: Sequence[Condition]) -> list[Json]:
    return [[condition.field, condition.value] for condition in conditions]


def item_field(field: str) -> str:
    """A field of `where`, `min` or `max` as a reference. A plain name is a field of the item."""
    if PLACEHOLDER.fullmatch(field):
        return field
    return ITEM + "".join("[*]" if key is None else key_path(key) for key in keys_of(field))


def steps_from(plan: JsonObject) -> list[Step]:
    """The steps of a stored plan of any version."""
    if plan.get("version", 1) == 1:
        return [Step.from_json(_upgraded(step)) for step in plan["steps"]]
    return [Step.from_json(step) for step in plan["steps"]]


def _upgraded(step: JsonObject) -> JsonObject:
    filled = step.keys() & {"args", "when", "expect"}
    return step | {name: from_version_1(step[name]) for name in filled}


def details(step: Step, show: Callable[[Json], str] = dumps) -> str:
    """All that a step says besides its id, its tool and its arguments, for a person to read."""

    def condition(c: Condition) -> str:
        is_bare = c.op in PRESENCE and c.value is not False
        return f"{name(c.field) or 'the result'} {c.op}{'' if is_bare else f' {show(c.value)}'}"

    def name(value: Json) -> str:
        return show(value)[1:-1].replace('\\"', '"') if isinstance(value, str) else show(value)

    parts = []
    if step.pick is not None:
        taken = step.take if step.take in ("one", "all") else f"the {step.take}"
        parts.append(f"{taken} of {name(step.pick)}")
    if step.each is not None:
        parts.append(f"for each of {name(step.each)}")
    if step.where:
        parts.append(f"where {' and '.join(map(condition, step.where))}")
    if step.ranked_by is not None:
        end = "greatest" if step.min is None else "least"
        parts.append(f"with the {end} {name(step.ranked_by) or 'value'}")
    parts += (f"when {condition(c)}" for c in step.when)
    parts += (f"expect {condition(c)}" for c in step.expect)
    if step.after:
        parts.append(f"after {', '.join(step.after)}")
    return " ".join(parts)


def written(step: Step, show: Callable[[Json], str] = dumps) -> str:
    """The whole step on one line, without its id. `show` writes a value as JSON."""
    args = ", ".join(f"{name}={show(value)}" for name, value in step.args.items())
    head = PICK if step.pick is not None else f"{step.tool}({args})"
    return f"{head} {details(step, show)}".rstrip()
