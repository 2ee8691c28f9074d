"""What is measured. A step is a model call and a tool call; one more model call ends a run."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.peers.script import MEMBERS, TOOLS

MODEL_DELAY = 0.1  # seconds a model call, wherever runs go at once


@dataclass(frozen=True)
class Workload:
    title: str
    per: Literal["step", "run", "request", "import"]  # what its CPU time is divided by
    steps: int = 0  # tool calls a run
    at_once: int = 1
    waves: int = 1  # a pass is this many lots of `at_once` runs, one lot after another
    passes: int = 1
    limit: float = 30  # seconds for a peer's whole process
    team: bool = False
    sqlite: bool = False  # ours also makes SDK spans
    http: bool = False
    tenfold: str | None = None  # the workload of which this is ten times as much

    @property
    def runs(self):
        return self.at_once * self.waves

    @property
    def delay(self):
        return MODEL_DELAY if self.at_once > 1 else 0

    @property
    def model_calls(self):
        """In one run. A subagent adds a dispatch and an answer of its own."""
        return self.steps + 1 + (2 * len(MEMBERS) if self.team else 0)


WORKLOADS = {
    "steps-20": Workload("20 steps", "step", 20, waves=10, passes=15),
    "steps-200": Workload("200 steps", "step", 200, passes=15),
    "steps-2000": Workload("2,000 steps", "step", 2000, passes=5, limit=10, tenfold="steps-200"),
    "sqlite-20": Workload("20 steps on SQLite", "step", 20, waves=10, passes=15, sqlite=True),
    "sqlite-200": Workload("200 steps on SQLite", "step", 200, passes=15, sqlite=True),
    "supervisor": Workload(
        "Supervisor", "run", len(MEMBERS) * len(TOOLS), waves=10, passes=15, team=True
    ),
    "runs-1000": Workload("1,000 runs at once", "run", 5, at_once=1000, limit=40),
    "runs-10000": Workload(
        "10,000 runs at once", "run", 5, at_once=10_000, limit=45, tenfold="runs-1000"
    ),
    "http-10": Workload("HTTP, 10 runs at once", "request", 2, at_once=10, waves=4, http=True),
    "http-500": Workload("HTTP, 500 runs at once", "request", 2, at_once=500, limit=20, http=True),
    "import": Workload("Import", "import"),
}


@dataclass(frozen=True)
class Setup:
    """What an adapter is asked to build."""

    workload: Workload
    sqlite: str | None = None  # a database file to keep each step in
    url: str | None = None  # a Chat Completions server, to ask in place of the scripted model
