"""Each reader of model text as a function of that text, and the pieces that trouble them."""

from subagents import tool
from subagents._core.lenient_json import whole_json, without_reasoning
from subagents._plans.notation.compiler import Setting
from subagents._plans.reading import read_reply
from subagents._plans.references import names_in
from subagents._plans.steps import steps_from
from subagents._plans.types import Types
from subagents._plans.validation import validate
from subagents.react._parse import read_calls, read_json_move, read_native, read_text


def search(query: str): ...
def pair(value: float, more: list[int]): ...
def now(): ...


TOOLS = {function.__name__: tool(function) for function in (search, pair, now)}
PIECES = [
    *"[]{}\"'\\,: \n\r*#=`.-0_(",
    *(
        "```",
        "<think>",
        "</think>",
        "<tool_call>",
        "</tool_call>",
        "{{",
        "}}",
        "{{a",
        '{"',
        '{"a":',
    ),
    *("Thought:", "Action:", "\nAction: ", "\nAction Input: ", "\nObservation:", "Final Answer:"),
    *("search", "pair", "now", "finish", "#E1", "#E1 = ", "#E2 = search[", "#E1.a", "\nPlan: "),
    *('{"steps": [', '{"tool": "search", "args": ', '{"a": 1}', "\\u", "\\ud83d", "1e999", "null"),
]


def _plan(text):
    plan = read_reply(text, Setting(TOOLS))
    validate(steps_from(plan), TOOLS, (), Types(TOOLS, {}))
    return plan["steps"]


PARSERS = {
    "reasoning": without_reasoning,
    "json": whole_json,
    "text": lambda text: read_text(text, TOOLS),
    "json move": lambda text: read_json_move(text, TOOLS, frozenset()),
    "native": lambda text: read_native(text, TOOLS),
    "arguments": lambda text: read_calls("", [{"id": "", "tool": "pair", "args": text}], TOOLS),
    "plan": _plan,
    "placeholders": lambda text: list(names_in(text)),
}
