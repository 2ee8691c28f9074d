"""Finding agents in a user's file."""

import difflib
import importlib.machinery
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from subagents import Agent
from subagents._core.events import Source
from supervisor._errors import SupervisorError
from supervisor.cli._telemetry import start_export


def _split(target: str) -> tuple[Path, str]:
    """Split `FILE.py[:NAME]` into the path and the name, which may be empty."""
    file, colon, name = target.rpartition(":")
    is_name = colon and not Path(target).is_file() and not {"/", "\\"} & set(name)
    return (Path(file), name) if is_name else (Path(target), "")


def _import(path: Path) -> dict[str, Any]:
    """Import a user's file once, and return its globals. Raises SupervisorError if that fails."""
    if not path.is_file():
        near = difflib.get_close_matches(str(path), map(str, path.parent.glob("*.py")), 1)
        hint = f"Did you mean {near[0]}?" if near else "Give a Python file that defines an agent."
        raise SupervisorError(f"There is no file {path}. {hint}")
    file = str(path.resolve())
    name = f"_agents_{path.stem}_{abs(hash(file))}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_loader(
            name, importlib.machinery.SourceFileLoader(name, file)
        )
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        sys.path.append(os.path.dirname(file))
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            del sys.modules[name]
            lines = [
                f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file
            ]
            where = f"{path}, line {lines[-1]}" if lines else path
            remedy = ""
            if "from inside a run" in str(error):
                remedy = ' Put code that starts a run under `if __name__ == "__main__":`.'
            raise SupervisorError(f"{where}: {type(error).__name__}: {error}{remedy}") from None
    # This comes after the import, since the file may set its own providers or variables.
    start_export()
    return vars(sys.modules[name])


def top_agents(target: str, whole_file: bool = False) -> list[Agent[Any]]:
    """The named agent, or else those in the file that are nobody's subagent."""
    path, name = _split(target)
    agents = {key: value for key, value in _import(path).items() if isinstance(value, Agent)}
    if not agents:
        raise SupervisorError(
            f"{path} defines no agent. Make one, such as a ReAct, at its top level."
        )
    if name and not whole_file:
        known = {m.name: m for agent in agents.values() for m in agent._team()} | agents
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f" Did you mean {near[0]}?" if near else ""
            raise SupervisorError(
                f"{path} has no agent named {name}.{hint} It has: {', '.join(known)}."
            )
        return [known[name]]
    below = {id(member) for agent in agents.values() for member in agent._reachable()}
    ordered = {id(agents[key]): agents[key] for key in sorted(agents, key=lambda k: k != "agent")}
    # Workflows that run each other are all below one another.
    return [agent for key, agent in ordered.items() if key not in below] or list(ordered.values())


def load_agent(target: str) -> Agent[Any]:
    """Return the one agent that `FILE.py[:NAME]` means.

    Among several top agents, the one in a variable called `agent` wins. Raises SupervisorError if
    there is no clear choice.
    """
    agents = top_agents(target)
    path = _split(target)[0]
    if len(agents) > 1 and _import(path).get("agent") is not agents[0]:
        names = ", ".join(agent.name for agent in agents)
        raise SupervisorError(f"{path} has several agents ({names}). Choose one with {path}:NAME.")
    return agents[0]


def planned(agent: Agent[Any], plan: str | None, remote: bool = False) -> Agent[Any]:
    """The agent's tools under a saved plan, falling back to ReAct; with no plan, the agent."""
    if plan is None:
        return agent
    if remote:
        raise SupervisorError(
            "Workers run the agents in their own file, so --plan cannot go with --remote. "
            'Give that file a ReWOO(plan=FILE, on_failure="react").'
        )
    from supervisor.batch._learning._planned import under_plan

    return under_plan(agent, plan)


def variable_of(target: str, value: object) -> tuple[Path, str]:
    """The file of `FILE.py[:NAME]`, and the name under which it holds this object."""
    path = _split(target)[0]
    if name := next((key for key, own in _import(path).items() if own is value), None):
        return path, name
    raise SupervisorError(f"{target} is in no variable of its own. Assign it to one in {path}.")


def load_function(target: str) -> Callable[..., Any]:
    """The function that `FILE.py[:NAME]` means, by default the one called `build`."""
    path, name = _split(target)
    function: Callable[..., Any] | None = _import(path).get(name or "build")
    if not callable(function):
        raise SupervisorError(f"{path} has no function named {name or 'build'}.")
    return function


def source_of(target: str, agent: Agent[Any], plan: str | None = None) -> Source:
    """Return where the agent came from. A run stores this, so that any process can resume it."""
    path, name = _split(target)
    if not name:
        name = next(key for key, value in _import(path).items() if value is agent)
    source = Source(target=f"{path.resolve()}:{name}", cwd=os.getcwd())
    if plan is not None:
        source["plan"] = os.path.abspath(plan)
    return source
