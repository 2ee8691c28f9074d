import os

import pytest

from tests.model_server import ModelServer


@pytest.fixture(autouse=True)
def no_provider_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OLLAMA_")):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with ModelServer("Hello.") as running:
        yield running
