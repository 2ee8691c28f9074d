"""The command that runs one agent over many rows."""

import argparse

import attrs
import trio

from subagents._values import JsonObject, dumps
from supervisor.cli import _options as options
from supervisor.cli._load import load_agent, planned, source_of
from supervisor.cli._terminal import Terminal, counted, money, one_line

_MOST_SHOWN = 5


def add_concurrency(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--concurrency",
        type=options.count,
        default=8,
        metavar="N",
        help="runs at once (default: 8)",
    )


def add_commands(commands: options.Commands) -> None:
    parser = commands.add("batch", _batch, "run an agent on each row of a folder or a file")
    options.add_agent(parser)
    options.add_plan(parser)
    parser.add_argument("task", metavar="TASK", help="{{name}} in it stands for a row's field")
    parser.add_argument(
        "--inputs", required=True, metavar="PATH", help="a folder, or CSV, TSV, JSON Lines or JSON"
    )
    parser.add_argument(
        "--out", required=True, metavar="FILE", help=".jsonl or .csv; the same command goes on"
    )
    options.add_inputs(parser)
    add_concurrency(parser)
    parser.add_argument("--remote", action="store_true", help="leave the runs to workers")
    options.add_running(parser)
    options.add_budget(parser, "budget for the whole batch, earlier commands included")


def _remark(line: JsonObject, args: argparse.Namespace) -> str:
    """Return a line that says why a row is not done."""
    row = one_line(dumps(line["inputs"]), 80)
    if line["pending"] or line["waits"]:
        what = "a person" if line["pending"] else "a signal or a time"
        return f"{row} waits for {what}: supervisor show {line['run_id']}{options.store_flag(args)}"
    if error := line["error"]:
        return f"{row} failed ({error['kind']}): {one_line(error['message'], 400)}"
    return f"{row} is {line['status']}."


def _arguments(args: argparse.Namespace) -> list[str]:
    """The arguments that go on with this batch, less the store and the budget."""
    named = {"inputs": args.inputs, "out": args.out, "plan": args.plan, "model": args.model}
    flags = [f"--{name}={value}" for name, value in named.items() if value]
    flags += [f"--input={item}" for item in args.input]
    flags += [f"--concurrency={args.concurrency}", *["--remote"] * args.remote]
    return [*flags, *["--"] * args.task.startswith("-"), args.agent, args.task]


async def _batch(args: argparse.Namespace, terminal: Terminal) -> int:
    from supervisor.batch._batch import Totals, execute_batch
    from supervisor.batch._job import Job
    from supervisor.cli._progress import progress

    options.export_model(args.model)
    agent, inputs, budget = load_agent(args.agent), options.inputs_of(args), options.budget_of(args)
    # This holds one remark for each distinct reason why rows are not done, up to a few.
    remarks: dict[str, str] = {}
    misfits, first_misfit = 0, ""

    async with options.engine_of(args, create=True) as engine:
        engine.origin.source = source_of(args.agent, agent, args.plan)
        agent = planned(agent, args.plan, args.remote)
        with progress(terminal, agent.name, args.quiet) as show:

            def on_progress(totals: Totals, line: JsonObject | None) -> None:
                nonlocal misfits, first_misfit
                show(totals)
                if line and line["replans"] and getattr(agent, "plan", None) is not None:
                    misfits += 1
                    first_misfit = first_misfit or one_line(line["replans"][0]["detail"], 200)
                if line and line["status"] != "done" and len(remarks) < _MOST_SHOWN:
                    way = line["error"]["message"] if line["error"] else line["run_id"]
                    remarks.setdefault(way, _remark(line, args))

            try:
                totals = await execute_batch(
                    Job(engine, agent, args.task, args.remote),
                    args.inputs,
                    args.out,
                    inputs=inputs,
                    concurrency=args.concurrency,
                    budget=budget,
                    on_progress=on_progress,
                    command=_arguments(args),
                )
            except* trio.Cancelled:
                terminal.note("\nInterrupted. The same command goes on from here.")
                raise
    for remark in remarks.values():
        terminal.note(remark)
    if misfits:
        # Such rows may all end well, but they spend the tokens that the plan was meant to save.
        terminal.note(
            f"{counted(misfits, 'row')} did not fit the saved plan. The first: {first_misfit}"
        )
    if totals.removed:
        terminal.note(f"Left out {counted(totals.removed, 'result')} whose rows are gone.")
    if totals.kept:
        afresh = " To run them afresh, choose a new --out." * (totals.kept == totals.rows)
        terminal.note(
            f"{counted(totals.kept, 'row')} had ended before, and did not run again.{afresh}"
        )
    if totals.waiting:
        terminal.note(
            "Rows wait for a decision, a signal or a time. After that, give the same command again."
        )
    if args.json:
        terminal.json(attrs.asdict(totals))
    else:
        terminal.out(
            f"{counted(totals.rows, 'row')} in {args.out}: {totals.done:,} done, "
            f"{totals.failed:,} failed, {totals.waiting:,} waiting; "
            f"{counted(totals.tokens, 'token')}, cost {money(totals.cost)}."
        )
    return 1 if totals.failed else 3 if totals.waiting else 0
