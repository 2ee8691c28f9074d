"""The steps that the notation has been compiled to so far, and what its names stand for.

Every expression compiles to a value as a step would hold it: plain data with references in it.
"""

import ast
from collections.abc import Mapping

import attrs

from subagents._core.context import Unreadable
from subagents._core.tool import Tool
from subagents._plans.notation.source import python_name
from subagents._plans.parse import MAX_STEPS
from subagents._plans.references import (
    EVERY,
    ITEM,
    PLACEHOLDER,
    SAME_ITEM,
    name_of,
    path_of,
    references_in,
)
from subagents._plans.steps import Step
from subagents._plans.types import Types
from subagents._values.json import Json, JsonObject, dumps, shorten

_LARGEST_VALUE = 20_000


@attrs.frozen
class Scope:
    """The variables, conditions and loop that are in force at one line."""

    variables: Mapping[str, Json]
    # For each name that was assigned but cannot be used here, the reason why.
    hidden: Mapping[str, str] = attrs.field(factory=dict)
    # The conditions of the `if` statements around the line, other than those on a loop's item.
    when: tuple[JsonObject, ...] = ()
    # Inside a loop, the list of the items that reach the line.
    items: Json = None

    def assign(self, name: str, value: Json) -> "Scope":
        return attrs.evolve(self, variables={**self.variables, name: value})

    def hide(self, names: set[str], why: str) -> "Scope":
        """Return a scope without these variables, in which using one is refused with `why`."""
        kept = {name: value for name, value in self.variables.items() if name not in names}
        return attrs.evolve(
            self, variables=kept, hidden={**self.hidden, **dict.fromkeys(names, why)}
        )


def refusal(node: ast.AST, reason: str) -> Unreadable:
    """Make the error that quotes a piece of the plan and says why it is refused."""
    return Unreadable(f"`{shorten(ast.unparse(node).splitlines()[0], 80)}`: {reason}")


def is_reference(value: Json) -> bool:
    return isinstance(value, str) and PLACEHOLDER.fullmatch(value) is not None


def is_per_item(value: Json) -> bool:
    """Whether the value differs from one item of a loop to the next."""
    return any(
        name_of(reference) == ITEM or path_of(reference).startswith(SAME_ITEM)
        for reference in references_in(value)
    )


def bounded(node: ast.AST, value: Json) -> Json:
    """Return the value, or raise Unreadable if it is too large.

    With variables, a short plan can build an enormous value, so each is checked as it is built.
    """
    if len(dumps(value)) > _LARGEST_VALUE:
        raise refusal(node, f"a value may have {_LARGEST_VALUE:,} characters at most.")
    return value


class Draft:
    """The steps compiled so far. `first` is the number in the id of the first step."""

    def __init__(self, tools: Mapping[str, Tool], values: Mapping[str, Json], first: int) -> None:
        self.tools = {python_name(name): tool for name, tool in tools.items()} | dict(tools)
        self.steps: list[JsonObject] = []
        self.more = False
        self.types = Types(tools, values)
        self._first = first

    def add(self, scope: Scope, **step: Json) -> str:
        """Add a step under the scope's conditions, and return the reference to it."""
        if len(self.steps) >= MAX_STEPS:
            raise Unreadable(f"The plan has over {MAX_STEPS} steps. Send a shorter one.")
        step = {"id": f"E{self._first + len(self.steps)}", **step}
        if scope.when:
            step["when"] = list(scope.when)
        self.types.add(Step.from_json(step))
        self.steps.append(step)
        return f"#{step['id']}"

    def call(self, scope: Scope, tool: Tool, args: JsonObject) -> str:
        """Add a call, for each item if in a loop, and return a reference to its result."""
        if scope.items is None:
            return self.add(scope, tool=tool.name, args=args)
        made = self._same_read(scope, tool, args)
        return (made or self.add(scope, tool=tool.name, each=scope.items, args=args)) + SAME_ITEM

    def _same_read(self, scope: Scope, tool: Tool, args: JsonObject) -> str | None:
        """Return a reference to a step that has already made this read for these items, if any.

        This keeps `[f(x) for x in xs if f(x).ok]` from calling `f` twice. A read from before an
        effect is not reused.
        """
        lists = [scope.items]
        for step in [] if tool.effect or tool.inner else reversed(self.steps):
            if "tool" not in step:
                lists += [step["pick"]] if f"#{step['id']}" in lists else []
            elif self.tools[step["tool"]].effect:
                break
            elif (
                step.get("each") in lists
                and tuple(step.get("when", ())) == scope.when
                and (step["tool"], step["args"]) == (tool.name, args)
            ):
                return f"#{step['id']}"
        return None

    def type_of(self, scope: Scope, value: Json) -> JsonObject:
        return self.types.of(
            value, None if scope.items is None else self.types.item_of(scope.items)
        )

    def extend(self, scope: Scope, value: Json, path: str) -> str:
        """Return a reference to the part of a value at `path`.

        A literal list cannot take a path, and after `[*]` a path would apply to each item. In those
        cases a `pick` step is added first, to give the whole list a name.
        """
        if not is_reference(value) or EVERY in value:
            if is_per_item(value):
                raise Unreadable("Inside a loop, a list cannot be built and then indexed.")
            value = self.add(scope, pick=value, take="all")
        extended: str = value[:-2] + path + "}}" if value.endswith("}}") else value + path
        return extended

    def narrow(self, scope: Scope, condition: JsonObject, joins: bool = False) -> Scope:
        """Return the scope of the lines that run only if the condition holds.

        A condition on a loop's item becomes a `pick`, and any other becomes a `when`. `joins` means
        that the same `if` has already added a pick, to which this condition may be added.
        """
        if not is_per_item(condition):
            return attrs.evolve(scope, when=(*scope.when, condition))
        if joins and scope.items == f"#{self.steps[-1]['id']}":
            self.steps[-1]["where"].append(condition)
            return scope
        return attrs.evolve(
            scope, items=self.add(scope, pick=scope.items, where=[condition], take="all")
        )

    def collect(self, scope: Scope, value: Json) -> str:
        """Return a reference to the list of this value for every item that reaches the scope."""
        reference = PLACEHOLDER.fullmatch(value) if isinstance(value, str) else None
        if reference is None or not is_per_item(value):
            raise Unreadable(
                "A list made in a loop can hold only the items, the results of a call, or one "
                "field of these."
            )
        name, path = name_of(reference), path_of(reference).removeprefix(SAME_ITEM)
        whole = scope.items if name == ITEM else f"#{name}"
        if name != ITEM and self.step(name).get("each") != scope.items:
            is_left = {"field": f"{scope.items}{SAME_ITEM}", "op": "exists"}
            whole = self.add(scope, pick=whole, where=[is_left], take="all")
        return self.extend(scope, whole, EVERY + path) if path else whole

    def step(self, name: str) -> JsonObject:
        """The step of this plan that has this id, or an empty one."""
        return next((step for step in reversed(self.steps) if step["id"] == name), {})

    def take(self, scope: Scope, source: Json, **how: Json) -> str:
        """Add a `pick` from the source, and return a reference to it.

        If the source is the latest step, and is a filter that no variable names, the two are
        merged.
        """
        last = self.steps[-1] if self.steps else {}
        is_unnamed = source not in scope.variables.values()
        if source == f"#{last.get('id')}" and last.get("take") == "all" and is_unnamed:
            self.steps.pop()
            return self.add(scope, pick=last["pick"], **_where(last), **how)
        return self.add(scope, pick=source, **how)


def _where(step: JsonObject) -> JsonObject:
    return {"where": step["where"]} if "where" in step else {}
