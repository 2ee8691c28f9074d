"""Turning on logs and export for a command. The command line is their host program."""

import argparse
import functools
import os

import telemetry
from supervisor.cli._terminal import Terminal
from telemetry._logs import FORMATS, log_to_stderr


def _format(text: str) -> str:
    # Unlike `choices`, this also checks a default that came from the environment.
    if text not in FORMATS:
        raise argparse.ArgumentTypeError(f"{text!r} (or SUPERVISOR_LOG) must be console or json")
    return text


def add_log(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log",
        type=_format,
        metavar="console|json",
        default=os.environ.get("SUPERVISOR_LOG") or None,
        help="log events to standard error in place of progress (default: SUPERVISOR_LOG)",
    )


def start_logs(args: argparse.Namespace) -> None:
    if chosen := getattr(args, "log", None):
        log_to_stderr(chosen)
        # Progress would be mixed into the same stream as the logs.
        args.quiet = True


@functools.cache
def start_export() -> None:
    """Start exporting telemetry, once, as the environment variables say.

    The variables may be meant for other programs, so a failure is only reported.
    """
    try:
        telemetry.setup()
    except (ImportError, ValueError, OSError, RuntimeError) as error:
        Terminal().note(f"supervisor: going on without export. {error}")
