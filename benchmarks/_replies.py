"""The real model of a benchmark, and its replies.

A local model's replies are kept on disk, so that a rerun pays only for what has changed.
"""

import functools
import hashlib
import os
from pathlib import Path

from subagents.models import Local

FOLDER = Path(__file__).resolve().parents[1] / ".tools" / "replies"


def add_model_options(parser):
    parser.add_argument(
        "--model", default="local:HuggingFaceTB/SmolLM3-3B", help="a spec, such as openai:NAME"
    )
    parser.add_argument("--verbose", action="store_true", help="show the model's replies")


async def print_replies(runtime, result):
    async for event in runtime.events(result.run_id, text=False):
        if event.kind == "model":
            print(f"      {event.path}: {event.data['text']!r} {event.data.get('fault', '')}")


def model_for(spec):
    """The model that a spec names. A local one keeps its replies, and gets every core."""
    if not spec.startswith("local:"):
        return spec
    return Remembering(spec.removeprefix("local:"), threads=os.cpu_count())


class Remembering(Local):
    def _load(self, weights):
        return _Server(weights.name, functools.partial(super()._load, weights))


class _Server:
    """Stands in for llama.cpp's server, and starts it only when a request is new."""

    def __init__(self, name, load):
        self._name, self._load = name, functools.cache(load)

    def __getattr__(self, method):
        return functools.partial(self._exchange, method)

    def _exchange(self, method, body, hear):
        file = FOLDER / hashlib.sha256(f"{self._name} {method} ".encode() + body).hexdigest()
        if file.exists():
            for event in file.read_bytes().splitlines():
                hear(event)
            return
        events, stops = [], []

        def keep(event):
            events.append(event)
            stops.append(hear(event))
            return stops[-1]

        getattr(self._load(), method)(body, keep)
        if not any(stops):
            FOLDER.mkdir(parents=True, exist_ok=True)
            file.with_suffix(".part").write_bytes(b"\n".join(events))
            file.with_suffix(".part").replace(file)
