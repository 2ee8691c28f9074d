"""The command that learns a saved plan."""

import argparse
import shlex
from typing import TYPE_CHECKING

from supervisor._runtime import Runtime
from supervisor.cli import _options as options
from supervisor.cli._load import load_agent, source_of
from supervisor.cli._terminal import Terminal, counted

if TYPE_CHECKING:
    from supervisor.batch._learning._learn import Learned, Trial

_MOST_SHOWN = 5


def add_commands(commands: options.Commands) -> None:
    parser = commands.add("learn", _learn, "learn a saved plan from samples or from stored runs")
    options.add_agent(parser)
    add = parser.add_argument
    task = add("task", metavar="[TASK]", help="run it on the samples; else stored runs are used")
    # With nargs="?" instead, argparse would refuse a task that follows a flag.
    task.required = False
    add("--inputs", metavar="PATH", help="the samples: a folder, or CSV, TSV, JSON Lines or JSON")
    options.add_inputs(parser)
    add("--expected", metavar="FIELD", help="the samples' right answer, which agents never see")
    add("--score", default="exact", choices=("exact", "f1", "numeric"), help="default: exact")
    add("--out", metavar="FILE", help="default: AGENT.plan.json; a plan that is there is added to")
    add("--plan", metavar="FILE", help="an earlier plan to add to, if it is not at --out")
    add("--fresh", action="store_true", help="start again, and add to no earlier plan")
    add("--force", action="store_true", help="write to a plan that was edited by hand")
    add("--limit", type=options.count, default=40, metavar="N", help="samples taken (default: 40)")
    add("--hold-out", type=float, default=0.25, metavar="SHARE", help="only tried (default: 0.25)")
    add("--like", metavar="RUN", help="use the stored runs that have this run's task")
    add("--allow-effects", action="store_true", help="let exploring perform real effects")
    options.add_running(parser)
    options.add_budget(parser, "budget for each sample")


def _trial(title: str, trial: "Trial") -> str:
    counts = {"wrong": trial.wrong, "would fall back": trial.fell_back, "untried": trial.untried}
    rest = "".join(f", {count} {name}" for name, count in counts.items() if count)
    return f"On {counted(trial.samples, 'sample')} {title}: {trial.right} right{rest}."


def _report(learned: "Learned", terminal: Terminal) -> None:
    terminal.out(
        f"Wrote {learned.path}, revision {learned.plan['learned']['revision']}. "
        f"{learned.succeeded} of {counted(learned.runs, 'run')} succeeded:"
    )
    for number, (shape, count) in enumerate(list(learned.shapes.items())[:_MOST_SHOWN]):
        terminal.out(f"  {count:>3}  {shape}{'  (another shape; not learned)' if number else ''}")
    for note in learned.notes:
        terminal.out(note)
    terminal.out(_trial("that it learned from", learned.seen))
    if learned.held_out.samples:
        terminal.out(_trial("held out", learned.held_out))
    else:
        terminal.out("No sample was held out, so nothing shows how it does on new ones.")
    for miss in learned.held_out.misses[:_MOST_SHOWN]:
        terminal.out(f"  {miss}")
    if learned.tokens:
        fitting = learned.seen.samples - learned.seen.fell_back
        terminal.out(
            f"Tokens a sample: {learned.tokens // learned.runs:,} in those runs, and "
            f"{learned.seen.tokens // fitting:,} where the plan fits."
        )


async def _learn(args: argparse.Namespace, terminal: Terminal) -> int:
    from supervisor.batch._learning._generalise import NoPlan
    from supervisor.batch._learning._learn import learn

    options.export_model(args.model)
    agent = load_agent(args.agent)
    own = getattr(agent, "plan", None)
    out = args.out or args.plan or (None if isinstance(own, dict) else own)
    out = str(out or f"{agent.name}.plan.json")
    async with options.engine_of(args, create=args.task is not None) as engine:
        engine.origin.source = source_of(args.agent, agent)
        try:
            learned = await learn(
                agent,
                args.task,
                args.inputs,
                inputs=options.inputs_of(args),
                expected=args.expected,
                score=args.score,
                out=out,
                plan=args.plan,
                fresh=args.fresh,
                force=args.force,
                limit=args.limit,
                hold_out=args.hold_out,
                like=args.like,
                allow_effects=args.allow_effects,
                store=Runtime(engine),
                model=args.model,
                budget=options.budget_of(args),
                on_progress=None if args.quiet else terminal.note,
            )
        except NoPlan as reason:
            terminal.note(f"supervisor: No plan was written. {reason}")
            if args.json:
                terminal.json({"plan": None, "error": str(reason)})
            return 1
    task = learned.plan["learned"]["task"]
    command = shlex.join(["supervisor", "batch", args.agent, task, "--plan", out])
    command += " --inputs ROWS --out results.jsonl"
    command += "".join(f" --input {shlex.quote(item)}" for item in args.input)
    command += (f" --model {shlex.quote(args.model)}" if args.model else "") + options.store_flag(
        args
    )
    if args.json:
        terminal.json(learned.to_json() | {"next": command})
    else:
        _report(learned, terminal)
        terminal.out(f"\nRead the plan, then run it:\n  {command}")
        terminal.out(
            f'Or in Python: ReWOO({agent.name!r}, tools=…, plan={out!r}, on_failure="react")'
        )
    return 0
