"""Compiling the notation's expressions and conditions."""

import ast
import math
import re

import attrs

from subagents._core.calls import find_tool
from subagents._core.context import Unreadable
from subagents._core.tool import Tool
from subagents._plans.notation.draft import (
    Draft,
    Scope,
    bounded,
    is_per_item,
    is_reference,
    refusal,
)
from subagents._plans.notation.source import python_name
from subagents._plans.references import EVERY, ITEM, escaped, key_path
from subagents._values.json import Json, JsonObject, as_text
from subagents._values.schemas import json_types

_OPERATORS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Is: "==",
    ast.IsNot: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
}
_PAIRS = [("==", "!="), ("<", ">="), (">", "<="), ("in", "not in"), ("exists", "missing")]
_PAIRS += [("contains", "not contains")]
_OPPOSITE = {**dict(_PAIRS), **{second: first for first, second in _PAIRS}}
# The operator to use when the two sides of a comparison are swapped.
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<=", "in": "contains", "not in": "not contains"}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_JSON_WORDS = {"true": True, "false": False, "null": None}
_FALSE_VALUES: list[Json] = [None, False, 0, "", [], {}]


def opposite(condition: JsonObject) -> JsonObject:
    return condition | {"op": _OPPOSITE[condition["op"]]}


class Expressions:
    """Compiles expressions to values, adding a step to the draft for each call in them.

    The steps are added in the order in which Python would make the calls.
    """

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    def value(self, node: ast.expr, scope: Scope) -> Json:
        """Compile an expression to plain data with references in it. Raises Unreadable."""
        match node:
            case ast.Constant(value=str() as text):
                return escaped(text)
            case ast.Constant(value=None | bool() as constant):
                return constant
            case ast.Constant(value=int() | float() as number) if abs(number) < math.inf:
                return number if abs(number) < 2**63 or type(number) is float else str(number)
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)):
                return self.value(ast.Constant(-number), scope)
            case ast.Name(name):
                return self._variable(node, name, scope)
            case ast.Attribute(whole, key):
                return self._part(node, whole, key, scope)
            case ast.Subscript(whole, index):
                return self._part(node, whole, self._key(index, scope), scope)
            case ast.List(items) | ast.Tuple(items):
                return bounded(node, [self.value(item, scope) for item in items])
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                made = {str(self._key(k or node, scope)): self.value(v, scope) for k, v in pairs}
                return bounded(node, made)
            case ast.JoinedStr(pieces):
                return bounded(node, _joined([self.value(piece, scope) for piece in pieces]))
            case ast.FormattedValue(inner, -1, None):
                return self.value(inner, scope)
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return self._arithmetic(node, scope)
            case ast.ListComp(element, loops) | ast.GeneratorExp(element, loops):
                return self._comprehension(node, element, loops, scope)
            case ast.Call(ast.Attribute(whole, method), args, []):
                return self._method(node, whole, method, args, scope)
            case ast.Call(ast.Name(name)):
                return self._call(node, name, scope)
        raise refusal(node, "a plan has only calls, fields, lists, comparisons, `for` and `if`.")

    def _variable(self, node: ast.expr, name: str, scope: Scope) -> Json:
        if name in scope.variables:
            return scope.variables[name]
        if name in _JSON_WORDS:
            return _JSON_WORDS[name]
        defined = ", ".join(list(scope.variables)[-30:]) or "none"
        raise refusal(node, scope.hidden.get(name, f"it is not defined. The names are: {defined}."))

    def _key(self, node: ast.expr, scope: Scope) -> str | int:
        is_literal = isinstance(node, ast.Constant | ast.UnaryOp)
        key = self.value(node, scope) if is_literal else None
        if type(key) is str and isinstance(node, ast.Constant):
            return str(node.value)
        if type(key) is not int:
            raise refusal(
                node, "a key or an index must be written out. To search a list, use `if`."
            )
        return key

    def _part(self, node: ast.expr, whole: ast.expr, key: str | int, scope: Scope) -> Json:
        """Compile `whole.key` or `whole[key]`, refusing a field that the type does not have."""
        value = self.value(whole, scope)
        if isinstance(value, dict) and key in value:
            return value[key]
        if not (is_reference(value) or isinstance(value, list)):
            raise refusal(node, "there is no such field.")
        part = self._draft.extend(scope, value, key_path(key))
        try:
            if not is_reference(part):
                raise Unreadable("The key is too long.")
            self._draft.type_of(scope, part)
        except Unreadable as fault:
            raise refusal(node, str(fault)) from None
        return part

    def _method(
        self, node: ast.expr, whole: ast.expr, method: str, args: list[ast.expr], scope: Scope
    ) -> Json:
        if method == "get" and len(args) == 1:
            return self._part(node, whole, self._key(args[0], scope), scope)
        if method == "values" and not args and is_reference(value := self.value(whole, scope)):
            return self._draft.extend(scope, value, EVERY)
        raise refusal(node, "a plan calls no method but .values() and .get(key).")

    def _arithmetic(self, node: ast.BinOp, scope: Scope) -> Json:
        """Compile `+` on lists or text to a joined value, and other arithmetic to a `calc` call."""
        left, right = (self.value(side, scope) for side in (node.left, node.right))
        kinds = [json_types(self._draft.type_of(scope, side)) for side in (left, right)]
        if isinstance(node.op, ast.Add):
            if isinstance(left, list) and isinstance(right, list):
                return bounded(node, left + right)
            if any(isinstance(side, str) and not is_reference(side) for side in (left, right)):
                return bounded(node, _joined([left, right]))
        calc = self._draft.tools.get("calc")
        if calc is None or calc.sole_parameter is None or {"array"} in kinds:
            raise refusal(node, "a plan does no arithmetic, and there is no calc tool to do it.")
        expression = _joined(["(", left, f") {_ARITHMETIC[type(node.op)]} (", right, ")"])
        return self._draft.call(scope, calc, {calc.sole_parameter: expression})

    def _call(self, node: ast.Call, name: str, scope: Scope) -> Json:
        draft = self._draft
        if name in draft.tools:
            return draft.call(
                scope, draft.tools[name], self._arguments(node, draft.tools[name], scope)
            )
        match name, node.args, node.keywords:
            case (("str" | "int" | "float" | "list"), [only], []):
                # An argument is converted to its parameter's type in any case.
                return self.value(only, scope)
            case (("len" | "sum"), [only], []):
                take = "count" if name == "len" else "sum"
                return draft.take(scope, self._whole_list(node, only, scope), take=take)
            case "next", [only], []:
                return draft.take(scope, self._whole_list(node, only, scope), take="one")
            case (("min" | "max"), [only], []):
                return draft.take(scope, self._whole_list(node, only, scope), **{name: ITEM})
            case (("min" | "max"), [only], [ast.keyword("key", ast.Lambda(parameters, body))]):
                if len(parameters.args) == 1:
                    source = self._whole_list(node, only, scope)
                    inner = attrs.evolve(scope, items=source).assign(parameters.args[0].arg, ITEM)
                    if is_reference(key := self.value(body, inner)) and is_per_item(key):
                        return draft.add(scope, pick=source, **{name: key})
                raise refusal(node, "the key must be a field of the item.")
        try:
            find_tool(name, draft.tools)
        except Unreadable as fault:
            raise refusal(node, str(fault)) from None
        raise refusal(node, "write the tool's name exactly as it is listed.")

    def _whole_list(self, node: ast.expr, given: ast.expr, scope: Scope) -> Json:
        """Compile the argument of a built-in such as `len`, which may not be used in a loop."""
        if scope.items is not None:
            raise refusal(node, "this cannot stand inside a loop.")
        return self._list(given, scope)

    def _list(self, node: ast.expr, scope: Scope) -> Json:
        source = self.value(node, scope)
        kinds = json_types(self._draft.type_of(scope, source)) - {"null"}
        if kinds == {"object"}:
            raise refusal(node, "it is no list. For a mapping's values, write .values().")
        if not (isinstance(source, list) or is_reference(source)) or (
            kinds and "array" not in kinds
        ):
            raise refusal(node, "it is no list.")
        return source

    def _arguments(self, node: ast.Call, tool: Tool, scope: Scope) -> JsonObject:
        names = {python_name(name): name for name in tool.shapes}
        given = [*zip(tool.shapes, node.args, strict=False)]
        given += [(names.get(each.arg or "", each.arg or ""), each.value) for each in node.keywords]
        if len(dict(given)) < len(node.args) + len(node.keywords) or "" in dict(given):
            raise refusal(node, f"the arguments do not fit {tool.signature}.")
        return {name: self.value(value, scope) for name, value in given}

    def enter_loop(self, target: ast.expr, over: ast.expr, scope: Scope) -> Scope:
        """The scope of a loop's body. A loop inside a loop goes through all the inner lists."""
        if not isinstance(target, ast.Name):
            raise refusal(target, "a loop takes one name.")
        source = self._list(over, scope)
        if scope.items is not None:
            if not (is_reference(source) and is_per_item(source)):
                raise refusal(
                    over, "a loop inside a loop must go through a list of the outer item."
                )
            lists = self._draft.collect(scope, source.removesuffix(EVERY))
            source = (
                lists + EVERY if EVERY in lists else self._draft.extend(scope, lists, EVERY * 2)
            )
            outer = {name for name, value in scope.variables.items() if is_per_item(value)}
            scope = scope.hide(outer, "an inner loop cannot use the item of the outer one.")
        return attrs.evolve(scope, items=source).assign(target.id, ITEM)

    def _comprehension(
        self, node: ast.expr, element: ast.expr, loops: list[ast.comprehension], scope: Scope
    ) -> Json:
        if scope.items is not None:
            return self._fields_of_item(node, element, loops, scope)
        for loop in loops:
            scope = self.enter_loop(loop.target, loop.iter, scope)
            for test in loop.ifs:
                scope, _ = self.enter_if(test, scope)
        return self._draft.collect(scope, self.value(element, scope))

    def _fields_of_item(
        self, node: ast.expr, element: ast.expr, loops: list[ast.comprehension], scope: Scope
    ) -> Json:
        """Inside a loop, `[part.name for part in item.parts]` is the path `parts[*].name`."""
        match loops:
            case [ast.comprehension(ast.Name(name), over, [])]:
                keys: list[str | int] = []
                while isinstance(element, ast.Attribute | ast.Subscript):
                    is_dotted = isinstance(element, ast.Attribute)
                    keys.insert(0, element.attr if is_dotted else self._key(element.slice, scope))  # type: ignore[union-attr]
                    element = element.value
                source = self._list(over, scope)
                if isinstance(element, ast.Name) and element.id == name and is_reference(source):
                    path = EVERY + "".join(map(key_path, keys))
                    return self._draft.extend(scope, source.removesuffix(EVERY), path)
        raise refusal(node, "inside a loop, a comprehension can only list a field, with no `if`.")

    def enter_if(self, test: ast.expr, scope: Scope) -> tuple[Scope, list[JsonObject]]:
        """The scope in which the test holds, and the conditions that it is made of."""
        is_and = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
        conditions, items = [], scope.items
        for part in test.values if is_and else [test]:  # type: ignore[attr-defined]
            if isinstance(part, ast.Compare) and len(part.ops) > 1:
                raise refusal(part, "compare two values at a time, and join them with `and`.")
            conditions.append(self.condition(part, scope))
            scope = self._draft.narrow(scope, conditions[-1], joins=scope.items != items)
        return scope, conditions

    def condition(self, test: ast.expr, scope: Scope) -> JsonObject:
        """Compile a test to a single condition. Raises Unreadable if no condition expresses it."""
        match test:
            case ast.UnaryOp(ast.Not(), inner):
                return opposite(self.condition(inner, scope))
            case ast.Compare(left, [op], [right]):
                return self._comparison(test, left, _OPERATORS[type(op)], right, scope)
            case ast.BoolOp(ast.Or(), parts) if not any(map(_has_call, parts)):
                choices = [self.condition(part, scope) for part in parts]
                if {(c["field"], c["op"]) for c in choices} == {(choices[0]["field"], "==")}:
                    return choices[0] | {"op": "in", "value": [c["value"] for c in choices]}
            case ast.Call(
                ast.Name("any"),
                [ast.GeneratorExp(ast.Compare(left, [ast.Eq()], [right]), loops)],
                [],
            ):
                return self._comparison(test, right, "in", ast.ListComp(left, loops), scope)
        if isinstance(test, ast.BoolOp):
            raise refusal(
                test, "`or` can only join values of one field. Use an `if` for each case."
            )
        if not is_reference(field := self.value(test, scope)):
            raise refusal(test, "a condition must be about a result or an input.")
        if json_types(self._draft.type_of(scope, field)) == {"boolean"}:
            return {"field": field, "op": "==", "value": True}
        return {"field": field, "op": "not in", "value": _FALSE_VALUES}

    def _comparison(
        self, test: ast.expr, left: ast.expr, op: str, right: ast.expr, scope: Scope
    ) -> JsonObject:
        field, value = (self.value(_caseless(side), scope) for side in (left, right))
        if not is_reference(field) or (is_per_item(value) and not is_per_item(field)):
            field, value, op = value, field, _MIRRORED.get(op, op)
        if not is_reference(field):
            raise refusal(test, "a condition must be about a result or an input.")
        if value is None and op in ("==", "!="):
            return {"field": field, "op": "missing" if op == "==" else "exists"}
        return {"field": field, "op": op, "value": value}


def _has_call(node: ast.expr) -> bool:
    return any(isinstance(n, ast.Call) and isinstance(n.func, ast.Name) for n in ast.walk(node))


def _caseless(node: ast.expr) -> ast.expr:
    """Drop calls such as `.lower()` and `.strip()`, since comparisons ignore case and spacing."""
    match node:
        case ast.Call(ast.Attribute(inner, "lower" | "upper" | "casefold" | "strip"), [], []):
            return _caseless(inner)
    return node


def _joined(pieces: list[Json]) -> str:
    """Join pieces into one text, putting a reference in braces if its neighbour would alter it."""
    texts = [as_text(piece) for piece in pieces]
    for index, piece in enumerate(pieces):
        before, after = (
            "".join(texts[index - 1 : index])[-1:],
            "".join(texts[index + 1 : index + 2]),
        )
        if is_reference(piece) and piece[0] == "#" and (before == "\\" or _JOINS.match(after)):
            texts[index] = f"{{{{{piece}}}}}"
    return "".join(texts)


# Text that starts like this would be read as part of a reference just before it.
_JOINS = re.compile(r"[\w\[]|[.-][\w*\[]")
