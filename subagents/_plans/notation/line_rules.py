"""The statements and expressions that one line of a plan may hold, as rules of a grammar.

The rules admit only tools, parameters, variables and fields that exist, each where its type fits.
They are in llguidance's Lark dialect, and are all terminals, which makes a line one regular
expression.
"""

import functools
import keyword
import re
import string
from collections.abc import Iterable, Iterator

import attrs

from subagents._core.tool import Tool
from subagents._plans.notation.draft import Draft, Scope
from subagents._plans.notation.source import python_name
from subagents._plans.references import ITEM
from subagents._plans.types import options_of, part_of
from subagents._values.json import Json, JsonObject, dumps
from subagents._values.schemas import json_types

_DEEPEST_BLOCK = 3
_DEEPEST_PATH = 4
_TEXT = r'/"([^"\\\n]|\\["n\\]){1,600}"/'
_INTEGER = "/-?(0|[1-9][0-9]{0,14})/"
_NUMBER = r"/-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,8})?/"
# Up to three fields or indexes, which may follow a value whose type is not known.
_ANY_PATH = r'/(\.[a-z_][A-Za-z0-9_]{0,40}|\["[^"\\\n]{1,40}"\]|\[-?[0-9]\]){0,3}/'
_NUMERIC = frozenset({"number", "integer"})
# The variable of every comprehension and lambda.
_ITEM = "x"


def _other_than(words: set[str], first: bool = True) -> str:
    """A pattern for names in lower case that are none of these words."""
    letters = string.ascii_lowercase + ("" if first else string.digits + "_")
    starts = sorted({word[0] for word in words if word})
    choices = [f"[{''.join(c for c in letters if c not in starts)}][a-z0-9_]{{0,30}}"]
    choices += (c + _other_than({w[1:] for w in words if w[:1] == c}, False) for c in starts)
    return f"({'|'.join(choices)}){'' if first or '' in words else '?'}"


# A variable's name, which may not be a Python keyword.
_NAME = f"/{_other_than({word for word in keyword.kwlist if word.islower()})}/"


def quoted(text: str) -> str:
    return dumps(text)


class Rules:
    """Builds a grammar out of named terminals. Its methods take and return pieces of grammar.

    None stands for a piece that nothing matches. It drops out of a choice, and a sequence that
    contains it is None too.
    """

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def _name(self, body: str) -> str:
        return self._names.setdefault(body, f"T{len(self._names)}")

    def any_of(self, choices: Iterable[str | None]) -> str | None:
        kept = list(dict.fromkeys(filter(None, choices)))
        return self._name(" | ".join(kept)) if kept else None

    def sequence(self, *parts: str | None) -> str | None:
        return None if None in parts else self._name(" ".join(filter(None, parts)))

    def optional(self, *parts: str | None) -> str:
        whole = self.sequence(*parts)
        return f"{whole}?" if whole else ""

    def listed(self, item: str | None, opening: str, closing: str) -> str | None:
        """One or more of `item`, separated by commas, between `opening` and `closing`."""
        further = self.sequence('", "', item)
        return self.sequence(quoted(opening), item, further and f"{further}*", quoted(closing))

    def text(self, start: str | None) -> str:
        """The whole grammar, with `start` as its start rule."""
        return "\n".join([f"start: {start}", *(f"{n}: {b}" for b, n in self._names.items())])


@attrs.frozen
class _Path:
    """A way to write a variable or a part of it, and the type of that."""

    text: str
    kind: JsonObject
    # If the path starts from a call and not from a variable, this is the rule of that call.
    call: str = ""

    @property
    def types(self) -> frozenset[str]:
        return json_types(self.kind) - {"null"}

    @property
    def rule(self) -> str:
        """The grammar of this path. Where the type is not known, any field may follow it."""
        is_open = not self.types or ("object" in self.types and "properties" not in self.kind)
        return " ".join(
            filter(None, [self.call, self.text and quoted(self.text), _ANY_PATH * is_open])
        )


