"""Listing tools in the prompt of a planner or of a ReAct agent."""

from collections.abc import Callable, Iterable

from subagents._core.tool import Tool
from subagents._values.json import JsonObject
from subagents._values.sketches import sketch, sketch_fields


def tool_list(tools: Iterable[Tool]) -> str:
    return "\n".join(["Tools:", *(f"- {t.signature}: {t.description}" for t in tools)])


def typed_tool_list(tools: Iterable[Tool], spell: Callable[[str], str] = str) -> str:
    """The tools with what each returns, and which are effects. Each record is spelt out once.

    `spell` gives the name by which a tool or a parameter is to be called.
    """
    records: dict[str, str] = {}

    def name_record(record: JsonObject) -> str | None:
        """Return the title that stands for the record, or None if it must be written in full."""
        title = record.get("title")
        if not isinstance(title, str):
            return None
        fields = sketch_fields(record, name_record)
        return title if records.setdefault(title, fields) == fields else None

    lines = ["Tools:"]
    for tool in tools:
        parameters = {
            "properties": {spell(name): part for name, part in tool.schema["properties"].items()},
            "required": [spell(name) for name in tool.required],
            "additionalProperties": tool.schema["additionalProperties"],
        }
        result = sketch(tool.returns, name_record)
        arrow = "" if result == "any" else f" -> {result}"
        head = f"{spell(tool.name)}({sketch_fields(parameters)}){arrow}"
        lines.append(f"- {head}{' [effect]' * tool.effect}: {tool.description}".rstrip(": "))
    return "\n".join([*lines, *(f"{name} = {{{fields}}}" for name, fields in records.items())])
