"""Commands over stored runs: runs, show and prune."""

import argparse
import time
from datetime import datetime

from subagents._core.events import Prompt
from subagents._core.paths import Path
from subagents._values import plain, shorten
from supervisor._engine.engine import Engine
from supervisor._errors import NotFound
from supervisor._history.prompts import HOW_TO_STORE, part_of
from supervisor._history.state import STATUSES, WAITING, RunState
from supervisor._runtime import Runtime
from supervisor._views.prompts import find_prompt, message_block
from supervisor._views.text import readable
from supervisor._views.tree import RunTree
from supervisor.cli import _options as options
from supervisor.cli._dashboard import write_page
from supervisor.cli._live import lines_of, styled, totals
from supervisor.cli._report import report
from supervisor.cli._terminal import Terminal, counted, duration, money
from supervisor.journal._journal import Filter


def add_commands(commands: options.Commands) -> None:
    parser = commands.add("runs", _runs, "list runs, newest first")
    parser.add_argument("--status", choices=STATUSES, metavar="STATUS", help=", ".join(STATUSES))
    parser.add_argument("--agent", metavar="NAME")
    parser.add_argument("--conversation", metavar="ID")
    parser.add_argument("--search", metavar="TEXT", help="in the id, the agent or the task")
    parser.add_argument("--since", type=options.age, metavar="AGE", help="such as 12h or 7d")
    parser.add_argument(
        "--limit", type=options.count, metavar="N", help="default: 50, or all with --json"
    )

    parser = commands.add("show", _show, "show what a run did, and its result")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--events", action="store_true", help="print its events as JSON Lines")
    parser.add_argument("--prompt", metavar="PATH", help="print what this model call was sent")
    parser.add_argument(
        "--html", nargs="?", const="-", metavar="FILE", help="as one self-contained web page"
    )

    parser = commands.add("prune", _prune, "delete runs that have ended")
    parser.add_argument(
        "--older-than",
        type=options.age,
        default="30d",
        metavar="AGE",
        help="default: 30d; 0 for all",
    )
    parser.add_argument(
        "--include-waiting",
        action="store_true",
        help="also those that wait, were interrupted or are in doubt",
    )


async def _runs(args: argparse.Namespace, terminal: Terminal) -> int:
    limit = args.limit or (None if args.json else 50)
    async with options.engine_of(args) as engine:
        runs = await Runtime(engine).runs(
            status=args.status,
            agent=args.agent,
            conversation=args.conversation,
            search=args.search,
            since=None if args.since is None else time.time() - args.since,
            limit=limit,
        )
    if args.json:
        terminal.json(plain(runs))
    elif not runs:
        terminal.note("No runs found. Start one with: supervisor run FILE.py TASK")
    else:
        rows = [["RUN", "STATUS", "STARTED", "AGENT", "TIME", "TOKENS", "COST", "TASK"]]
        for run in runs:
            figures = ["", "", ""]
            if summary := run.summary:
                figures = [
                    duration(summary["seconds"]),
                    f"{summary['tokens']:,}",
                    money(summary["cost"]),
                ]
            started = f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M}"
            status = run.status
            if status == WAITING and "wake_at" in summary:
                status += f" until {datetime.fromtimestamp(summary['wake_at']):%Y-%m-%d %H:%M}"
            rows.append([run.run_id, status, started, run.agent, *figures, run.task[:60]])
        terminal.table(rows)
        if len(runs) == limit and not args.limit:
            terminal.note(f"These are the newest {limit}; --limit shows more.")
    return 0


async def _show(args: argparse.Namespace, terminal: Terminal) -> int:
    async with options.engine_of(args) as engine:
        state = await engine.load(args.run)
        if args.prompt is not None:
            if args.events or args.html is not None:
                raise ValueError("Give only one of --prompt, --html and --events.")
            return await _show_prompt(engine, state, args, terminal)
        if args.html is not None:
            if args.json or args.events:
                raise ValueError("Give only one of --html, --json and --events.")
            await write_page(engine, args.run, args.html, terminal)
            return 0
        if args.events:
            for event in await engine.journal.read(args.run):
                terminal.json(plain(event))
            return 0
        result = await engine.get(args.run)
    if not args.json:
        from rich.console import Console

        if fork := state.started.fork:
            terminal.out(f"A fork of {fork['run']} at {fork['at']}. What it kept is not counted.")
        tree = RunTree(state, result.status)
        console = Console(file=terminal.stdout)
        for parts in lines_of(tree, tree.root, 400):
            console.print(styled(parts), soft_wrap=True)
        terminal.out(f"{totals(tree)}\n")
    return report(result, args, terminal)


async def _show_prompt(
    engine: Engine, state: RunState, args: argparse.Namespace, terminal: Terminal
) -> int:
    if (found := await find_prompt(engine.journal, state, Path(args.prompt))) is None:
        if stored := dict.fromkeys(each.path.parent for each in state.all(Prompt)):
            listed = shorten(", ".join(stored), 600)
            raise NotFound(f"Run {args.run} has no prompt at {args.prompt!r}. It has: {listed}")
        raise NotFound(f"Run {args.run} has no stored prompts. {HOW_TO_STORE}")
    holder, sent = found
    messages = [part_of(holder, digest) for digest in sent.messages]
    tools, schema = part_of(holder, sent.prompt.tools), part_of(holder, sent.prompt.schema)
    if args.json:
        about = {"agent": sent.prompt.agent, "purpose": sent.prompt.purpose}
        sent_now = {"messages": messages, "tools": tools or [], "schema": schema}
        terminal.json(about | {"model": sent.prompt.model} | sent_now)
        return 0
    blocks = [message_block(message) for message in messages]
    blocks += [(name, readable(v)) for name, v in (("tools", tools), ("schema", schema)) if v]
    terminal.out("\n\n".join(f"── {title} ──\n{text}" for title, text in blocks))
    return 0


async def _prune(args: argparse.Namespace, terminal: Terminal) -> int:
    async with options.engine_of(args) as engine:
        gone = await Runtime(engine).prune(
            older_than=args.older_than, include_waiting=args.include_waiting
        )
        left = len(await engine.journal.runs(Filter()))
    if args.json:
        terminal.json({"deleted": gone})
    else:
        terminal.out(f"Deleted {counted(len(gone), 'run')}; {left:,} kept.")
        if left and not gone:
            terminal.note(
                "Recent and waiting runs are kept; see --older-than and --include-waiting."
            )
    return 0
