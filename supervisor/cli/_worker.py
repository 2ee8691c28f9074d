"""`supervisor worker`."""

import argparse
import itertools
from collections.abc import Callable

import trio

from supervisor._engine.recovery import Recovery
from supervisor._errors import StoreDown, SupervisorError
from supervisor._stores import open_journal
from supervisor.cli import _options as options
from supervisor.cli._load import top_agents
from supervisor.cli._terminal import Terminal

# A worker waits this many seconds for a database that is still starting.
_RESTART = 60.0


def _seconds(text: str) -> float:
    if not 0 < float(text) < 86_400:
        raise argparse.ArgumentTypeError(
            f"{text} is not a number of seconds, above 0 and under a day"
        )
    return float(text)


def add_commands(commands: options.Commands) -> None:
    parser = commands.add(
        "worker", _work, "serve a file's agents, and carry on their runs", json=False
    )
    parser.add_argument(
        "agent", metavar="FILE.py[:NAME]", help="with NAME: that agent and those below it"
    )
    parser.add_argument("--only", metavar="NAME,…", help="serve just these agents")
    parser.add_argument(
        "--lease",
        type=_seconds,
        default=30,
        metavar="SECONDS",
        help="how long a dead worker's messages wait (default: 30)",
    )
    parser.add_argument(
        "--concurrency",
        type=options.count,
        default=64,
        metavar="N",
        help="messages at once, for each agent (default: 64)",
    )
    parser.add_argument(
        "--grace",
        type=_seconds,
        default=20,
        metavar="SECONDS",
        help="after SIGTERM, before unfinished work is handed back (default: 20)",
    )
    options.add_running(parser)
    parser.set_defaults(drains=True)


async def _until_up(store: str, say: Callable[[str], None]) -> None:
    """Wait until the store's server answers."""
    for tries in itertools.count():
        try:
            return await (await open_journal(store)).aclose()
        except StoreDown as error:
            if not tries:
                say(f"{error} Waiting up to {_RESTART:.0f} seconds for it to start.")
        await trio.sleep(0.5)


async def _recover(args: argparse.Namespace, say: Callable[[str], None]) -> int:
    """Serve a SQLite store. It has no queue, so resume whole runs that nobody is executing."""
    if args.only is not None:
        raise SupervisorError(
            "--only needs PostgreSQL. On SQLite, choose an agent with FILE.py:NAME."
        )
    agents = top_agents(args.agent)
    async with options.engine_of(args, agents, create=True) as engine:
        names = ", ".join(agent.name for agent in agents)
        say(f"This worker carries on the interrupted, decided and due runs of {names}.")
        await Recovery(engine, say).keep_up(trio.CancelScope())
    return 0


async def _work(args: argparse.Namespace, terminal: Terminal) -> int:
    options.export_model(args.model)
    say = (lambda _: None) if args.quiet else terminal.note
    if "://" not in args.store:
        return await _recover(args, say)
    with trio.move_on_after(_RESTART):
        await _until_up(args.store, say)
    async with options.engine_of(args, create=True) as engine:
        from supervisor._postgres.consumer import Consumer
        from supervisor._postgres.worker import Worker, by_name

        served = list(by_name(top_agents(args.agent)))
        known = by_name(top_agents(args.agent, whole_file=True))
        if args.only is not None:
            served = [name.strip() for name in args.only.split(",")]
            if unknown := set(served) - known.keys():
                raise SupervisorError(
                    f"There is no agent {min(unknown)!r} to serve; there are {', '.join(known)}."
                )
        worker = Worker(engine.services, known)
        slots = {name: min(args.concurrency, known[name].concurrency) for name in served}
        consumer = Consumer(worker.bus, slots, worker.handle, args.lease, say)

        async def drain_on_signal() -> None:
            try:
                await trio.sleep_forever()
            finally:
                say("Draining: no new run is taken on.")
                consumer.drain(args.grace)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(drain_on_signal)
            # A signal cancels the task above, which starts the drain. The consumer must outlive it.
            with trio.CancelScope(shield=True):
                await consumer.run()
    return 0
