import time

import pytest


@pytest.fixture
def skip(monkeypatch):
    """A function that moves the wall clock forward by so many seconds."""
    real, skipped = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(skipped))
    return skipped.append
