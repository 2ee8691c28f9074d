import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from benchmarks._browser import open_chromium
from tests.support import ROOT, cli, program
from tests.telemetry.dashboard.acts import PATIENCE, eventually

AGENTS = Path(__file__).with_name("agents.py")


class Desk:
    """A real `supervisor dashboard`, and a folder apart from its own in which to start runs."""

    def __init__(self, root, store=None):
        self.folder, self.store = root / "runs", store or root / "store" / "runs.db"
        self.folder.mkdir()
        self._env = {"SUPERVISOR_STORE": str(self.store), "PYTHONPATH": str(ROOT)}
        self._children = []
        # A kept connection may be closed by the server just as it is used again.
        limits = httpx.Limits(max_keepalive_connections=0)
        self.http = httpx.Client(trust_env=False, timeout=PATIENCE, limits=limits)
        self._serve("0")

    def _serve(self, port):
        self.server = self.spawn("dashboard", "--port", port, cwd=self.folder.parent)
        self.address = self.server.stdout.readline().strip()
        assert self.address, "The dashboard did not start."
        self.origin, _, self.token = self.address.partition("/?token=")
        self.http.base_url = self.origin
        self.http.headers["Authorization"] = f"Bearer {self.token}"

    def restart(self):
        self.server.kill()
        self.server.wait()
        self._serve(self.origin.rpartition(":")[2])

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

    def decide(self, run, action, text=""):
        """As another tab would."""

        def waiting():
            requests = self.http.get("/api/inbox").json().get("requests", ())
            return [request["id"] for request in requests if request["run"] == run]

        decision = {"run": run, "request": eventually(waiting)[0], "action": action, "text": text}
        self.http.post("/api/decide", json=decision).raise_for_status()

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
    expect.set_options(timeout=1000 * PATIENCE)
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(1000 * PATIENCE)
    opened, faults, hosts = context.new_page(), [], set()
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
    opened.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
    yield opened
    context.close()
    assert not faults
    assert hosts <= {"127.0.0.1", None}
