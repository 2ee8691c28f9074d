"""Describes what users can call and read, so that two releases can be compared."""

import contextlib
import importlib
import inspect
import io
import os
import re
import tempfile
import typing
from pathlib import Path
from unittest import mock

import trio

from subagents import ReAct, ToolContext
from supervisor import open_runtime
from supervisor.batch import evaluate, learn, run_batch
from supervisor.cli import main
from supervisor.testing import ScriptedModel, simulate
from tests.release import agents

PACKAGES = ("subagents", "supervisor", "telemetry")
MODULES = [
    *PACKAGES,
    *("subagents.models", "subagents.tools", "supervisor.aio", "supervisor.batch"),
    *("supervisor.cli", "supervisor.testing", "supervisor.testing.faults"),
]
REQUIRED = "<required>"
# The default is made by a factory, or belongs to a keyword that is taken through **options.
UNSTATED = "<unstated>"


def is_ours(kind):
    return kind.__module__.partition(".")[0] in PACKAGES


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def default(value):
    if value is inspect.Parameter.empty:
        return REQUIRED
    if value is None or type(value) in (bool, int, float, str, tuple, list, dict):
        return repr(value)
    return value.__name__ if isinstance(value, type) and not is_ours(value) else UNSTATED


def parameters(function):
    found = {}
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(given):
        kind = parameter.kind.name.lower()
        if typing.get_origin(parameter.annotation) is typing.Unpack:
            [options] = typing.get_args(parameter.annotation)
            for name in options.__annotations__:
                needed = name in options.__required_keys__
                found[name] = ["keyword_only", None, REQUIRED if needed else UNSTATED]
        elif kind.startswith("var_"):
            found["*" if kind == "var_positional" else "**"] = [kind, None, UNSTATED]
        else:
            position = None if kind == "keyword_only" else position
            found[parameter.name] = [kind, position, default(parameter.default)]
    return found


def signature(function):
    is_async = inspect.iscoroutinefunction(function)
    return {"async": is_async, "parameters": parameters(function)}


def methods(label, kind):
    for name in public(kind):
        member = getattr(kind, name)
        if inspect.isfunction(member) or inspect.ismethod(member):
            yield f"{label}.{name}", signature(member)


def exported():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def signatures():
    found = {}
    for label, thing in exported():
        if inspect.isfunction(thing):
            found[label] = signature(thing)
        elif inspect.isclass(thing):
            # Users cannot construct a Runtime, and built-in constructors have no signature.
            if not label.endswith(".Runtime"):
                with contextlib.suppress(ValueError):
                    found[label] = signature(thing)
            found |= methods(label, thing)
    for label, thing in objects().items():
        if label.partition(".")[0] not in PACKAGES:
            found |= methods(label, type(thing))
    return found


def names():
    """Each exported name, with the exported or built-in classes that a class descends from."""
    classes = {label: thing for label, thing in exported() if inspect.isclass(thing)}
    bases = classes | {"Exception": Exception, "dict": dict}
    return {
        label: [
            name
            for name, base in bases.items()
            if label in classes and name != label and base in thing.__mro__
        ]
        for label, thing in exported()
    }


def tools():
    """The parameters of the built-in tools, which saved plans and stored calls name."""
    return {
        label: list(thing.schema["properties"])
        for label, thing in exported()
        if label.startswith("subagents.tools.") and hasattr(thing, "schema")
    }


async def returned(folder):
    found = {}

    async def look(context: ToolContext) -> str:
        """Look."""
        found["ToolContext"] = context
        return "Seen."

    def script(request):
        found["Request"] = request
        return "Done." if request.turn else agents.call("look")

    spy = ReAct(
        "spy",
        tools=[look],
        model=ScriptedModel(script),
        checks=[lambda evidence: found.update(Evidence=evidence)],
    )
    async with open_runtime() as runtime:
        await runtime.run(spy, "Go.")
        found["waiting Result"] = await runtime.run(agents.saved, "Go.")
        found["failed Result"] = await runtime.run(agents.quitter, "Go.")
        found["replanned Result"] = await runtime.run(agents.explorer, "Go.", run_id="r")
        found["listed run"] = (await runtime.runs())[0]
        found["Event"] = await anext(runtime.events("r"))
    job = agents.reader, agents.QUESTION, agents.SAMPLES
    found["Totals"] = await run_batch(*job, folder / "out.jsonl", store=None)
    found["learned"] = await learn(*job, expected="value", out=folder / "plan.json")
    [found["Standing"]] = await evaluate([job[0]], *job[1:], expected="value")
    return found


def objects():
    """One of each object that users are handed, by a label that says how it is reached."""
    with tempfile.TemporaryDirectory() as folder:
        roots = trio.run(returned, Path(folder))
    roots["simulated"] = simulate(agents.explorer, "Go.")
    found = {}

    def visit(label, thing):
        if isinstance(thing, list | tuple) and thing:
            visit(f"{label}[]", thing[0])
        elif is_ours(type(thing)) and label.count(".") < 3:
            found[label] = thing
            # The agent that `learn` returns is described with the other agents.
            for name in set(public(thing)) - {"agent"}:
                visit(f"{label}.{name}", getattr(thing, name))

    for label, thing in roots.items():
        visit(label, thing)
    made = [agents.clerk, agents.planner, agents.desk, agents.voter, agents.pay, agents.PRICED]
    made += [agents.clerk.model, agents.ModelError("Down.")]
    return found | {f"subagents.{type(thing).__name__} object": thing for thing in made}


def attributes():
    classes = {label: thing for label, thing in exported() if inspect.isclass(thing)}
    inherited = {*dir(Exception), *dir(dict)}
    return {
        label: [
            name
            for name in public(thing)
            if name not in inherited or not issubclass(kind, Exception | dict)
        ]
        for label, thing in (classes | objects()).items()
        for kind in [thing if label in classes else type(thing)]
    }


def help_of(*command):
    with (
        mock.patch.dict(os.environ, COLUMNS="2000", NO_COLOR="1"),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.suppress(SystemExit),
    ):
        main([*command, "--help"])
    return printed.getvalue()


def words(usage):
    """The parts of a usage line, split at the spaces that are outside brackets."""
    depth, parts = 0, [""]
    for letter in usage:
        depth += (letter in "[(") - (letter in "])")
        if letter == " " and not depth:
            parts.append("")
        else:
            parts[-1] += letter
    return parts


def flag(text, required):
    name, _, value = text.partition(" ")
    takes = "an optional value" if value.startswith("[") else "a value" if value else "nothing"
    choices = value.strip("{}").split(",") if value.startswith("{") else None
    return name, {"takes": takes, "required": required, "choices": choices}


def usage_of(command):
    line = help_of(command).splitlines()[0].partition(f" {command} ")[2]
    flags, positionals, parts = [], [], iter(words(line))
    for part in parts:
        if part.startswith("-"):
            flags.append(flag(f"{part} {next(parts)}", True))
        elif part.startswith(("[-", "(-")):
            flags += [flag(each, False) for each in part[1:-1].split(" | ")]
        else:
            positionals.append(part)
    return {"flags": dict(flags), "positionals": positionals}


def commands():
    return {name: usage_of(name) for name in re.findall(r"^    (\w+)", help_of(), re.M)}


def describe():
    parts = names, signatures, attributes, tools, commands
    return {part.__name__: part() for part in parts}
