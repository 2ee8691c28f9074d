"""A run's earlier effects, looked up by their arguments."""

import contextlib
from collections import Counter, defaultdict

from subagents._core.arguments import converted_form, is_plain_call, rough_form
from subagents._core.tool import Tool
from subagents._values.json import JsonObject
from subagents._values.shapes import Misfit
from supervisor._history.state import RunState, effect_key
from supervisor.journal._journal import Event


class EffectIndex:
    """It reads each intent once for each tool, so a look-up costs the same in a run of any size."""

    def __init__(self, ledger: RunState) -> None:
        self._ledger = ledger
        self._read: Counter[Tool] = Counter()
        self._alike: defaultdict[tuple[Tool, bytes], list[Event]] = defaultdict(list)
        self._older: defaultdict[Tool, list[Event]] = defaultdict(list)
        self._keys: dict[tuple[str, bytes], str] = {}

    def alike(self, tool: Tool, args: JsonObject) -> list[Event]:
        """The intents that have this tool's name, and roughly these required arguments."""
        self._catch_up(tool)
        return self._alike.get((tool, rough_form(args, tool.schema)), []) if self._alike else []

    def older(self, tool: Tool) -> list[Event]:
        """The intents of this tool's name that hold records already converted."""
        self._catch_up(tool)
        return self._older[tool]

    def key_like(self, tool: Tool, args: JsonObject, own: str) -> str:
        """The key of the first call whose arguments convert to the same values, or else `own`."""
        self._catch_up(tool)
        return self._keys.setdefault((tool.name, converted_form(tool, args)), own)

    def _catch_up(self, tool: Tool) -> None:
        intents = self._ledger.all("intent")
        for intent in intents[self._read[tool] :]:
            if intent.data["tool"] != tool.name:
                continue
            args = intent.data["args"]
            self._alike[tool, rough_form(args, tool.schema)].append(intent)
            if is_plain_call(tool, args):
                continue
            if "shown" not in intent.data:
                self._older[tool].append(intent)
            else:
                with contextlib.suppress(Misfit):
                    form = converted_form(tool, args)
                    self._keys.setdefault((tool.name, form), effect_key(intent))
        self._read[tool] = len(intents)