def _paths(text: str, kind: JsonObject, depth: int = 0) -> Iterator[_Path]:
    """Yield the value that is written as `text`, and each part of it that a plan may name."""
    for option in options_of(kind):
        yield _Path(text, option)
        if depth == _DEEPEST_PATH:
            continue
        for key, part in option.get("properties", {}).items():
            is_plain = key.isidentifier() and not keyword.iskeyword(key)
            step = f".{key}" if is_plain else f"[{dumps(key)}]"
            yield from _paths(text + step, part if isinstance(part, dict) else {}, depth + 1)
        # Only a variable itself may be indexed, since an index any deeper would be a guess.
        if "array" in json_types(option) and not depth:
            for index in ("[0]", "[-1]"):
                yield from _paths(text + index, part_of(option, "0") or {}, depth + 1)
        elif "object" in json_types(option) and "properties" not in option:
            yield _Path(f"{text}.values()", {"type": "array", "items": part_of(option, None) or {}})


class Line:
    """The statements and expressions that one scope allows, as pieces of grammar.

    Inside a comprehension or a lambda, `item` is the type of its variable. Where a method takes
    `nested`, that says whether an argument may itself be a call or a comprehension.
    """

    def __init__(self, rules: Rules, draft: Draft, scope: Scope, item: Json = None) -> None:
        self._rules, self._draft, self._scope = rules, draft, scope
        self._tools = list({tool.name: tool for tool in draft.tools.values()}.values())
        self._in_loop = scope.items is not None or item is not None
        self._own = [] if item is None else list(_paths(_ITEM, item))
        self._paths = self._own + [
            path
            for name, value in scope.variables.items()
            if name.isidentifier() and not re.fullmatch(r"E\d+", name)
            if item is None or name != _ITEM
            for path in _paths(name, draft.type_of(scope, value))
        ]
        self._values: dict[tuple[str, bool], str | None] = {}

    def statements(self, level: int) -> Iterator[str | None]:
        """Yield each kind of statement that may stand at this level of indentation."""
        rules = self._rules
        call = self._calls(self._tools, nested=True)
        yield call
        # A model that starts `shelf = ` means to look something up, and must not get an effect.
        yield rules.sequence('"result = "', call)
        gives_data = (
            tool for tool in self._tools if not tool.effect or "properties" in tool.returns
        )
        assigned = [
            self._calls(gives_data, nested=True),
            self._reference(),
            self._part_of_call(),
            self._list_expression(),
        ]
        yield rules.sequence(_NAME, '" = "', rules.any_of(assigned))
        yield rules.sequence('"print("', self._reference(), '")"')
        if level < _DEEPEST_BLOCK:
            yield rules.sequence('"if "', self._test([*self._paths, *self._reads]), '":"')
            lists = rules.any_of([self._reference({"array"}), self._part_of_call({"array"})])
            yield rules.sequence('"for "', _NAME, '" in "', lists, '":"')

    def _reference(self, types: Iterable[str] = ()) -> str | None:
        return self._fitting(self._paths, frozenset(types))

    def _part_of_call(self, types: Iterable[str] = ()) -> str | None:
        """A read, or a field of its result, as in `look_up("a").size`."""
        return self._fitting(self._reads, frozenset(types))

    def _fitting(self, paths: list[_Path], types: frozenset[str]) -> str | None:
        """Any of the paths that may have one of these types, or any at all if none is given."""
        fitting = (path for path in paths if not (types and path.types) or path.types & types)
        return self._rules.any_of(path.rule for path in fitting)

    @functools.cached_property
    def _reads(self) -> list[_Path]:
        """Each call of a read-only tool, and each part of its result."""
        return [
            attrs.evolve(path, call=call)
            for tool in self._tools
            if not tool.effect and (call := self._call(tool, nested=False))
            for path in _paths("", tool.returns, depth=1)
        ]

    def _calls(self, tools: Iterable[Tool], nested: bool) -> str | None:
        return self._rules.any_of(self._call(tool, nested) for tool in tools)

    def _call(self, tool: Tool, nested: bool) -> str | None:
        """A call names its arguments, unless the tool has only one."""
        rules = self._rules
        parts: list[str | None] = []
        for name in sorted(tool.shapes, key=lambda name: name not in tool.required):
            label = f"{', ' * bool(parts)}{python_name(name)}="
            value = self._value(tool.shapes[name].schema, nested)
            if len(tool.shapes) == 1:
                parts.append(rules.sequence(rules.optional(quoted(label)), value))
                parts[-1] = parts[-1] if tool.required else rules.optional(parts[-1])
            elif name in tool.required:
                parts.append(rules.sequence(quoted(label), value))
            elif tool.required:
                parts.append(rules.optional(quoted(label), value))
            else:  # Any of them may come first, and Python allows a comma after the last.
                named = quoted(f"{python_name(name)}=")
                parts.append(rules.optional(named, value, rules.optional('", "')))
        return rules.sequence(quoted(f"{python_name(tool.name)}("), *parts, '")"')

    def _value(self, kind: JsonObject, nested: bool) -> str | None:
        key = dumps(kind), nested
        if key not in self._values:
            choices = [rule for part in options_of(kind) for rule in self._forms(part, nested)]
            choices += ['"None"'] * ("null" in json_types(kind))
            self._values[key] = self._rules.any_of(choices)
        return self._values[key]

    def _forms(self, kind: JsonObject, nested: bool) -> Iterator[str | None]:
        """Yield each way to write a value of this type, which is not a union."""
        rules = self._rules
        types = json_types(kind) or frozenset({"string", "number", "boolean"})
        types |= _NUMERIC if "number" in types else frozenset()
        yield self._reference(types | {"integer"} if "string" in types else types)
        if nested:
            yield self._part_of_call(types)
        if "enum" in kind:
            yield from (quoted(_literal(option)) for option in kind["enum"])
            return
        if "string" in types:
            yield from (_TEXT, quoted('""'))
            filled = rules.sequence(r'/[^"\\\n{}]{0,300}\{/', self._reference(), '"}"')
            yield filled and rules.sequence('"f\\""', f"{filled}+", r'/[^"\\\n{}]{0,300}"/')
        if types & _NUMERIC:
            yield (number := _NUMBER if "number" in types else _INTEGER)
            # Without a calc tool this is refused, which is better than a wrong figure.
            operand = rules.any_of([self._reference(_NUMERIC), number])
            yield rules.sequence(self._reference(_NUMERIC), r"/ [-+*\/] /", operand)
        if "boolean" in types:
            yield '"True" | "False"'
        if "array" in types:
            yield rules.listed(self._value(part_of(kind, None) or {}, False), "[", "]")
            yield '"[]"'
            yield self._comprehension(with_calls=False) if nested else None
        if "object" in types:
            fields = kind.get("properties", {})
            pairs = [
                rules.sequence(quoted(f"{dumps(name)}: "), self._value(part, False))
                for name, part in fields.items()
            ]
            pairs = pairs or [rules.sequence(_TEXT, '": "', self._value({}, False))]
            yield rules.listed(rules.any_of(pairs), "{", "}")

    def _test(self, paths: list[_Path]) -> str | None:
        """The test of an `if`: one comparison on these paths, or two joined by `and`."""
        subjects = (path for path in paths if not self._is_id_of_item(path))
        one = self._rules.any_of(rule for path in subjects for rule in self._comparisons(path))
        return self._rules.sequence(one, self._rules.optional('" and "', one))

    def _is_id_of_item(self, path: _Path) -> bool:
        """Whether this is a loop's item, and a read would take it as its only argument.

        A model that wants a field of what the id stands for would otherwise test the id itself.
        """
        is_item = path in self._own or self._scope.variables.get(path.text) == ITEM
        reads = (tool for tool in self._tools if not (tool.effect or tool.inner))
        takes = (tool.shapes[name].types for tool in reads if (name := tool.sole_parameter))
        is_whole = is_item and not path.call and path.text.isidentifier()
        return is_whole and any(path.types & types & {"string", "integer"} for types in takes)

    def _comparisons(self, path: _Path) -> Iterator[str | None]:
        rules, subject = self._rules, path.rule
        types = path.types or {"string", "number", "boolean", "array"}
        yield rules.sequence(rules.optional('"not "'), subject)
        yield rules.sequence(subject, "/ is (not )?None/")
        if "string" in types:
            words = [quoted(_literal(option)) for option in path.kind.get("enum", ())] or [_TEXT]
            word = rules.any_of(words)
            other = rules.any_of([word, self._reference({"string"})])
            yield rules.sequence(subject, "/ (==|!=|<|<=|>|>=) /", other)
            # Text may hold an amount, such as "$1,200".
            yield rules.sequence(subject, "/ (<|<=|>|>=) /", _NUMBER)
            yield rules.sequence(subject, "/ (not )?in /", rules.listed(word, "[", "]"))
        if _NUMERIC.intersection(types):
            other = rules.any_of([_NUMBER, self._reference(_NUMERIC)])
            yield rules.sequence(subject, "/ (==|!=|<|<=|>|>=) /", other)
        if "boolean" in types:
            yield rules.sequence(subject, "/ == (True|False)/")
        items = json_types(part_of(path.kind, "0") or {})
        if "string" in types or ("array" in types and "object" not in items):
            others = [p for p in self._paths if not self._is_id_of_item(p)]
            member = rules.any_of([_TEXT, self._fitting(others, frozenset({"string"}))])
            yield rules.sequence(member, "/ (not )?in /", subject)

    def _loops(self) -> Iterator[tuple[str, "Line"]]:
        """Each list that there is, with what may be written about an item of it."""
        for path in [] if self._in_loop else self._paths:
            if "array" in path.types or not path.types:
                item = part_of(path.kind, None) or {}
                yield path.rule, Line(self._rules, self._draft, self._scope, item)

    def _comprehension(self, with_calls: bool) -> str | None:
        rules, choices = self._rules, []
        for source, inner in self._loops():
            elements = [rules.any_of(path.rule for path in inner._own)]
            elements += [inner._calls(self._tools, nested=False)] if with_calls else []
            test = rules.optional('" if "', inner._test([*inner._own, *inner._reads]))
            loop = quoted(f" for {_ITEM} in ")
            choices.append(rules.sequence('"["', rules.any_of(elements), loop, source, test, '"]"'))
        return rules.any_of(choices)

    def _list_expression(self) -> str | None:
        """A comprehension, or `min`, `max`, `len` or `sum` of a list."""
        rules, choices = self._rules, [self._comprehension(with_calls=True)]
        for source, inner in self._loops():
            ordered = _NUMERIC | {"string"}
            fields = [p.rule for p in inner._own if p.text != _ITEM and p.types & ordered]
            fields += [p.rule for p in inner._own if not p.types]
            key = rules.any_of([*fields, inner._part_of_call(ordered)])
            keyed = quoted(f", key=lambda {_ITEM}: ")
            choices.append(rules.sequence(r"/(min|max)\(/", source, keyed, key, '")"'))
            choices.append(rules.sequence('"len("', source, '")"'))
            amount = rules.any_of(p.rule for p in inner._own if p.types <= _NUMERIC)
            loop = quoted(f" for {_ITEM} in ")
            choices.append(rules.sequence('"sum("', amount, loop, source, '")"'))
        return rules.any_of(choices)


def _literal(value: Json) -> str:
    return dumps(value) if isinstance(value, str) else repr(value)
