"""Parsing the command line, and turning errors into one message and an exit status."""

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Sequence

import trio

from supervisor._errors import JournalError, SupervisorError
from supervisor.cli import (
    _advise,
    _batch,
    _chat,
    _dashboard,
    _eval,
    _learn,
    _listing,
    _record,
    _running,
    _worker,
)
from supervisor.cli._options import Commands
from supervisor.cli._telemetry import start_logs
from supervisor.cli._terminal import Terminal
from telemetry._causes import sole

INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="supervisor",
        description="Run agents, follow them, and decide what they ask.",
        epilog="Exit status: 0 done, 1 failed or cancelled, 2 bad usage, 3 waiting.",
    )
    commands = Commands(parser)
    batches = _batch, _learn, _eval, _advise
    for module in (_running, *batches, _listing, _record, _dashboard, _chat, _worker):
        module.add_commands(commands)
    return parser


async def _until_signalled(args: argparse.Namespace, terminal: Terminal) -> int:
    """Run the command, and return its exit status.

    The first signal cancels it, which lets an effect in flight finish. A second one kills the
    process.
    """
    status: int = INTERRUPTED
    async with trio.open_nursery() as nursery:

        async def listen() -> None:
            with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
                await anext(signals)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            nursery.cancel_scope.cancel()

        nursery.start_soon(listen)
        await trio.lowlevel.checkpoint()
        status = int(await args.command(args, terminal))
        nursery.cancel_scope.cancel()
    # A signal is how a worker is told to finish, so it has not been interrupted.
    return 0 if status == INTERRUPTED and getattr(args, "drains", False) else status


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `supervisor` command, and return its exit status.

    The status is 0 for done, 1 for failed or cancelled, 2 for bad usage, 3 for waiting, and 130
    for interrupted.

    Args:
        argv: The arguments after the program's name. By default, those of this process.

    Raises:
        SystemExit: The arguments cannot be parsed, or they ask for help.
    """
    return execute(_parser().parse_args(argv))


def execute(args: argparse.Namespace) -> int:
    """Run `args.command`, and return its exit status."""
    terminal = Terminal()
    start_logs(args)
    try:
        # What a user's file or tool prints must not end up inside the result.
        with contextlib.redirect_stdout(sys.stderr):
            return int(trio.run(_until_signalled, args, terminal))
    except (Exception, KeyboardInterrupt) as caught:
        error = sole(caught)
        if isinstance(error, KeyboardInterrupt):
            return INTERRUPTED
        if isinstance(error, BrokenPipeError):
            # Python flushes standard output at exit, which would raise the same error again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        if not isinstance(error, SupervisorError | ValueError):
            raise
        terminal.note(f"supervisor: {error}")
        return 1 if isinstance(error, JournalError) else 2
