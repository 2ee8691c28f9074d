"""One call of a tool, and the values that its function is to get."""

from collections.abc import Sequence

import attrs

from subagents._core.arguments import (
    converted_args,
    is_older_form,
    is_plain_call,
    restored_args,
    shown_args,
)
from subagents._core.context import Observation
from subagents._core.tool import Tool, ToolContext
from subagents._values.json import JsonObject, call_text, plain, shorten
from subagents._values.shapes import Misfit
from supervisor._engine.run import Run
from supervisor._engine.unwind import mismatch, must_match
from supervisor._history.state import asked_args_of


@attrs.define
class Call:
    """`args` are as they were asked for, and `edited` as a person changed them.

    Once `shown` is set, every later conversion gives those values. They are what an approver saw,
    or what an effect began with.
    """

    run: Run
    agent: str
    path: str
    tool: Tool
    args: JsonObject
    why: str
    cites: Sequence[Observation]
    call_id: str | None
    given: JsonObject  # what the agent was told, by the name under which an approver is shown it
    scope: str  # The paths of the calls of the same plan, or the same ReAct loop, start with this.
    edited: JsonObject | None = None
    shown: JsonObject | None = None

    @property
    def final_args(self) -> JsonObject:
        return self.args if self.edited is None else self.edited

    def context(self, key: str | None = None) -> ToolContext:
        run = self.run
        return ToolContext(plain(run.inputs), run.deps, key, run.id)

    def fix_values(self) -> None:
        """Set `shown`, if it is not set. Raises Halt if the tool no longer takes the arguments."""
        try:
            current = shown_args(self.tool, self.final_args)
        except Misfit as error:
            call = f"{self.tool.name}({shorten(call_text(self.final_args), 200)})"
            refusal = f"now refuses that ({str(error).rstrip('.')})"
            raise mismatch(self.path, call, refusal) from None
        self.shown = current if self.shown is None else self.shown

    def values(self) -> JsonObject:
        """Every parameter's value, converted afresh, since a rule or a tool may change it."""
        if self.shown is None or self.shown is self.final_args:
            return converted_args(self.tool, self.final_args)
        return {**self.tool.defaults, **restored_args(self.tool, self.final_args, self.shown)[0]}

    def follow(self, intent: JsonObject) -> None:
        """Take the arguments and the values with which this call's effect began."""
        self.edited = intent["args"] if "asked" in intent else None
        self.shown = intent.get("shown", intent["args"])

    def must_be(self, stored: JsonObject) -> None:
        """Raises Halt unless this is the call that the data of a stored event is about."""
        args = asked_args_of(stored)
        is_older = "shown" not in stored and stored["tool"] == self.tool.name and args != self.args
        if not (is_older and is_older_form(self.tool, self.args, args)):
            must_match(self.path, [stored["tool"], args], [self.tool.name, self.args])

    def ending(self, outcome: JsonObject) -> JsonObject:
        """The data of this call's `tool` event."""
        outcome["tool"], outcome["args"] = self.tool.name, self.args
        if self.edited is not None:
            outcome["edited"] = self.edited
        if self.shown is not None and not is_plain_call(self.tool, self.final_args):
            outcome["shown"] = self.shown
        return outcome
