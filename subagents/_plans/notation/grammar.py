"""What the next line of a plan may be, as a grammar for a model that is constrained to one.

The plan so far is compiled to learn which names exist and what their types are. This module
decides how the next line may be indented and whether the plan may end, and `line_rules` gives the
statements that the line may hold.
"""

import re

import attrs

from subagents._core.context import Unreadable
from subagents._core.model import LineGrammar
from subagents._plans.notation.compiler import Compiler, Setting
from subagents._plans.notation.line_rules import Line, Rules, quoted
from subagents._plans.notation.source import python_name
from subagents._plans.notation.writer import LONGEST_APPROACH, LONGEST_CONDITION, ONE_REQUEST

OPENING, CLOSING = "```python\n", "```"
_INDENT = "    "
_COUNTS = ("Two", "Three", "Four", "Five", "Six", "Seven", "Eight")
_LISTED = re.compile(r"# \w+ requests: ([^.]*)")


def line_grammar(setting: Setting, may_ask_for_more: bool) -> LineGrammar:
    """Return the grammar of a plan. `may_ask_for_more` lets the plan end with `more()`."""

    def next_line(so_far: str) -> str | None:
        if so_far.endswith(CLOSING):
            return None
        return _next_line(so_far.removeprefix(OPENING), setting, may_ask_for_more)

    return LineGrammar(OPENING, next_line)


def _next_line(code: str, setting: Setting, may_ask_for_more: bool) -> str:
    """Return the grammar of the line that follows `code`, or of the closing fence.

    For each indentation that the line could have, the code is compiled with a `pass` in its place.
    The scope at that `pass` says what the line may use.
    """
    if not code:
        return _opening_comments(setting)
    setting = _with_named_effects(setting, code)
    lines = [line for line in code.splitlines() if not line.startswith("#")]
    last = lines[-1] if lines else ""
    depth = _depth(last)
    must_indent = last.endswith(":")
    rules = Rules()
    choices: list[str | None] = [] if must_indent else [quoted(CLOSING)]
    # The plan must end after `pass` or `more()`, or once the model repeats a top-level line.
    is_over = last in ("pass", "more()") or (last and last in lines[:-1] and not depth)
    for level in [depth + 1] if must_indent else [] if is_over else range(depth + 1):
        compiler = Compiler(setting)
        try:
            compiler.run(f"{code}{_INDENT * level}pass")
        except Unreadable:  # The plan ends here, and the model is told its fault.
            choices = [quoted(f"{_INDENT * level}pass\n" if must_indent else CLOSING)]
            break
        assert compiler.at_pass is not None
        statements = [*Line(rules, compiler.draft, compiler.at_pass).statements(level)]
        if must_indent or not lines:
            statements.append(quoted("pass"))
        if not must_indent and _may_have_else(lines, level):
            statements.append(quoted("else:"))
        if lines and not level and may_ask_for_more and "more" not in setting.tools:
            statements.append(quoted("more()"))
        indent = quoted(_INDENT * level) if level else ""
        choices.append(rules.sequence(indent, rules.any_of(statements), quoted("\n")))
    return rules.text(rules.any_of(choices))


def _opening_comments(setting: Setting) -> str:
    """Return the grammar of the comments that open a plan.

    They first count the things that the task asks for, without which a small model stops after the
    first. For several things they name a tool each. For one they give the approach, since the model
    chooses its first call better once it has put that in words. They end with any condition.
    """
    rules = Rules()
    tool = rules.any_of(quoted(python_name(name)) for name in setting.tools)
    several = [
        rules.sequence(quoted(f"# {word} requests: "), *[tool, '", "'] * (count - 1), tool, '"."')
        for count, word in enumerate(_COUNTS, 2)
    ]
    one = rules.sequence(quoted(f"{ONE_REQUEST}\n# "), rf"/[^\n`]{{1,{LONGEST_APPROACH}}}/")
    condition = rf"/ (No condition\.|Condition: [^\n`]{{1,{LONGEST_CONDITION}}})\n/"
    return rules.text(rules.sequence(rules.any_of([one, *several]), condition))


def _with_named_effects(setting: Setting, code: str) -> Setting:
    """If the opening comment names effects, return the setting without the other effects."""
    listed = _LISTED.match(code)
    names = listed[1].split(", ") if listed else []
    effects = {name for name, tool in setting.tools.items() if tool.effect}
    others = {name for name in effects if python_name(name) not in names}
    if others == effects:
        return setting
    return attrs.evolve(setting, tools={k: v for k, v in setting.tools.items() if k not in others})


def _depth(line: str) -> int:
    return (len(line) - len(line.lstrip())) // len(_INDENT)


def _may_have_else(lines: list[str], level: int) -> bool:
    """Whether the latest statement at this level is an `if` without `and`."""
    opener = next((line for line in reversed(lines) if _depth(line) <= level), "").strip()
    return opener.startswith("if ") and " and " not in opener
