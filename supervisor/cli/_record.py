"""The command that turns a stored run into a regression test."""

import argparse
import os
import pprint
import re
import shlex
from pathlib import Path

from subagents._values import dumps, plain
from supervisor._errors import SupervisorError
from supervisor._history.result import Result, result_of
from supervisor._history.state import CANCELLED, PARKED, RunState
from supervisor.cli import _options as options
from supervisor.cli._load import load_agent, load_function, variable_of
from supervisor.cli._terminal import Terminal

_TEST = '''\
"""A recorded run of {agent}, as a regression test. It asks no model.

{tools}
"""

import importlib.util
import sys
from pathlib import Path

from supervisor.testing import RecordedRun, check_recovery, simulate

HERE = Path(__file__).parent
RUN = RecordedRun(HERE / {events!r}{keywords})
SOURCE = HERE / {file!r}

sys.path.append(str(SOURCE.parent))
spec = importlib.util.spec_from_file_location(f"agents_of_{{__name__}}".replace(".", "_"), SOURCE)
module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
{build}

def test_it_goes_as_recorded():
    agent, invariant = build()
    result = simulate(agent, RUN)
    assert invariant(result) is not False
{expected}


def test_it_recovers_from_faults():
    check_recovery(build, RUN, exhaustive=True)
'''
_OWN_BUILD = """

def build():
    def invariant(result):
        pass  # Assert here what must hold under any fault, beside the built-in invariants.

    return module.{name}, invariant
"""
_NO_TOOL_RUNS = """\
The recorded results stand in for the tools and the middleware around them, so no tool runs. The
agent's other code does: its workflows, rules, checks and deps."""
_FAKE_TOOLS_RUN = "The tools of the agent that build() makes are really called."


def add_commands(commands: options.Commands) -> None:
    parser = commands.add("record", _record, "write a stored run as a regression test", json=False)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("test", nargs="?", metavar="TEST.py", help="default: test_RUN.py")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--agent", metavar="FILE.py[:NAME]", help="the agent, if the run was started from code"
    )
    source.add_argument(
        "--build",
        metavar="FILE.py[:NAME]",
        help="a function that returns (agent, invariant), whose fake tools are to run",
    )


async def _record(args: argparse.Namespace, terminal: Terminal) -> int:
    from supervisor.testing._recorded import turns_up_to

    async with options.engine_of(args) as engine:
        state = await engine.load(args.run)
        events = await turns_up_to(engine.journal, args.run)
    test = Path(args.test or f"test_{re.sub(r'[^A-Za-z0-9]+', '_', args.run)}.py")
    recording = test.with_suffix(".jsonl")
    if test.suffix != ".py":
        raise ValueError(f"{test} is not a Python file. Name one such as test_refund.py.")
    for path in (test, recording):
        if path.exists():
            raise ValueError(f"{path} exists. Give the test another name, or delete that file.")
    file, name = _source(args, state)
    text = _TEST.format(
        agent=state.started.agent,
        tools=_FAKE_TOOLS_RUN if args.build else _NO_TOOL_RUNS,
        events=recording.name,
        keywords=", tools=False" if args.build else "",
        file=Path(os.path.relpath(file.resolve(), test.resolve().parent)).as_posix(),
        build=f"build = module.{name}\n" if args.build else _OWN_BUILD.format(name=name),
        expected="\n".join(f"    {line}" for line in _expected(state, result_of(state))),
    )
    try:
        test.parent.mkdir(parents=True, exist_ok=True)
        recording.write_text("".join(f"{dumps(plain(event))}\n" for event in events), "utf-8")
        test.write_text(text, "utf-8")
    except OSError as error:
        raise ValueError(f"{test} cannot be written: {error.strerror}.") from None
    terminal.out(f"Wrote {test} and {recording}. Run it with: pytest {shlex.quote(str(test))}")
    terminal.note(f"{recording} holds the run's tasks and results. Read it before you share it.")
    return 0


def _source(args: argparse.Namespace, state: RunState) -> tuple[Path, str]:
    """The file that the test imports, and the variable in it."""
    if args.build:
        return variable_of(args.build, load_function(args.build))
    stored = state.settings.source
    target = args.agent or (stored["target"] if stored and "plan" not in stored else None)
    if target is None:
        raise SupervisorError(
            f"Run {state.run_id} does not say where its agent is. Give --agent FILE.py[:NAME]."
        )
    agent = load_agent(target)
    if agent.name != state.started.agent:
        raise SupervisorError(
            f"Run {state.run_id} is of {state.started.agent}, and {target} is {agent.name}. "
            "Name the agent with --agent FILE.py:NAME."
        )
    return variable_of(target, agent)


def _expected(state: RunState, result: Result[object]) -> list[str]:
    """The assertions on how the replay ends, as lines of Python."""
    if result.status == CANCELLED or not (state.is_over or result.status in PARKED):
        return [
            f"# The run was cut short, as {result.status}. Say here how it should have ended.",
            'assert result.status == "done", result.error',
        ]
    # Effects that run at once may end in any order.
    effects = sorted(([e.tool, e.args, e.status] for e in result.effects), key=str)
    return [
        "# This is what really happened. If it was wrong, say here what should have.",
        f"assert result.status == {result.status!r}, result.error",
        *([f"assert result.error.kind == {result.error.kind!r}"] if result.error else []),
        *_assertion('result.to_json()["output"]', result.output),
        "effects = sorted(([e.tool, e.args, e.status] for e in result.effects), key=str)",
        *_assertion("effects", effects),
    ]


def _assertion(subject: str, value: object) -> list[str]:
    lines = pprint.pformat(value, width=90, sort_dicts=False).split("\n")
    if len(lines) == 1 and len(subject + lines[0]) <= 85:
        return [f"assert {subject} == {lines[0]}"]
    return [f"assert {subject} == (", *(f"    {line}" for line in lines), ")"]
