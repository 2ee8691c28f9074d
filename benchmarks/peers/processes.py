"""Starts each measurement in a process of its own, and cuts off a peer that takes too long."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile

from benchmarks.peers.environments import HOME, ROOT, folder, python
from benchmarks.peers.frameworks import FRAMEWORKS
from benchmarks.peers.workloads import WORKLOADS

OUR_LIMIT = 300  # seconds; reaching it is an error, never a figure
# Nothing else is inherited, so that no key, proxy or exporter of the user's takes effect.
VARIABLES = {
    "PATH": os.environ.get("PATH", os.defpath),
    "PYTHONUTF8": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "AGNO_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}
TIMED_IMPORT = """\
import time
start = time.perf_counter()
{}
print('{{"wall": %f}}' % (time.perf_counter() - start))
"""


@contextlib.contextmanager
def model_server():
    command = [sys.executable, "-m", "benchmarks.peers.server"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as server:
        url = server.stdout.readline().strip()
        if not url:  # a client with no URL would turn to its provider
            raise SystemExit("The loopback server did not start.")
        yield url


def _figures(name, arguments, limit):
    command = [python(name), *arguments]
    done = subprocess.run(
        command, cwd=folder(name), env=VARIABLES, capture_output=True, text=True, timeout=limit
    )
    if done.returncode:
        raise SystemExit(f"{done.stderr[-4000:]}\nThis failed: {' '.join(command)}")
    return json.loads(done.stdout.splitlines()[-1])


def sample(name, workload_name):
    """One process's figures, or None if it is a peer's and was cut off."""
    workload = WORKLOADS[workload_name]
    if workload.per == "import":
        arguments = ["-c", TIMED_IMPORT.format(FRAMEWORKS[name].imports)]
        _figures(name, arguments, OUR_LIMIT)  # fills the caches of bytecode and of the disk
        return _figures(name, arguments, OUR_LIMIT)

    adapter = "ours" if FRAMEWORKS[name].revision else name
    arguments = ["-m", "benchmarks.peers.measure", adapter, workload_name]
    with contextlib.ExitStack() as stack:
        if workload.sqlite:  # on the checkout's disk, since /tmp may be memory
            HOME.mkdir(parents=True, exist_ok=True)
            stores = stack.enter_context(tempfile.TemporaryDirectory(dir=HOME))
            arguments += ["--sqlite", f"{stores}/steps.db"]
        if workload.http:
            arguments += ["--url", stack.enter_context(model_server())]
        if name == "ours":
            return _figures(name, arguments, OUR_LIMIT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            return _figures(name, arguments, workload.limit)
    return None
