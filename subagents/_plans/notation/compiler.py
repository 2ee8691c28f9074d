"""Compiling the notation's statements to steps.

An `if` becomes `when`, or a `pick` if it tests a loop's item. Each call in a loop becomes a step
with `each`, so the lines of a loop run one after another, each for all the items.
"""

import ast
from collections.abc import Mapping

import attrs

from subagents._core.context import Unreadable
from subagents._core.tool import Tool
from subagents._plans.notation.draft import Draft, Scope, is_per_item, is_reference, refusal
from subagents._plans.notation.expressions import Expressions, opposite
from subagents._plans.notation.source import parse
from subagents._plans.references import (
    PLACEHOLDER,
    SAME_ITEM,
    name_of,
    names_in,
    path_of,
)
from subagents._values.json import Json, JsonObject, plain


@attrs.frozen
class Setting:
    """What a plan starts from: the tools, and the inputs and results of earlier plans."""

    tools: Mapping[str, Tool]
    values: Mapping[str, Json] = attrs.field(factory=dict)
    # The variables of earlier plans, each with the value that it stands for.
    variables: Mapping[str, Json] = attrs.field(factory=dict)
    first_number: int = 1


def compile_plan(code: str, setting: Setting) -> JsonObject:
    """Compile the notation to a plan. Raises Unreadable.

    The plan has its `steps`, the `variables` that refer to them at the end, for a later plan to
    use, and `more` if the code calls `more()`.
    """
    compiler = Compiler(setting)
    scope = compiler.run(code)
    own = {step["id"] for step in compiler.draft.steps}
    left = {name: v for name, v in scope.variables.items() if own.intersection(names_in(v))}
    more = {"more": True} if compiler.draft.more else {}
    plan: JsonObject = plain({"steps": compiler.draft.steps, "variables": left, **more})
    return plan


