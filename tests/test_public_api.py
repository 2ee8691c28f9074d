"""Everything here is promised to users. Add to these lists with care, and never take away."""

import importlib
import pkgutil

import pytest

import subagents
import supervisor
import telemetry
from supervisor.cli._main import _parser

PUBLIC = {
    "subagents": "Agent Context Denied Evidence Example InputError MiddlewareCall Quote Quoted"
    " ReAct ReWOO SelfConsistency StepFailed Tool ToolContext ToolError tool workflow",
    "subagents.models": "Anthropic Call ChatCompletions Local Message Model ModelError Ollama"
    " Reply Request Resources Responses ToolSpec",
    "subagents.tools": "MCPTools ask_user calc compare_value list_amounts llm lookup"
    " prompt_tool search search_document",
    "supervisor": "AlreadyDecided Budget Effect Event EventStream Failure JournalError NotFound"
    " OpenWait Pending Replan Result RunBusy RunInfo Runtime Supervisor SupervisorError Usage"
    " open_runtime run run_sync",
    "supervisor.aio": "Runtime open_runtime run",
    "supervisor.batch": "Attempt Estimate Learned Standing Totals Trial evaluate learn run_batch",
    "supervisor.cli": "main",
    "supervisor.testing": "ArbitraryModel BusFault Coverage Crash Fault Mistake ModelFault Person"
    " RecordedModel RecordedRun ScriptedModel SignalFault Simulated TimerFault ToolFault"
    " check_recovery simulate",
    "supervisor.testing.faults": "bus crashes everything mistakes models people signals timers"
    " tools",
    "telemetry": "setup",
}
VERBS = "answer approve cancel events fork get prune reject resolve resume run runs send start wait"
COMMANDS = (
    "advise answer approve batch cancel chat dashboard eval fork learn prune record reject"
    " resolve resume run runs send show worker"
)


def open_modules():
    for package in (subagents, supervisor, telemetry):
        yield package.__name__
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "._" not in module.name:
                yield module.name


@pytest.mark.parametrize("name", list(open_modules()))
def test_a_module_exports_the_promised_names_and_no_others(name):
    module = importlib.import_module(name)
    exported = getattr(module, "__all__", [])
    assert sorted(exported) == PUBLIC.get(name, "").split()
    assert set(exported) <= set(dir(module))
    assert all(hasattr(module, each) for each in exported)


def test_every_promised_module_is_there():
    assert set(PUBLIC) <= set(open_modules())


@pytest.mark.parametrize("name", ["supervisor", "supervisor.aio"])
def test_both_runtimes_have_the_promised_methods(name):
    runtime = importlib.import_module(name).Runtime
    assert [each for each in dir(runtime) if each[0] != "_"] == VERBS.split()


def test_the_promised_commands():
    [commands] = [action.choices for action in _parser()._actions if action.choices]
    assert sorted(commands) == COMMANDS.split()
