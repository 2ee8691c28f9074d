"""What several test files share."""

import contextlib
import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import trio
import trio.testing

from supervisor.testing import ScriptedModel

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"


def shared(relative):
    """A path in the public test data beside the checkout; skips the test when it is absent."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent", allow_module_level=True)
    return path


def shared_rows(relative):
    return [json.loads(line) for line in shared(relative).read_text("utf-8").splitlines()]


def program(name, remedy):
    """A program from `.tools` or the PATH. Without it a test is skipped, or fails under CI."""
    folders = [*map(str, sorted(ROOT.glob(".tools/*/bin"))), os.environ.get("PATH", "")]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing: {remedy}")
    return found


def play(main, *args, **options):
    """Run an async function on a mock clock that jumps whenever every task is asleep."""
    clock = trio.testing.MockClock(autojump_threshold=0)
    return trio.run(functools.partial(main, *args, **options), clock=clock)


def call(tool, **args):
    """A scripted reply that calls a tool."""
    return {"tool": tool, "args": args}


def step(id, tool, args=None, **more):
    return {"id": id, "tool": tool, "args": args or {}, **more}


def plan(*steps):
    """A scripted reply that is a plan."""
    return json.dumps({"steps": steps})


class Recording(ScriptedModel):
    """A scripted model that keeps the requests that it gets."""

    def __init__(self, script, **options):
        super().__init__(script, **options)
        self.requests = []

    async def complete(self, request):
        self.requests.append(request)
        return await super().complete(request)

    def told(self, index):
        """The last message of a request."""
        return self.requests[index].messages[-1]["content"]


def cli(*args, cwd, env=None, stdin=""):
    """Run the real command in a process of its own."""
    command = [sys.executable, "-m", "supervisor", *map(str, args)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    return subprocess.run(
        command, cwd=cwd, env=environment, input=stdin, capture_output=True, text=True, timeout=300
    )


@contextlib.contextmanager
def serving(command, cwd, env=None):
    """The URL of a server on loopback. Its port is added as the command's last argument."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    with subprocess.Popen([*command, str(port)], cwd=cwd, env=environment) as process:
        try:
            for _ in range(1200):
                assert process.poll() is None, f"{command} exited with {process.returncode}"
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
