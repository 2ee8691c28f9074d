"""The layout that docs/architecture.md describes, held by reading every import in the source."""

import ast
import graphlib
import importlib
import subprocess
import sys

import pytest

from tests.support import ROOT

# A module may import only from its own part and from the parts on earlier lines. Parts on the same
# line may not import each other.
ORDER = """
    telemetry
    subagents._values subagents._files
    subagents._core
    subagents.models subagents.tools subagents._plans
    subagents._constrained
    subagents.react
    subagents.rewoo subagents._workflow subagents._consistency subagents._supervising
    subagents
    supervisor._errors supervisor._budget supervisor._history
    supervisor.journal
    supervisor.bus
    supervisor._engine
    supervisor._postgres supervisor._views supervisor._runtime
    supervisor._stores
    supervisor._open supervisor._bridge
    supervisor.aio supervisor.batch supervisor.testing
    supervisor.cli
    supervisor supervisor.__main__
"""
LEVELS = {part: level for level, line in enumerate(ORDER.split("\n")) for part in line.split()}
TREES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_text("utf-8")
    )
    for package in ("telemetry", "subagents", "supervisor")
    for file in (ROOT / package).rglob("*.py")
}


def imports_of(module):
    """Each import as (module, name), wherever it stands, even under TYPE_CHECKING."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from ((alias.name, None) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield (whole, None) if whole in TREES else (node.module, alias.name)


IMPORTS = {module: {name for name, _ in imports_of(module) if name in TREES} for module in TREES}


def part_of(module):
    return "telemetry" if module.startswith("telemetry") else ".".join(module.split(".")[:2])


def test_imports_run_one_way():
    wrong = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others
        if part_of(other) != part_of(module) and LEVELS[part_of(other)] >= LEVELS[part_of(module)]
    ]
    assert wrong == []
    assert LEVELS.keys() == set(map(part_of, TREES))


def test_no_imports_go_in_a_circle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(TREES)


def test_the_source_imports_no_tests_and_no_pickle():
    imported = {name.split(".")[0] for module in TREES for name, _ in imports_of(module)}
    assert not imported & {"tests", "examples", "benchmarks", "pickle"}


def test_supervisor_uses_a_small_named_surface_of_subagents():
    used = {
        (other, name)
        for module in TREES
        if module.startswith("supervisor")
        for other, name in imports_of(module)
        if other.startswith("subagents") and "._" in other
    }
    assert sorted({other for other, _ in used}) == [
        "subagents._core",
        "subagents._core.events",
        "subagents._core.paths",
        "subagents._files",
        "subagents._plans",
        "subagents._supervising",
        "subagents._values",
        "subagents.models._retry",
        "subagents.models._spec",
    ]
    for package in ("_core", "_files", "_plans", "_supervising", "_values"):
        offered = importlib.import_module(f"subagents.{package}").__all__
        assert sorted(offered) == sorted(n for other, n in used if other == f"subagents.{package}")


def private_uses(module):
    """Each private attribute that is used on something other than `self`, as it is written."""
    for node in ast.walk(TREES[module]):
        is_private = isinstance(node, ast.Attribute) and node.attr[0] == "_" != node.attr[-1]
        if is_private and ast.unparse(node.value) not in ("self", "cls", "super()"):
            yield ast.unparse(node)


@pytest.mark.parametrize("thing", ["runtime", "engine", "services", "journal", "bus", "state"])
def test_nothing_reaches_into_the_private_parts_of(thing):
    reaching = [
        f"{module}: {use}"
        for module in TREES
        for use in private_uses(module)
        if use.split(".")[-2].lstrip("_").lower().startswith(thing)
    ]
    assert reaching == []


def test_a_run_prints_nothing_and_imports_nothing_heavy():
    program = """
import sys
from subagents import ReAct
from supervisor import run_sync
from supervisor.testing import ScriptedModel
assert run_sync(ReAct("a", model=ScriptedModel(["ok"])), "Go.").output == "ok"
heavy = {"httpx", "rich", "structlog", "opentelemetry", "hypothesis", "numpy", "sqlite3"}
heavy |= {"subagents.rewoo", "subagents._files"}
assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
import structlog
run_sync(ReAct("a", model=ScriptedModel(["ok"])), "Go.")
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
