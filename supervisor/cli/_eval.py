"""The command that compares agents on the same cases."""

import argparse
import collections
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from supervisor._errors import SupervisorError
from supervisor.cli import _options as options
from supervisor.cli._batch import add_concurrency
from supervisor.cli._load import _import, _split, load_agent, source_of
from supervisor.cli._terminal import Terminal, counted, one_line

if TYPE_CHECKING:
    from supervisor.batch._evaluate import Attempt, Case, Scorer, Standing
    from supervisor.batch._job import Job

# Each of these figures has a `--min-` flag that can make the command fail.
_GATES = ("accuracy", "completion")


def _fraction(text: str) -> float:
    try:
        value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share such as 0.8 or 80%")
    return value


def add_commands(commands: options.Commands) -> None:
    parser = commands.add("eval", _eval, "compare agents on the same cases")
    add = parser.add_argument
    add("agents", nargs="+", metavar="FILE.py[:NAME]")
    add("--cases", required=True, metavar="PATH", help="CSV, TSV, JSON Lines or JSON")
    add("--task", required=True, metavar="TEXT", help="{{name}} in it stands for a case's field")
    add("--expected", default="expected", metavar="FIELD", help="the answer (default: expected)")
    add(
        "--score",
        default="exact",
        metavar="HOW",
        help="exact (the default), f1, numeric, or FILE.py:FUNCTION of (output, expected)",
    )
    add("--only", action="append", metavar="FIELD", help="no other is an input; may be repeated")
    add("--limit", type=options.count, metavar="N", help="only the first N cases")
    add("--html", metavar="FILE", help="also write a chart")
    for name in _GATES:
        add(f"--min-{name}", type=_fraction, metavar="SHARE", help="exit with 1 if any is below")
    options.add_inputs(parser)
    add_concurrency(parser)
    options.add_running(parser)
    options.add_budget(parser, "budget for each run")


def _own_scorer(target: str) -> "Scorer":
    path, name = _split(target)
    found: Scorer | None = _import(path).get(name)
    if not callable(found):
        raise SupervisorError(f"{path} has no function {name!r}. Give --score FILE.py:FUNCTION.")
    return found


async def _measured(
    name: str,
    job: "Job",
    cases: "list[Case]",
    score: "Scorer",
    args: argparse.Namespace,
    terminal: Terminal,
) -> "Standing":
    """Evaluate one agent while showing progress."""
    from supervisor.batch._batch import Totals
    from supervisor.batch._evaluate import measure
    from supervisor.cli._progress import progress

    totals = Totals(len(cases))
    with progress(terminal, name, args.quiet) as show:

        def on_attempt(attempt: "Attempt") -> None:
            nonlocal totals
            is_done = attempt.status == "done"
            cost = (
                None if totals.cost is None or attempt.cost is None else totals.cost + attempt.cost
            )
            totals = attrs.evolve(
                totals, done=totals.done + is_done, failed=totals.failed + (not is_done), cost=cost
            )
            show(totals)

        show(totals)
        budget = options.budget_of(args)
        return await measure(name, job, cases, score, args.concurrency, budget, on_attempt)


def _explain(standing: "Standing", terminal: Terminal) -> None:
    """Say why runs were not done, so that an outage is not mistaken for a bad agent."""
    ways = collections.defaultdict(list)
    for attempt in standing.attempts:
        if attempt.status != "done":
            ways[attempt.error["kind"] if attempt.error else attempt.status].append(attempt)
    for way, (first, *others) in ways.items():
        cause = f": {one_line(first.error['message'], 300)}" if first.error else ""
        count = counted(1 + len(others), "case")
        terminal.note(f"{standing.agent}: {count} ended in {way}, such as {first.run_id}{cause}")


async def _eval(args: argparse.Namespace, terminal: Terminal) -> int:
    from supervisor.batch._chart import MEASURES, chart
    from supervisor.batch._evaluate import distinct_names, read_cases, scorer_of
    from supervisor.batch._job import Job

    options.export_model(args.model)
    agents = [load_agent(target) for target in args.agents]
    score = _own_scorer(args.score) if ".py" in args.score else scorer_of(args.score)
    inputs = options.inputs_of(args)
    cases = read_cases(args.cases, args.task, args.expected, score, inputs, args.only, args.limit)
    names = [agent.name for agent in agents]
    names = distinct_names(names if len(set(names)) == len(names) else args.agents)
    standings = []
    async with options.engine_of(args, create=True) as engine:
        jobs = [Job(engine, agent, args.task) for agent in agents]
        for job in jobs:
            job.check()
        for name, target, job in zip(names, args.agents, jobs, strict=True):
            engine.origin.source = source_of(target, job.agent)
            standings.append(await _measured(name, job, cases, score, args, terminal))
            _explain(standings[-1], terminal)
        services = engine.services
        models = {services.model(agent.model or services.default_model).name for agent in agents}
    shortfalls = [
        f"The {gate} of {standing.agent} is {value:.1%}, below the {least:.1%} required."
        for standing in standings
        for gate in _GATES
        if (least := getattr(args, f"min_{gate}")) is not None
        and (value := getattr(standing, gate).value) < least - 1e-12
    ]
    caption = (
        f"{counted(len(cases), 'case')}, scored by {args.score}, with 95% intervals. "
        f"Model: {', '.join(sorted(models))}."
    )
    if args.json:
        figures = {"cases": len(cases), "score": args.score, "models": sorted(models)}
        terminal.json(
            figures | {"passed": not shortfalls, "agents": [each.to_json() for each in standings]}
        )
    else:
        terminal.table([["", *names], *([m.title, *map(m.text, standings)] for m in MEASURES)])
        terminal.out(caption)
    for shortfall in shortfalls:
        terminal.note(shortfall)
    if args.html:
        try:
            Path(args.html).parent.mkdir(parents=True, exist_ok=True)
            Path(args.html).write_text(chart(standings, args.task, caption), "utf-8", "replace")
        except OSError as error:
            raise SupervisorError(
                f"{args.html} cannot be written: {error.strerror}. Give --html another path."
            ) from None
    return 1 if shortfalls else 0