class Compiler:
    """Compiles one plan's statements, collecting the steps in `draft`."""

    def __init__(self, setting: Setting) -> None:
        self.draft = Draft(setting.tools, setting.values, setting.first_number)
        # The scope at the latest `pass`, which is how a grammar learns what a next line may use.
        self.at_pass: Scope | None = None
        self._setting = setting
        self._expressions = Expressions(self.draft)
        # The lists that the current loop appends to, which get their values when it ends.
        self._appended: dict[str, Json] = {}

    def run(self, code: str) -> Scope:
        """Compile the code, and return the scope at its end. Raises Unreadable."""
        values = self._setting.values
        given = {name: f"{{{{{name}}}}}" for name in values if is_reference(f"{{{{{name}}}}}")}
        earlier = {
            name: value
            for name, value in self._setting.variables.items()
            if all(used in values for used in names_in(value))
        }
        try:
            return self._block(parse(code), Scope(given | earlier))
        except RecursionError:
            raise Unreadable("The plan is nested too deeply.") from None
        except Unreadable:
            raise
        except ValueError:  # Python will not write out an integer of thousands of digits.
            raise Unreadable("The plan holds a number that is too long.") from None

    def _block(self, statements: list[ast.stmt], scope: Scope) -> Scope:
        for statement in statements:
            scope = self._statement(statement, scope)
        return scope

    def _statement(self, node: ast.stmt, scope: Scope) -> Scope:
        value = self._expressions.value
        match node:
            case ast.Pass():
                self.at_pass = scope
            case ast.Assign([ast.Name(name)], given) | ast.AnnAssign(ast.Name(name), _, given) if (
                given
            ):
                return scope.assign(name, value(given, scope))
            case ast.Expr(ast.Call(ast.Name("more"), [], [])) if "more" not in self.draft.tools:
                self.draft.more = True
            case ast.Expr(ast.Call(ast.Name("print"), shown)) if "print" not in self.draft.tools:
                for part in shown:  # The solver is shown every result in any case.
                    value(part, scope)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [item], [])):
                self._append(node, name, value(item, scope), scope)
                return scope.hide({name}, "it can be used once its loop has ended.")
            case ast.Expr(given):
                value(given, scope)
            case ast.If(test, body, otherwise):
                return self._if(test, body, otherwise, scope)
            case ast.For(target, over, body, []):
                return self._for(node, target, over, body, scope)
            case ast.Assert(test):
                self._expect(node, test, scope)
            case _:
                raise refusal(node, "a plan has only assignments, calls, `for`, `if` and `assert`.")
        return scope

    def _if(
        self, test: ast.expr, body: list[ast.stmt], otherwise: list[ast.stmt], scope: Scope
    ) -> Scope:
        inner, conditions = self._expressions.enter_if(test, scope)
        ends = [self._block(body, inner)]
        if otherwise and len(conditions) > 1:
            raise refusal(test, "an `else` cannot follow `and`. Nest one `if` inside the other.")
        if otherwise:
            ends.append(self._block(otherwise, self.draft.narrow(scope, opposite(conditions[0]))))
        # A step's result from one branch may be used after the `if`, because a step that uses it is
        # skipped whenever that step was. Any other value would be used whether or not its branch
        # was taken, so its name is hidden.
        changed = [_changed(scope, end) for end in ends]
        after = scope
        for end, names in zip(ends, changed, strict=True):
            for name in names:
                is_sure = name not in scope.variables and sum(name in each for each in changed) == 1
                if is_sure and self._is_guarded(end.variables.get(name), scope, end):
                    after = after.assign(name, end.variables[name])
                else:
                    why = "it depends on which branch ran. Make the call inside each branch."
                    after = after.hide({name}, why)
        return after

    def _is_guarded(self, value: Json, outside: Scope, branch: Scope) -> bool:
        """Whether the value comes from a step that runs only in the branch."""
        step = self.draft.step(next(iter(names_in(value)), "")) if is_reference(value) else {}
        if outside.items != branch.items:
            return bool(step) and step.get("each") == branch.items
        return tuple(step.get("when", ()))[: len(branch.when)] == branch.when

    def _for(
        self, node: ast.stmt, target: ast.expr, over: ast.expr, body: list[ast.stmt], scope: Scope
    ) -> Scope:
        inner = self._expressions.enter_loop(target, over, scope)
        first = len(self.draft.steps)
        end = self._block(body, inner)
        self._refuse_stale_reads(node, self.draft.steps[first:])
        assigned = _changed(inner, end) | {ast.unparse(target)}
        after = scope.hide(assigned, "it belongs to a loop that has ended. Use it inside the loop.")
        if scope.items is None:
            while self._appended:
                after = after.assign(*self._appended.popitem())
        return after

    def _refuse_stale_reads(self, node: ast.stmt, steps: list[JsonObject]) -> None:
        """Refuse a loop that has both an effect and a read that does not depend on the item.

        Python would repeat that read after each item's effect, and a plan would not.
        """
        calls = [(self.draft.tools[s["tool"]], s["args"]) for s in steps if "tool" in s]
        shared = [tool for tool, args in calls if not tool.effect and not is_per_item(args)]
        if shared and any(tool.effect for tool, _ in calls):
            raise refusal(
                node,
                f"{shared[0].name} would be called for all items before any change is made. "
                "Call it before the loop.",
            )

    def _append(self, node: ast.stmt, name: str, item: Json, scope: Scope) -> None:
        if scope.items is None or scope.variables.get(name) != [] or name in self._appended:
            raise refusal(node, "a list can be filled only by one `append` in a loop, from empty.")
        self._appended[name] = self.draft.collect(scope, item)

    def _expect(self, node: ast.stmt, test: ast.expr, scope: Scope) -> None:
        """Compile an `assert` to an `expect` on the step whose result it tests."""
        is_and = isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And)
        for part in test.values if is_and else [test]:  # type: ignore[attr-defined]
            condition = self._expressions.condition(part, scope)
            field = PLACEHOLDER.fullmatch(condition["field"])
            step = self.draft.step(name_of(field)) if field else {}
            is_beside = (
                tuple(step.get("when", ())) == scope.when and step.get("each") == scope.items
            )
            if not (field and step and is_beside):
                raise refusal(node, "an `assert` is about the result of a call in the same block.")
            path = path_of(field).removeprefix(SAME_ITEM).lstrip(".")
            step.setdefault("expect", []).append(condition | {"field": path})


def _changed(before: Scope, after: Scope) -> set[str]:
    """The names that stand for something else afterwards, or for nothing."""
    absent = object()
    names = before.variables.keys() | after.variables.keys()
    return {n for n in names if before.variables.get(n, absent) != after.variables.get(n, absent)}
