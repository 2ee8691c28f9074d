import os

import pytest

from tests.telemetry.watching import Watch


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    """A developer's own variables must not send a test's spans anywhere."""
    for name in list(os.environ):
        if name.startswith(("OTEL_", "TRACEPARENT", "SUPERVISOR_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def watch(_no_outside_settings):
    return Watch()
