import ast
import subprocess
import sys

import pytest

from tests.support import ROOT


def imported(package):
    for file in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.split(".")[0]


@pytest.mark.parametrize(
    ("package", "above"),
    [
        ("telemetry", {"subagents", "supervisor"}),
        ("subagents", {"supervisor"}),
        ("supervisor", set()),
    ],
)
def test_imports_run_one_way(package, above):
    assert not set(imported(package)) & {*above, "tests", "examples", "benchmarks", "pickle"}


def test_a_run_prints_nothing_and_imports_nothing_heavy():
    program = """
import sys
from subagents import ReAct
from supervisor import run_sync
from supervisor.testing import ScriptedModel
assert run_sync(ReAct("a", model=ScriptedModel(["ok"])), "Go.").output == "ok"
heavy = {"httpx", "rich", "structlog", "opentelemetry", "hypothesis", "numpy", "sqlite3"}
assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
import structlog
run_sync(ReAct("a", model=ScriptedModel(["ok"])), "Go.")
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
