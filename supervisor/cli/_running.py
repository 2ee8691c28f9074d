"""Commands that execute a run: run, resume, fork, cancel, send and the decisions."""

import argparse
import contextlib
import os
import warnings
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from supervisor._engine.agents import Kept
from supervisor._engine.engine import Engine
from supervisor._errors import AgentNeeded, SupervisorError
from supervisor._history.result import Result
from supervisor._history.state import PARKED
from supervisor._runtime import Runtime
from supervisor.cli import _options as options
from supervisor.cli._live import follow
from supervisor.cli._load import load_agent, planned, source_of
from supervisor.cli._prompt import ask_to_decide
from supervisor.cli._report import report
from supervisor.cli._terminal import Terminal
from telemetry._variables import inherited_trace


def add_commands(commands: options.Commands) -> None:
    parser = commands.add("run", _run, "run an agent on a task")
    options.add_agent(parser)
    options.add_plan(parser)
    parser.add_argument("task", metavar="TASK")
    options.add_inputs(parser)
    parser.add_argument("--run-id", metavar="ID", help="a known id is carried on, never restarted")
    parser.add_argument(
        "--conversation", metavar="ID", help="follow up on this conversation's runs"
    )
    parser.add_argument("--remote", action="store_true", help="leave it to workers, and follow it")
    options.add_running(parser)
    options.add_budget(parser)

    def on_run(name: str, command: options.Command, summary: str) -> argparse.ArgumentParser:
        parser = commands.add(name, command, summary)
        parser.add_argument("run", metavar="RUN")
        if name not in ("resume", "fork", "cancel", "send"):
            parser.add_argument("request", metavar="REQUEST")
        if name not in ("resume", "fork"):
            parser.add_argument("--by", metavar="NAME", help="who decides (default: your login)")
        parser.add_argument(
            "--agent",
            metavar="FILE.py[:NAME]",
            help="if the run does not know its file, or it has moved",
        )
        if name == "fork":
            options.add_running(parser, "in place of the call's model")
        elif name != "cancel":
            options.add_running(parser)
        return parser

    options.add_budget(on_run("resume", _resume, "go on after a kill, an outage or a spent budget"))
    parser = on_run("fork", _fork, "keep what came before a call, and do the rest anew")
    parser.add_argument("--at", required=True, metavar="PATH", help="the call, such as desk/2")
    options.add_budget(parser, "budget for the new run")
    on_run("cancel", _cancel, "stop a run for good")
    on_run("approve", _approve, "let a call or a plan run").add_argument(
        "--args", metavar="JSON", help="arguments to change first"
    )
    on_run("reject", _reject, "refuse a call, a plan or a question").add_argument(
        "--reason", metavar="TEXT", default="", help="the model is told this"
    )
    parser = on_run("resolve", _resolve, "say whether an effect in doubt happened")
    group = parser.add_mutually_exclusive_group(required=True)
    group.add_argument("--done", metavar="RESULT", help="it did; its result, as JSON or text")
    group.add_argument("--not-done", action="store_true", help="it did not, so it may run again")
    on_run("answer", _answer, "answer an agent's question").add_argument("text", metavar="TEXT")
    parser = on_run("send", _send, "send a signal to a workflow")
    parser.add_argument("name", metavar="NAME")
    parser.add_argument("value", metavar="JSON", nargs="?", default="null", help="default: null")


async def follow_and_ask(
    engine: Engine,
    run_id: str,
    args: argparse.Namespace,
    terminal: Terminal,
    seen: int = 0,
    asks: bool = True,
) -> Result[Any]:
    """Follow a run until it stops, and return its result.

    With `asks`, a person at the terminal is asked to decide its requests, and the run is followed
    again after each decision. `seen` is the number of the last event that need not be printed.
    """
    runtime = Runtime(engine)
    put_off: set[str] = set()
    try:
        while True:
            if not args.quiet:
                await follow(runtime, run_id, terminal, seen)
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: terminal.note(str(message))
                result = await runtime.wait(run_id)
            may_ask = asks and terminal.is_interactive and not getattr(args, "json", False)
            if not (may_ask and await ask_to_decide(runtime, result, terminal, put_off)):
                return result
    except trio.Cancelled:
        terminal.note(
            f"\nInterrupted. To go on: supervisor resume {run_id}{options.store_flag(args)}"
        )
        if engine.is_executing(run_id):
            terminal.note("An effect in flight is let finish. Ctrl-C again leaves it in doubt.")
        raise


