"""Type checkers accept typical user code, and know the types of what it gets back."""

import importlib
import inspect
import os
import subprocess
import sys
import typing
from pathlib import Path

import attrs
import pytest

from tests.support import ROOT, program
from tests.test_public_api import PUBLIC

USER_CODE = ROOT / "tests" / "typed_user_code.py"
CHECKERS = {
    "mypy": ["-m", "mypy", "--strict"],
    "pyright": ["-m", "pyright", "--pythonpath", sys.executable],
}
MISTAKES = """
from typing import Literal
from subagents import ReAct, tool
from supervisor import run_sync

@tool(timeout=5)
def double(number: int) -> int:
    return number * 2

double("two")
answer: int | None = run_sync(ReAct("a", output=Literal["yes", "no"]), "Go.").output
"""


def python(*args):
    return subprocess.run([sys.executable, *args], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("checker", CHECKERS)
def test_a_checker_accepts_typical_code_and_finds_the_mistakes_in_other_code(checker, tmp_path):
    if checker == "pyright":
        program("node", "install Node.js")
    (tmp_path / "mistakes.py").write_text(MISTAKES)
    printed = python(*CHECKERS[checker], USER_CODE, tmp_path / "mistakes.py").stdout
    errors = [
        line.split(os.sep)[-1].split(":") for line in printed.splitlines() if " error:" in line
    ]
    assert [error[:2] for error in errors] == [["mistakes.py", "10"], ["mistakes.py", "11"]], (
        printed
    )


def test_the_typical_code_runs_and_silences_no_checker():
    assert "ignore" not in Path(USER_CODE).read_text("utf-8")
    done = python(USER_CODE)
    assert done.returncode == 0, done.stderr


def returned_by(thing):
    """The annotations of what a function returns, or of a class's fields and methods."""
    if not inspect.isclass(thing):
        hints = inspect.get_annotations(thing) if inspect.isfunction(thing) else {}
        return [hints.get("return")]
    members = [getattr(m, "fget", m) for name, m in inspect.getmembers(thing) if name[0] != "_"]
    fields = attrs.fields(thing) if attrs.has(thing) else ()
    return [field.type for field in fields if field.name[0] != "_"] + [
        hint for member in members if inspect.isfunction(member) for hint in returned_by(member)
    ]


def names_in(hint):
    if isinstance(hint, list):
        return {name for each in hint for name in names_in(each)}
    kind = typing.get_origin(hint) or hint
    package = getattr(kind, "__module__", "").partition(".")[0]
    is_ours = inspect.isclass(kind) and package in ("supervisor", "subagents", "telemetry")
    return ({kind} if is_ours else set()) | names_in([*typing.get_args(hint)])


def test_every_class_that_a_public_call_returns_can_be_imported():
    public = [
        getattr(importlib.import_module(module), name)
        for module, names in PUBLIC.items()
        for name in names.split()
    ]
    returned = names_in([returned_by(thing) for thing in public])
    assert len(returned) > 20
    # `Tool.shapes` is for the engine. Users read `Tool.schema`.
    assert {kind.__name__ for kind in returned if kind not in public} == {"Shape"}
