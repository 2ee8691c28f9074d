import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from benchmarks._browser import open_chromium
from tests.support import ROOT, cli, program

AGENTS = Path(__file__).with_name("agents.py")


class Desk:
    """A real `supervisor dashboard`, and a folder apart from its own in which to start runs."""

    def __init__(self, root, store=None):
        self.folder, self.store = root / "runs", store or root / "store" / "runs.db"
        self.folder.mkdir()
        self._env = {"SUPERVISOR_STORE": str(self.store), "PYTHONPATH": str(ROOT)}
        self._children = []
        self.server = self.spawn("dashboard", "--port", "0", cwd=root)
        self.address = self.server.stdout.readline().strip()
        self.origin, _, self.token = self.address.partition("/?token=")
        bearer = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.origin, headers=bearer, trust_env=False, timeout=60)

    def spawn(self, *args, cwd=None):
        child = subprocess.Popen(
            [sys.executable, "-m", "supervisor", *args],
            cwd=cwd or self.folder,
            env=os.environ | self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._children.append(child)
        return child

    def cli(self, *args):
        return cli(*args, cwd=self.folder, env=self._env)

    def start(self, agent, task="Go."):
        """The run's id is its agent's name."""
        return self.spawn("run", f"{AGENTS}:{agent}", task, "--run-id", agent, "--quiet")

    def run(self, agent, task="Go."):
        self.start(agent, task).wait()

    def refund(self):
        example = ROOT / "examples" / "refund_desk.py"
        self.cli("run", example, "Order 17 came broken.", "--run-id", "desk")

    def refunds(self):
        lines = (self.folder / ".supervisor" / "ledger.jsonl").read_text().splitlines()
        return [row["amount"] for row in map(json.loads, lines) if row["kind"] == "refund"]

    def link(self, run):
        return f"{self.address}#/run?id={run}"

    def close(self):
        self.http.close()
        for child in self._children:
            child.kill()
            child.communicate()


@pytest.fixture
def desk(tmp_path):
    made = Desk(tmp_path)
    yield made
    made.close()


@pytest.fixture
def postgres_desk(tmp_path, database):
    made = Desk(tmp_path, database)
    yield made
    made.close()


@pytest.fixture(scope="module")
def shared_desk(tmp_path_factory):
    """For tests that change nothing."""
    made = Desk(tmp_path_factory.mktemp("desk"))
    yield made
    made.close()


# Not for the session: while Playwright is open, its asyncio loop counts as running in this thread.
@pytest.fixture(scope="module")
def browser():
    with open_chromium(program("chromium", "install Chromium, or run `make programs`")) as opened:
        yield opened


@pytest.fixture
def page(browser):
    """Every test also shows that the page breaks no policy and asks no other host."""
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    opened, faults, hosts = context.new_page(), [], set()
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    opened.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield opened
    context.close()
    assert not faults
    assert hosts <= {"127.0.0.1", None}
