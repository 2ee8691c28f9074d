"""Drawing a plan: calls, references to earlier steps, loops, picks and conditions."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from subagents import Tool
from subagents._plans import key_path
from subagents._values import JsonObject, json_types
from supervisor.testing._arbitrary.known import words_of
from supervisor.testing._arbitrary.values import Values

_DEEPEST = 3
_NUMERIC = {"number", "integer"}


class _Part(NamedTuple):
    """A result or a part of one, as a plan refers to it."""

    reference: str
    name: str
    schema: JsonObject


def _parts(whole: _Part, depth: int = 0) -> Iterator[_Part]:
    options = [o for o in whole.schema.get("anyOf", [whole.schema]) if o.get("type") != "null"]
    schema = options[0] if options else {}
    yield whole._replace(schema=schema)
    for name, field in schema.get("properties", {}).items() if depth < _DEEPEST else ():
        if isinstance(field, dict):
            yield from _parts(_Part(whole.reference + key_path(name), name, field), depth + 1)
    if (item := _item_of(whole._replace(schema=schema))) and depth < _DEEPEST:
        yield from _parts(item._replace(reference=f"{whole.reference}[0]"), depth + 1)


def _item_of(part: _Part) -> _Part | None:
    items = part.schema.get("items")
    return _Part("#it", part.name, items) if isinstance(items, dict) else None


def _fits(part: _Part, wanted: JsonObject) -> bool:
    ours, theirs = json_types(part.schema), json_types(wanted)
    return bool(ours & theirs or (ours & _NUMERIC and "number" in theirs))


class PlanDraft:
    """One plan. Its ids start at `first`, so that they differ from those of earlier plans."""

    def __init__(self, values: Values, choose_tool: Callable[[], Tool], first: int) -> None:
        self._values = values
        self._choose_tool = choose_tool
        self._first = first
        self._parts: list[_Part] = []

    def draw(self) -> JsonObject:
        values = self._values
        count = values.rng.choice([1, 2, 2, 3, 3, 4])
        steps = [self._step(f"E{self._first + index}") for index in range(count)]
        return {"steps": steps, **({"more": True} if values.chance(0.2) else {})}

    def _step(self, name: str) -> JsonObject:
        values, rng = self._values, self._values.rng
        lists = [(part, item) for part in self._parts if (item := _item_of(part))]
        source, item = rng.choice(lists) if lists and values.chance(0.6) else (None, None)
        if source and item and values.chance(0.25):
            step, returns = self._pick(source, item)
        else:
            step, returns = self._call(source, item)
        scalars = [
            p for p in self._parts if json_types(p.schema) & {"string", "boolean", *_NUMERIC}
        ]
        if scalars and values.chance(0.1):
            step["when"] = [self._condition(rng.choice(scalars))]
        self._parts += _parts(_Part(f"#{name}", "", returns))
        return {"id": name, **step}

    def _call(self, source: _Part | None, item: _Part | None) -> tuple[JsonObject, JsonObject]:
        values, tool = self._values, self._choose_tool()
        args, returns = values.arguments(tool), tool.returns
        if not (returns.get("properties") or returns.get("items")):
            returns = values.experience.returns.get(tool.name, returns)
        own = list(_parts(item)) if item else []
        for name in args:
            wanted, words = tool.shapes[name].schema, words_of(name)
            fitting = [part for part in self._parts if _fits(part, wanted)]
            named = [p for p in fitting if words_of(p.name) & words]
            of_item = [part for part in own if _fits(part, wanted)]
            of_item = [p for p in of_item if words_of(p.name) & words] or of_item
            as_drawn = 12 if values.listed(name, tool.name) else 3
            if part := values.among((12, of_item), (3, named), (0.5, fitting), (as_drawn, [None])):
                args[name] = part.reference
        step: JsonObject = {"tool": tool.name, "args": args}
        if source and any(str(value).startswith("#it") for value in args.values()):
            return step | {"each": source.reference}, {"type": "array", "items": returns}
        if args and values.chance(0.1):
            name = values.rng.choice(list(args))
            items = [values.arguments(tool).get(name) for _ in range(2)]
            if None not in items:
                step |= {"each": items, "args": args | {name: "#it"}}
                return step, {"type": "array", "items": returns}
        if values.chance(0.05):  # This mostly fails, and so leads to another plan.
            step["expect"] = [{"op": "==", "value": "unexpected"}]
        return step, returns

    def _pick(self, source: _Part, item: _Part) -> tuple[JsonObject, JsonObject]:
        values, step = self._values, {"pick": source.reference}
        fields = item.schema.get("properties", {})
        numeric = [name for name, field in fields.items() if json_types(field) & _NUMERIC]
        if numeric and values.chance(0.5):
            return step | {
                values.rng.choice(["min", "max"]): values.rng.choice(numeric)
            }, item.schema
        name = values.rng.choice([*fields] or [""])
        where = self._condition(_Part(name or "#it", name, fields.get(name, item.schema)))
        return {**step, "where": [where], "take": "all"}, source.schema

    def _condition(self, part: _Part) -> JsonObject:
        operator = self._values.rng.choice(["==", "!=", "!="])
        value = self._values.value(part.name, part.schema)
        return {"field": part.reference, "op": operator, "value": value}
