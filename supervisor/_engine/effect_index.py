"""A run's earlier effects, looked up by their arguments."""

import contextlib
from collections import Counter, defaultdict

from subagents import Tool
from subagents._core import converted_form, is_plain_call, rough_form
from subagents._core.events import Intent
from subagents._values import JsonObject, Misfit
from supervisor._history.state import RunState


class EffectIndex:
    """It reads each intent once for each tool, so a look-up costs the same in a run of any size."""

    def __init__(self, state: RunState) -> None:
        self._state = state
        self._read: Counter[Tool] = Counter()
        self._alike: defaultdict[tuple[Tool, bytes], list[Intent]] = defaultdict(list)
        self._older: defaultdict[Tool, list[Intent]] = defaultdict(list)
        self._keys: dict[tuple[str, bytes], str] = {}

    def alike(self, tool: Tool, args: JsonObject) -> list[Intent]:
        """The intents that have this tool's name, and roughly these required arguments."""
        self._catch_up(tool)
        return self._alike.get((tool, rough_form(args, tool.schema)), []) if self._alike else []

    def older(self, tool: Tool) -> list[Intent]:
        """The intents of this tool's name that hold records already converted."""
        self._catch_up(tool)
        return self._older[tool]

    def key_like(self, tool: Tool, args: JsonObject, own: str) -> str:
        """The key of the first call whose arguments convert to the same values, or else `own`."""
        self._catch_up(tool)
        return self._keys.setdefault((tool.name, converted_form(tool, args)), own)

    def _catch_up(self, tool: Tool) -> None:
        intents = self._state.intents
        for intent in intents[self._read[tool] :]:
            if intent.tool != tool.name:
                continue
            args = intent.args
            self._alike[tool, rough_form(args, tool.schema)].append(intent)
            if is_plain_call(tool, args):
                continue
            if intent.shown is None:
                self._older[tool].append(intent)
            else:
                with contextlib.suppress(Misfit):
                    form = converted_form(tool, args)
                    self._keys.setdefault((tool.name, form), intent.path.effect_key)
        self._read[tool] = len(intents)