async def _run(args: argparse.Namespace, terminal: Terminal) -> int:
    options.export_model(args.model)
    agent, inputs, budget = load_agent(args.agent), options.inputs_of(args), options.budget_of(args)
    async with options.engine_of(args, create=True) as engine:
        engine.origin.source = source_of(args.agent, agent, args.plan)
        agent = planned(agent, args.plan, args.remote)
        engine.origin.trace = inherited_trace() or None
        run_id = await Runtime(engine).start(
            agent,
            args.task,
            inputs=inputs or None,
            run_id=args.run_id,
            budget=budget,
            conversation=args.conversation,
            remote=args.remote,
        )
        if args.remote and not args.quiet:
            terminal.note(f"Run {run_id} is submitted. It goes on if you leave.")
        return report(await follow_and_ask(engine, run_id, args, terminal), args, terminal)


async def adopt(
    engine: Engine, run_id: str, target: str | None = None, to_fork: bool = False
) -> int:
    """Load a stored run's agent, in the folder where it began. Returns its last event's number.

    A run that has ended needs no agent, unless it is to be forked.
    """
    state = await engine.load(run_id)
    # Whoever can write to a shared database must not get to choose the code that runs here.
    source = None if engine.journal.is_shared else state.settings.source
    target = os.path.abspath(target) if target else None
    file = target or (source["target"] if source else None)
    if file is None or (state.is_over and not to_fork):
        return state.last_seq
    options.export_model(engine.origin.model or state.settings.model)
    # Change folder before the import, since the file may use relative paths.
    if source:
        with contextlib.suppress(OSError):
            os.chdir(source["cwd"])
    try:
        agent = load_agent(file)
    except SupervisorError as error:
        raise SupervisorError(f"{error} If the run's file has moved, pass --agent.") from None
    if agent.name != state.root:
        raise SupervisorError(
            f"Run {run_id} belongs to the agent {state.root}, and that file's is {agent.name}, so "
            "the code no longer fits the journal. Pass --agent with the right one."
        )
    plan = source.get("plan") if source else None
    engine.agents.add(run_id, Kept(planned(agent, plan)))
    if target:
        engine.origin.source = source_of(target, agent, plan)
        if source:
            engine.origin.source["cwd"] = source["cwd"]
    return state.last_seq


async def _act_on(
    args: argparse.Namespace,
    terminal: Terminal,
    act: Callable[[Runtime], Awaitable[Result[Any]]],
    is_decision: bool = True,
) -> int:
    """Load a stored run's agent, call `act`, and follow the run if it goes on.

    Returns the exit status.
    """
    async with options.engine_of(args) as engine:
        seen = await adopt(engine, args.run, args.agent)
        result = await act(Runtime(engine))
        what = "signal" if args.command is _send else "decision"
        may_ask = result.pending and not is_decision and terminal.is_interactive
        follows = result.status == "running" and (
            not is_decision or await engine.has_worker(args.run)
        )
        if engine.is_executing(args.run) or may_ask or follows:
            result = await follow_and_ask(
                engine, args.run, args, terminal, seen, asks=not is_decision
            )
        elif is_decision and engine.bus.has_workers and result.status == "running":
            terminal.note(
                f"The {what} is recorded, and the run is queued for a worker. To follow it, or "
                f"with --agent FILE.py to go on without one: supervisor resume {args.run}"
            )
        elif is_decision and result.status in PARKED and not engine.agents.by_name:
            terminal.note(
                f"The {what} is recorded. This run was not started from a file, so resume it in "
                f"its program, or with: supervisor resume {args.run} --agent FILE.py"
            )
        if what == "signal" and result.status in PARKED:
            unread = (await engine.load(args.run)).unreceived.values()
            if any(signal.name == args.name for signal in unread):
                terminal.note(f"Nothing waits for {args.name!r} yet, so the signal is kept.")
        status = report(result, args, terminal)
        # A run that is still going is a success here, since the decision has been recorded.
        return 0 if result.status == "running" else status


