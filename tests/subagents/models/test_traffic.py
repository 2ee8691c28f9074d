"""Responses that were recorded from real providers are read as their own SDKs read them."""

import subprocess
import sys

import pytest

from tests.support import ROOT, shared


@pytest.mark.slow
def test_every_recorded_response_is_read_rightly():
    files = sorted(shared("data/traffic").glob("*.jsonl"))
    count = sum(len(file.read_bytes().splitlines()) for file in files)
    command = [sys.executable, shared("faults/ecosystem/replay.py"), *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == f"{count}/{count} right\n", done.stderr
