"""The dashboard command, and a run as one page of HTML."""

import argparse
import gc
import os
from pathlib import Path

import trio

from supervisor._engine.engine import Engine
from supervisor._errors import SupervisorError
from supervisor.cli import _options as options
from supervisor.cli._terminal import Terminal
from telemetry._extras import install_command

DEFAULT_PORT = 7411


def add_commands(commands: options.Commands) -> None:
    summary = "follow runs and decide requests in a browser"
    commands.add("dashboard", _dashboard, summary, json=False).add_argument(
        "--port",
        type=_port,
        default=DEFAULT_PORT,
        metavar="N",
        help=f"on 127.0.0.1 (default: {DEFAULT_PORT}; 0 picks a free one)",
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, 0 to 65535")
    return int(text)


async def _dashboard(args: argparse.Namespace, terminal: Terminal) -> int:
    try:
        from telemetry.dashboard._server import Server
    except ModuleNotFoundError as error:
        raise SupervisorError(
            f"The dashboard needs {error.name}. Run: {install_command('dashboard')}"
        ) from None
    from supervisor.cli._served import ServedStore

    try:
        server = Server(args.port)
    except OSError as error:
        raise SupervisorError(
            f"Port {args.port} cannot be used: {os.strerror(error.errno or 0)}. Choose another "
            "with --port, or a free one with --port 0."
        ) from None
    # Reading a long run makes many objects and almost no garbage, so collect less often.
    gc.set_threshold(100_000)
    async with trio.open_nursery() as nursery:
        store = ServedStore(args, terminal, nursery)
        await nursery.start(store.keep_open)
        terminal.out(server.address)
        terminal.note("Open that address. Whoever has it can decide requests. Ctrl-C stops.")
        await server.serve(store.view, store.decide)
    return 0


async def write_page(engine: Engine, run_id: str, file: str, terminal: Terminal) -> None:
    """Write a run as one self-contained HTML page. A `file` of "-" means standard output."""
    from supervisor._views.dashboard import Views
    from telemetry.dashboard._export import page_of

    page = page_of(await Views(engine, is_saved=True).whole(run_id))
    if file == "-":
        terminal.stdout.write(page)
        return
    try:
        Path(file).write_text(page, "ascii")
    except OSError as error:
        raise SupervisorError(f"{file} cannot be written: {error.strerror}.") from None
    terminal.note(
        f"Wrote {file}. It holds the run's task, arguments, results, replies and any prompts."
    )
