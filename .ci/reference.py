"""Write docs/reference.md from the docstrings of the public names. `make reference` runs this."""

import importlib
import inspect
import re
import sys
import types
import typing
from collections.abc import Coroutine
from pathlib import Path

import attrs
from typing_extensions import is_typeddict

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "reference.md"
MODULES = (
    "subagents",
    "subagents.tools",
    "subagents.models",
    "supervisor",
    "supervisor.aio",
    "supervisor.batch",
    "supervisor.testing",
    "supervisor.testing.faults",
    "telemetry",
)
OPENING = """# API reference

`make reference` writes this page from the docstrings. Names that are not here are private."""
WIDTH = 96
# Users are given these, and do not call their constructors.
NOT_CONSTRUCTED = re.compile(
    "Attempt|Context|Coverage|Effect|Estimate|Event|EventStream|Evidence|Failure|Fault|Learned"
    "|MiddlewareCall|OpenWait|Pending|Replan|Resources|Result|RunInfo|Runtime|Simulated|Standing"
    "|Tool|Totals|Trial|Usage"
)
FOR_THE_ENGINE = ("Tool.bind", "Tool.shapes", "Tool.sole_parameter")


def type_text(hint):
    """Write a type in the same way on every version of Python."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, list):
        return f"[{', '.join(map(type_text, hint))}]"
    if origin in (typing.Union, types.UnionType):
        return " | ".join(dict.fromkeys(map(type_text, parts)))
    if origin is typing.Literal:
        return f"Literal[{', '.join(map(repr, parts))}]"
    if isinstance(hint, typing.ParamSpecArgs | typing.ParamSpecKwargs):
        return str(hint)
    if origin is not None:
        return f"{type_text(origin)}[{', '.join(map(type_text, parts))}]"
    if hint is type(None) or hint is ...:
        return "..." if hint is ... else "None"
    return str(getattr(hint, "__forward_arg__", None) or getattr(hint, "__name__", hint))


def parameter_texts(parameters):
    is_starred = False
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and not is_starred:
            yield "*"
        is_starred |= each.kind in (each.KEYWORD_ONLY, each.VAR_POSITIONAL)
        text = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "") + each.name
        if each.annotation is not each.empty:
            text += f": {type_text(each.annotation)}"
        if each.default is not each.empty:
            is_plain = type(each.default) in (str, int, float, bool, tuple, type(None))
            text += f" = {each.default!r}" if is_plain else " = ..."
        yield text


def signature(name, function, inherited=()):
    """The signature as a block. Keywords that a base class documents are left out."""
    found = inspect.signature(function)
    given = [each for each in found.parameters.values() if each.name != "self"]
    own = [p for p in given if p.kind is not p.KEYWORD_ONLY or p.name not in inherited]
    parameters = [*parameter_texts(own), *["..."] * (own != given)]
    returned, is_async = found.return_annotation, inspect.iscoroutinefunction(function)
    if typing.get_origin(returned) is Coroutine:
        returned, is_async = typing.get_args(returned)[-1], True
    has_result = returned is not found.empty and function.__name__ != "__init__"
    result = f" -> {type_text(returned)}" if has_result else ""
    head = f"{'async ' * is_async}{name}"
    line = f"{head}({', '.join(parameters)}){result}"
    if len(line) > WIDTH:
        line = "".join([f"{head}(\n", *(f"    {each},\n" for each in parameters), f"){result}"])
    return f"```text\n{line}\n```"


def prose(thing):
    """The docstring as Markdown, in which each section such as `Args:` is a list."""
    text = inspect.getdoc(thing) or ""
    text = re.sub(r"^(Args|Attributes|Raises|Returns|Yields):$", r"**\1**\n", text, flags=re.M)
    text = re.sub(r"^    ([*\w, ]+): ", r"- `\1`: ", text, flags=re.M)
    return re.sub(r"^ {8}", "  ", text, flags=re.M)


def field_types(kind):
    """The fields of a record that users are given, as a block."""
    if attrs.has(kind):
        hints = {field.name: field.type for field in attrs.fields(kind)}
    else:
        hints = typing.get_type_hints(kind) if is_typeddict(kind) else {}
    shown = [
        key for key in hints if key[0] != "_" and f"{kind.__name__}.{key}" not in FOR_THE_ENGINE
    ]
    lines = "".join(f"{key}: {type_text(hints[key])}\n" for key in shown)
    return f"```text\n{lines}```" if lines else ""


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).partition(".")[0] in MODULES


def class_parts(name, kind, public):
    bases = [base for base in kind.__mro__[1:] if base in public]
    has_constructor = is_ours(kind.__init__) and not issubclass(kind, BaseException)
    if has_constructor and not NOT_CONSTRUCTED.fullmatch(name):
        inherited = {key for base in bases for key in inspect.signature(base.__init__).parameters}
        yield signature(name, kind.__init__, inherited)
        has_constructor = kind.__init__.__doc__ and not attrs.has(kind)
        yield from (prose(kind), prose(kind.__init__) if has_constructor else "")
    else:
        yield from (field_types(kind), prose(kind))
    for key, member in inspect.getmembers(kind):
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        is_hidden = key[0] == "_" or f"{name}.{key}" in FOR_THE_ENGINE
        is_own = is_ours(function) and not any(hasattr(base, key) for base in bases)
        if is_own and not is_hidden and inspect.isroutine(function) and function.__doc__:
            yield f"#### `{name}.{key}`"
            yield signature(key, function) if function is member else ""
            yield prose(function)


def parts():
    yield OPENING
    modules = [*map(importlib.import_module, MODULES)]
    public = [getattr(module, name) for module in modules for name in module.__all__]
    for module in modules:
        yield f"## `{module.__name__}`"
        for name in sorted(module.__all__, key=str.lower):
            thing = getattr(module, name)
            yield f"### `{name}`"
            if module.__name__ == "supervisor.aio" and inspect.isclass(thing):
                yield prose(thing)  # Its methods are those of `supervisor.Runtime`.
            elif inspect.isclass(thing):
                yield from class_parts(name, thing, public)
            elif inspect.isroutine(thing):
                yield from (signature(name, thing), prose(thing))
            elif hasattr(thing, "signature"):
                yield from (f"A tool: `{thing.signature}`", thing.description)
            else:
                yield f"`{type_text(thing)}`"


if __name__ == "__main__":
    page = "\n\n".join(filter(None, parts())) + "\n"
    if "--check" not in sys.argv:
        PAGE.write_text(page, "utf-8")
    elif PAGE.read_text("utf-8") != page:
        sys.exit("docs/reference.md is behind the docstrings. Run `make reference`.")
