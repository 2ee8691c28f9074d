"""Flags that several commands share, and the engine that they describe."""

import argparse
import contextlib
import os
import re
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from subagents import Agent
from subagents._values import JsonObject, loads
from supervisor._budget import Budget, limits
from supervisor._engine.engine import Engine
from supervisor._open import open_engine
from supervisor.cli._telemetry import add_log
from supervisor.cli._terminal import Terminal

DEFAULT_STORE = ".supervisor/runs.db"
Command = Callable[[argparse.Namespace, Terminal], Awaitable[int]]
_BUDGET = {"model_calls": int, "tool_calls": int, "tokens": int, "cost": float, "seconds": float}
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Commands:
    """The subcommands of the parser."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._parsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        self, name: str, command: Command, summary: str, json: bool = True
    ) -> argparse.ArgumentParser:
        """Add a subcommand with `--store` and, if `json`, `--json`. Returns its parser."""
        parser = self._parsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        parser.set_defaults(command=command)
        parser.add_argument(
            "--store",
            metavar="PATH|URL",
            default=os.environ.get("SUPERVISOR_STORE") or DEFAULT_STORE,
            help=f"a SQLite file or postgresql://… (default: SUPERVISOR_STORE, or {DEFAULT_STORE})",
        )
        if json:
            parser.add_argument("--json", action="store_true", help="print the result as JSON")
        return parser


def add_agent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("agent", metavar="FILE.py[:NAME]", help="the agent; by default the top one")


def add_plan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plan", metavar="FILE", help="follow a saved plan, and fall back to ReAct if it breaks"
    )


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="text, or KEY:=JSON; may be repeated",
    )


def add_running(
    parser: argparse.ArgumentParser, model_is: str = "for agents that name none"
) -> None:
    """Add the flags of every command that executes runs."""
    parser.add_argument("--model", metavar="SPEC", help=f"{model_is}, such as openai:NAME")
    parser.add_argument(
        "--prompts",
        action="store_true",
        help="store what each model call is sent (default: SUPERVISOR_PROMPTS)",
    )
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    add_log(parser)


def export_model(spec: str | None) -> None:
    """Export `--model` as SUPERVISOR_MODEL, so that the agents' file can read it when imported."""
    if spec:
        os.environ["SUPERVISOR_MODEL"] = spec


def add_budget(parser: argparse.ArgumentParser, title: str = "budget for the whole run") -> None:
    group = parser.add_argument_group(title)
    for name, kind in _BUDGET.items():
        group.add_argument(
            f"--max-{name.replace('_', '-')}", type=kind, metavar="USD" if name == "cost" else "N"
        )


def budget_of(args: argparse.Namespace) -> JsonObject | None:
    return limits(Budget(**{name: getattr(args, f"max_{name}") for name in _BUDGET})) or None


def inputs_of(args: argparse.Namespace) -> JsonObject:
    """Return the `--input` values: text for `KEY=VALUE`, and parsed JSON for `KEY:=JSON`."""
    inputs = {}
    for item in args.input:
        key, equals, value = item.partition("=")
        if not equals or not key.rstrip(":"):
            raise ValueError(f"--input {item} is not KEY=VALUE, such as document=contract.pdf.")
        inputs[key.removesuffix(":")] = (
            json_of(value, f"--input {key}=") if key.endswith(":") else value
        )
    return inputs


def json_of(text: str, flag: str) -> Any:
    try:
        return loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{flag} takes JSON, and this is not ({error}). Check the quotes."
        ) from None


def signal_value(text: str) -> Any:
    """A signal is strict JSON, since a workflow would take a mistyped object for text."""
    try:
        return json_of(text, "A signal")
    except ValueError as error:
        raise ValueError(f'{error} Text needs double quotes, as in "yes".') from None


def json_or_text(text: str) -> Any:
    try:
        return json_of(text, "")
    except ValueError:
        return text


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 1 or more")
    return int(text)


def age(text: str) -> float:
    """Seconds, from a duration such as 30d."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([smhdw])|0", text)
    if found is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90s, 12h or 30d")
    return float(found[1]) * _UNITS[found[2]] if found[1] else 0


def store_flag(args: argparse.Namespace) -> str:
    """Return the `--store` flag that a suggested command needs, if any.

    A URL is shown without its password, which PGPASSWORD can give.
    """
    if args.store == (os.environ.get("SUPERVISOR_STORE") or DEFAULT_STORE):
        return ""
    return f" --store {shlex.quote(without_password(args.store))}"


def without_password(store: str) -> str:
    if "://" not in store:
        return store
    store = re.sub(r"(://[^:/@]*):.*@", r"\1@", store)
    address, _, query = store.partition("?")
    kept = [pair for pair in query.split("&") if pair and "password" not in unquote(pair).lower()]
    return f"{address}?{'&'.join(kept)}" if kept else address


@contextlib.asynccontextmanager
async def engine_of(
    args: argparse.Namespace, agents: Iterable[Agent[Any]] = (), create: bool = False
) -> AsyncIterator[Engine]:
    """Open an engine on the store that the flags name.

    Without `create`, a missing file is not made, and an empty store in memory stands in for it.
    """
    absent = not create and "://" not in args.store and not Path(args.store).expanduser().exists()
    if absent and args.store != DEFAULT_STORE:
        Terminal().note(f"There is no store at {args.store} yet.")
    model = getattr(args, "model", None)
    store, prompts = None if absent else args.store, getattr(args, "prompts", False) or None
    async with open_engine(agents, store, model, prompts=prompts) as engine:
        engine.origin.model = model or None
        yield engine
