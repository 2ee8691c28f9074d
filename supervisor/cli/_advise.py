"""The command that reads stored runs, and says how to spend less."""

import argparse
import os
import shlex
import time
from typing import TYPE_CHECKING

import attrs

from supervisor.cli import _options as options
from supervisor.cli._terminal import Terminal, counted, money
from supervisor.journal._journal import Filter

if TYPE_CHECKING:
    from supervisor.batch._learning._advise import Finding


def add_commands(commands: options.Commands) -> None:
    parser = commands.add("advise", _advise, "say where tokens go, and what a plan would save")
    parser.add_argument("--agent", metavar="NAME", help="only runs of this top agent")
    parser.add_argument("--since", type=options.age, metavar="AGE", help="such as 12h or 7d")
    parser.add_argument(
        "--limit", type=options.count, default=50_000, metavar="N", help="default: the newest 50000"
    )


def _command(finding: "Finding", args: argparse.Namespace, is_only: bool) -> str | None:
    """Return the `supervisor learn` command that acts on a finding.

    It is None if there is nothing to learn, or the run did not come from a file. `is_only` says
    that the agent has at most one `plan` finding.
    """
    source, model = finding.origin["source"], finding.origin["model"]
    if finding.kind not in ("plan", "fold") or not source:
        return None
    file, _, name = source["target"].rpartition(":")
    name = name if finding.origin["top"] == finding.agent else finding.agent
    words = ["supervisor", "learn", f"{os.path.relpath(file, source['cwd'])}:{name}"]
    words += ["--like", finding.run_id] if finding.same_task else []
    words += ["--model", model] if model else []
    if finding.kind == "fold" and source.get("plan"):
        words += ["--out", os.path.relpath(source["plan"], source["cwd"])]
    elif not is_only:
        # The agent has several tasks to learn, and each needs its own plan file.
        words += ["--out", f"{finding.agent}-{finding.run_id}.plan.json"]
    if source["cwd"] == os.getcwd():
        return shlex.join(words) + options.store_flag(args)
    # The runs' inputs may be paths from the folder in which they began.
    is_url = "://" in args.store
    store = f" --store {shlex.quote(os.path.abspath(os.path.expanduser(args.store)))}"
    store = options.store_flag(args) if is_url else store
    return f"cd {shlex.quote(source['cwd'])} && {shlex.join(words)}{store}"


async def _advise(args: argparse.Namespace, terminal: Terminal) -> int:
    from supervisor.batch._learning._advise import advise

    since = None if args.since is None else time.time() - args.since
    async with options.engine_of(args) as engine:
        wanted = Filter(agent=args.agent, since=since, limit=args.limit)
        advice = await advise(engine.journal, wanted)
    planned = [finding.agent for finding in advice.findings if finding.kind == "plan"]
    commands = [_command(f, args, planned.count(f.agent) <= 1) for f in advice.findings]
    if args.json:
        data = attrs.asdict(advice, filter=lambda field, _: field.name != "origin")
        for finding, command in zip(data["findings"], commands, strict=True):
            finding["command"] = command
        terminal.json(data)
        return 0
    if not advice.runs:
        terminal.note("No runs found. Start one with: supervisor run FILE.py TASK")
        return 0
    total = sum(row.tokens for row in advice.spending)
    rows = [["AGENT", "RUNS", "MODEL CALLS", "TOKENS", "SHARE", "A RUN", "COST"]]
    for row in advice.spending:
        figures = (f"{n:,}" for n in (row.runs, row.model_calls, row.tokens))
        share, each = f"{row.tokens / total:.0%}" if total else "", f"{row.tokens // row.runs:,}"
        rows.append([row.agent, *figures, share, each, money(row.cost) if row.cost else ""])
    terminal.table(rows)
    for finding, command in zip(advice.findings, commands, strict=True):
        terminal.out(f"\n{finding.agent}: {finding.text}")
        if command:
            terminal.out(f"  {command}")
        elif finding.kind in ("plan", "fold"):
            like = f"like={finding.run_id!r}, " if finding.same_task else ""
            terminal.out(
                "  These runs began in a program, so call this there: await supervisor.batch.learn("
                f"agent, {like}store=STORE, out='{finding.agent}.plan.json')"
            )
    if not advice.findings:
        terminal.out(f"\nNothing to advise from the {counted(advice.read, 'run')} that were read.")
    return 0
