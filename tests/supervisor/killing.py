"""The points of a real process at which a test can kill it."""

import os
import signal

import attrs

from supervisor._engine.services import Services
from supervisor.journal._sqlite import SqliteJournal


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def instrument(reach):
    """Report each point. Only a forked child calls this, so nothing has to be put back."""

    def around(name, label):
        write = getattr(SqliteJournal, name)

        async def wrapped(self, *args):
            reach(f"before {label(*args)}")
            result = await write(self, *args)
            reach(f"after {label(*args)}")
            return result

        setattr(SqliteJournal, name, wrapped)

    for name in ("create", "acquire", "stop"):
        around(name, lambda *args, name=name: name)
    around("append", lambda run, path, kind, *more: f"{kind} {path}")
    invoke, complete = Services.invoke, Services.complete

    def invoke_watched(self, tool, kwargs, call, late):
        async def function(**kwargs):
            reach(f"entering tool {call.path}")
            try:
                return await tool.function(**kwargs)
            finally:
                reach(f"leaving tool {call.path}")

        return invoke(self, attrs.evolve(tool, function=function), kwargs, call, late)

    def complete_watched(self, model, request, call, on_retry):
        reach(f"entering model {request.path}")
        return complete(self, model, request, call, on_retry)

    Services.invoke, Services.complete = invoke_watched, complete_watched
