"""Commands that a person can paste as they are."""

import shlex
from collections.abc import Mapping

import attrs

from subagents._values import JsonObject
from supervisor._history.state import RunState


def budget_flags(budget: Mapping[str, float]) -> list[str]:
    return [f"--max-{name.replace('_', '-')}={limit:.10g}" for name, limit in budget.items()]


@attrs.frozen
class Commands:
    """Writes the commands for the runs of one store.

    A run that was started from Python has no file to name, so it gets a line of Python instead.

    Attributes:
        store_flag: The `--store` flag with its leading space, or nothing for the default store.
        is_shared: Whether the store has workers.
        names_files: If this is false, no command names a file or a folder of this machine.
    """

    store_flag: str = ""
    is_shared: bool = False
    names_files: bool = True

    def resume(self, state: RunState, budget: JsonObject | None = None) -> str:
        return self._on_run(state, "resume", {}, budget or {})

    def fork(self, state: RunState, at: str) -> str:
        return self._on_run(state, "fork", {"at": str(at)}, {})

    def worker(self, state: RunState) -> str | None:
        source = state.settings.source
        if source is None or not self.names_files:
            return None
        return self._line(["worker", source["target"]], source["cwd"])

    def batch(self, state: RunState, budget: JsonObject) -> str | None:
        """The command that goes on with the batch of which this run is a row."""
        batch, source = state.started.batch, state.started.source
        if batch is None or source is None or "command" not in batch or not self.names_files:
            return None
        flags = budget_flags(budget)
        return self._line(["batch", *flags, *batch["command"]], source["cwd"])

    def _on_run(self, state: RunState, verb: str, options: JsonObject, budget: JsonObject) -> str:
        source = state.settings.source
        if source is None and not (self.is_shared and state.settings.remote):
            given = options | ({"budget": budget} if budget else {})
            more = "".join(f", {name}={value!r}" for name, value in given.items())
            return f"await runtime.{verb}({state.run_id!r}{more})"
        words = [verb, state.run_id, *(f"--{name}={value}" for name, value in options.items())]
        # No command imports a file just because a shared store names it.
        if source and self.is_shared and self.names_files and not state.settings.remote:
            words.append(f"--agent={source['target']}")
            return self._line([*words, *budget_flags(budget)], source["cwd"])
        return self._line([*words, *budget_flags(budget)])

    def _line(self, words: list[str], folder: str | None = None) -> str:
        verb, *rest = words
        # After `--`, no flag is read.
        line = f"{verb}{self.store_flag} {shlex.join(rest)}" if "--" in rest else None
        command = f"supervisor {line or shlex.join(words) + self.store_flag}"
        return command if folder is None else f"cd {shlex.quote(folder)} && {command}"
