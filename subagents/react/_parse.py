"""Reading a ReAct reply as a move.

A move is a dict with an optional `thought`, and either a list of `actions` or the `answer`. Each
`read_` function returns one, or raises Unreadable with a fault for the model to correct.
"""

import re
from collections.abc import Mapping, Sequence

from subagents._core.arguments import stored_args
from subagents._core.calls import find_tool, free_name, named_args
from subagents._core.context import Unreadable
from subagents._core.lenient_json import (
    bracketed,
    is_mention,
    json_in,
    read_json,
    unfenced,
    whole_json,
)
from subagents._core.model import Call
from subagents._core.tool import Tool
from subagents._values.json import Json, JsonObject
from subagents._values.shapes import Misfit

MAX_ACTIONS = 128
Tools = Mapping[str, Tool]

# A label that starts a line, such as "Action:" or "**Thought 2:**".
_LABEL = re.compile(
    r"^[ \t>#*_-]{0,12}+(thought|action[ _]input|action|observation|final[ _]answer)"
    r"(?: \d{1,4})?[*_ ]{0,3}:(?:\*\*|__)?[ \t]*+",
    re.IGNORECASE | re.MULTILINE,
)
# A tool's name, or "Final Answer", with any quotes or Markdown around it.
_CALL = re.compile(r"[`*\"']{0,3}([\w.-]{1,80}+(?: [Aa]nswer)?)[`*\"']{0,3}[ \t]*+")
_FENCE = re.compile(r"```\w*+\s*+")
# A `<tool_call>` tag that is followed by a call, or at which the reply is cut off.
_TAGGED = re.compile(r"<tool_call>\s*+(?:```\w*+\s*+)?(?=[{<]|\Z)")
# The start of a call written as bare JSON, which captures the tool's name and the next key.
_BARE_CALL = re.compile(
    r"""\[?\s*+\{\s*+"(?:name|tool|action)"\s*+:\s*+"([\w-]++)"\s*+,\s*+"(\w++)"""
)
_FINISH = ("finish", "final answer", "final_answer")
_TOOL_KEYS = ("tool", "action", "name")
_ARG_KEYS = ("args", "action_input", "arguments", "parameters", "input", "tool_input")
TEXT_FORM = 'Reply with "Action: tool" and "Action Input: {JSON}", or with "Final Answer: …".'


def _first(blob: JsonObject, keys: Sequence[str]) -> Json:
    return next((blob[key] for key in keys if key in blob), None)


def _is_finish(name: Json, tools: Tools) -> bool:
    """Whether this names the action that gives the answer, and no tool of the user's."""
    if not isinstance(name, str):
        return False
    name = name.strip().lower()
    return name.rstrip("_") in _FINISH and free_name(name, tools) == name


def _move(thought: Json, asked: Sequence[tuple[Json, Json]], tools: Tools) -> JsonObject:
    """Make a move of `(name, arguments)` pairs: actions, or the answer for a lone `finish`."""
    move: JsonObject = {"thought": thought.strip()} if isinstance(thought, str) and thought else {}
    if len(asked) > MAX_ACTIONS:
        raise Unreadable(f"That is over {MAX_ACTIONS} actions at once. Take fewer.")
    actions = []
    for name, given in asked:
        if _is_finish(name, tools):
            if len(asked) > 1:
                raise Unreadable("Finish on its own, once you have seen the other results.")
            wrapped = isinstance(given, dict) and given.keys() == {"answer"}
            return move | {"answer": given["answer"] if wrapped else given}
        tool = find_tool(name, tools)
        try:
            actions.append({"tool": tool.name, "args": stored_args(tool, named_args(tool, given))})
        except Misfit as error:
            raise Unreadable(str(error)) from None
    move["actions"] = actions
    return move


def _from_blob(blob: Json, tools: Tools, thought: str = "") -> JsonObject | None:
    """The move that a JSON value spells out, or None if it is some other value."""
    items = blob
    if isinstance(blob, dict):
        thought = blob.get("thought", thought)
        inner = blob.get("actions", blob.get("action"))
        items = inner if isinstance(inner, list) else [inner if isinstance(inner, dict) else blob]
    if not isinstance(items, list) or not items:
        return None
    if not all(isinstance(item, dict) and _first(item, _TOOL_KEYS) for item in items):
        return None
    return _move(thought, [(_first(i, _TOOL_KEYS), _first(i, _ARG_KEYS)) for i in items], tools)


def read_calls(text: str, calls: Sequence[Call], tools: Tools) -> JsonObject:
    """Read a reply that has native tool calls. Its text is the thought."""
    asked = []
    for call in calls:
        given = call["args"]
        if isinstance(given, str) and given.strip():
            # A provider sends arguments as JSON, so bare text here is a malformed call.
            try:
                given = whole_json(given)
            except Unreadable as fault:
                raise Unreadable(f"{fault} The arguments were: {given[:300]}") from None
        asked.append((call["tool"], given))
    return _move(text, asked, tools)


