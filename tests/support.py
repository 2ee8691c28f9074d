"""What several test files share."""

import json
import os
import shutil
from pathlib import Path

import pytest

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