async def _resume(args: argparse.Namespace, terminal: Terminal) -> int:
    budget = options.budget_of(args)
    return await _act_on(
        args, terminal, lambda r: r.resume(args.run, budget=budget, wait=False), False
    )


async def _fork(args: argparse.Namespace, terminal: Terminal) -> int:
    async with options.engine_of(args) as engine:
        await adopt(engine, args.run, args.agent, to_fork=True)
        if not (engine.agents.by_name or engine.bus.has_workers):
            raise SupervisorError(
                f"Run {args.run} was not started from a file. Name its agent with --agent FILE.py."
            )
        engine.origin.trace = inherited_trace() or None
        made = await Runtime(engine).fork(
            args.run, args.at, model=args.model, budget=options.budget_of(args), wait=False
        )
        if not args.quiet:
            terminal.note(f"Run {made.run_id} is a fork of {args.run} at {args.at}.")
        return report(await follow_and_ask(engine, made.run_id, args, terminal), args, terminal)


async def _approve(args: argparse.Namespace, terminal: Terminal) -> int:
    edit = None if args.args is None else options.json_of(args.args, "--args")
    if args.args is not None and not isinstance(edit, dict):
        raise ValueError("--args takes a JSON object, such as '{\"amount\": 50}'.")
    return await _act_on(
        args,
        terminal,
        lambda r: r.approve(args.run, args.request, args=edit, by=args.by, wait=False),
    )


async def _reject(args: argparse.Namespace, terminal: Terminal) -> int:
    return await _act_on(
        args,
        terminal,
        lambda r: r.reject(args.run, args.request, reason=args.reason, by=args.by, wait=False),
    )


async def _resolve(args: argparse.Namespace, terminal: Terminal) -> int:
    done = not args.not_done
    result = options.json_or_text(args.done) if done else None
    return await _act_on(
        args,
        terminal,
        lambda r: r.resolve(
            args.run, args.request, done=done, result=result, by=args.by, wait=False
        ),
    )


async def _answer(args: argparse.Namespace, terminal: Terminal) -> int:
    text = "--" if args.text == [] else args.text  # Some versions of argparse drop that value.
    return await _act_on(
        args, terminal, lambda r: r.answer(args.run, args.request, text, by=args.by, wait=False)
    )


async def _send(args: argparse.Namespace, terminal: Terminal) -> int:
    value = options.signal_value(args.value)
    if not args.name:
        raise ValueError("Give the name of the signal, as the workflow's receive has it.")
    return await _act_on(
        args, terminal, lambda r: r.send(args.run, args.name, value, by=args.by, wait=False)
    )


async def _cancel(args: argparse.Namespace, terminal: Terminal) -> int:
    async with options.engine_of(args) as engine:
        try:
            result = await Runtime(engine).cancel(args.run, by=args.by)
        except AgentNeeded:  # The user's file is imported only if there is something to undo.
            terminal.note("The cancellation is stored, and there are effects to undo.")
            await adopt(engine, args.run, args.agent)
            if not engine.agents.by_name:
                raise SupervisorError(
                    "To undo the run's effects, give the command again "
                    "with --agent FILE.py, or start a worker."
                ) from None
            result = await Runtime(engine).cancel(args.run, by=args.by)
        is_cancelled = (await engine.load(args.run)).cancel and result.status != "done"
    if not is_cancelled:
        terminal.note("It had already ended, so there was nothing to cancel.")
    return report(result, args, terminal)