def read_native(text: str, tools: Tools) -> JsonObject:
    """Text without calls is the answer, unless it is a call that the server failed to notice."""
    if tools and (tag := _TAGGED.search(text)) and not _is_quoted_call(text, tag):
        thought = text[: tag.start()]
        blobs: list[Json] = []
        while tag and len(blobs) <= MAX_ACTIONS:
            blob, end = read_json(text, tag.end())
            blobs.append(blob)
            tag = _TAGGED.search(text, end)
        if move := _from_blob(blobs, tools, thought):
            return move
        raise Unreadable('A tool call needs a "name" and "arguments".')
    body = unfenced(text.removeprefix("[TOOL_CALLS]").removeprefix("<|python_tag|>"))
    head = _BARE_CALL.match(body)
    if head and head[1] in tools and head[2] in _ARG_KEYS:
        return _from_blob(whole_json(body), tools) or {"answer": text}
    return {"answer": text}


def _is_quoted_call(text: str, tag: re.Match[str]) -> bool:
    """Whether the call is an example in an answer. A real one in a code fence ends the reply."""
    is_last = text.rstrip("` \n").endswith("</tool_call>") and text.endswith("```")
    return is_mention(text, tag.start()) and not is_last


def read_json_move(text: str, tools: Tools, fields: frozenset[str]) -> JsonObject:
    """Read a reply in the JSON protocol, or in the text one if it has that protocol's labels.

    An object whose keys are all `fields` of the typed answer is taken as the answer.
    """
    if not _LABEL.search(text) or text.startswith(("{", "[")):
        for blob in json_in(text):
            if fields and isinstance(blob, dict) and _is_bare_answer(blob, fields, tools):
                return {"answer": blob}
            if move := _from_blob(blob, tools):
                return move
            if isinstance(blob, dict) and (keys := blob.keys() & {"answer", "final_answer"}):
                return {"answer": blob[min(keys)]}
        raise Unreadable('Reply with JSON: {"actions": [{"tool": …, "args": {…}}]}.')
    return read_text(text, tools)


def _is_bare_answer(blob: JsonObject, fields: frozenset[str], tools: Tools) -> bool:
    """Whether this is the typed answer itself, whose fields may be named like those of a move."""
    actions = blob["actions"] if isinstance(blob.get("actions"), list) else ()
    names = [each.get("tool") for each in actions if isinstance(each, dict)]
    is_move = any(_is_finish(name, tools) or str(name) in tools for name in names)
    return blob.keys() <= fields and not is_move


def read_text(text: str, tools: Tools) -> JsonObject:
    """Read a reply in the Thought/Action protocol, up to its first action or answer.

    Whatever follows an action is dropped, since the model wrote it without seeing the result.
    """
    text = unfenced(text.replace("\r\n", "\n"))
    labels = list(_LABEL.finditer(text))
    thought = text[: labels[0].start()] if labels else ""
    for index, label in enumerate(labels):
        kind = label[1].lower().replace("_", " ")
        end = labels[index + 1].start() if index + 1 < len(labels) else len(text)
        if kind == "thought":
            thought = text[label.end() : end]
        elif kind == "final answer":
            return _move(thought, [("final answer", _until_fence_closes(text, label.end()))], tools)
        elif kind == "action":
            return _read_action(text, label.end(), labels[index + 1 : index + 3], thought, tools)
        else:
            raise Unreadable(f"{label[1]} stands before any action. {TEXT_FORM}")
    if labels:
        return _move(thought, [], tools)
    for blob in json_in(text):
        if move := _from_blob(blob, tools):
            return move
    raise Unreadable(f"The reply holds no action and no answer. {TEXT_FORM}")


def _until_fence_closes(text: str, start: int, end: int | None = None) -> str:
    """A part of the text, up to the close of a code fence that opened before it."""
    part = text[start:end]
    is_closed_here = text.count("```", 0, start) % 2 and part.count("```") % 2
    return (part.rpartition("```")[0] if is_closed_here else part).strip()


def _read_action(
    text: str, at: int, later: Sequence[re.Match[str]], thought: str, tools: Tools
) -> JsonObject:
    """Read the action that starts at `at`. `later` holds the next two labels, if there are any.

    Its input may be in brackets, in parentheses, in JSON, or under an "Action Input" label.
    """
    rest = text[at:].lstrip()
    if fence := _FENCE.match(rest):
        rest = rest[fence.end() :]
    if rest.startswith("{") and (move := _from_blob(read_json(rest)[0], tools, thought)):
        return move
    if not (call := _CALL.match(rest)):
        raise Unreadable(f"The action names no tool. {TEXT_FORM}")
    tail = rest[call.end() :]
    line = tail.partition("\n")[0].strip()
    given: Json = None
    if tail.startswith("["):
        given = bracketed(tail, 0)[0]
    elif later and later[0][1].lower().endswith("input"):
        given = _until_fence_closes(
            text, later[0].end(), later[1].start() if len(later) > 1 else None
        )
        fence = _FENCE.match(given)
        if re.match(r"""\{\s*+["']""", given[fence.end() if fence else 0 :]):
            given = read_json(given, fence.end() if fence else 0)[0]
    elif line.startswith("(") and line.endswith(")"):
        given = line[1:-1]
    elif line.startswith("{"):
        given = line
    elif line:
        name = find_tool(call[1], tools).name
        raise Unreadable(f"Put the input of {name} on a line of its own. {TEXT_FORM}")
    return _move(thought, [(call[1], given)], tools)
