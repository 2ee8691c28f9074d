"""trio-supervisor, with its defaults: validation, journaling and stuck detection are on."""

import contextlib
import sqlite3

import trio

from benchmarks.peers import script
from subagents import ReAct
from subagents.models import ChatCompletions, Model, Reply
from supervisor import Supervisor, open_runtime

LOOP = "trio"


class ScriptedModel(Model):
    name = provider = "scripted"
    window = 10**9  # no peer shortens its history, so neither may we

    def __init__(self, move, delay):
        self.move, self.delay = move, delay

    async def complete(self, request):
        if self.delay:
            await trio.sleep(self.delay)
        # `request.messages` is a copy, which no peer's scripted model makes at each step.
        last = request._log[-1]["content"]
        move = self.move(last, lambda: (message["content"] for message in request.messages))
        if isinstance(move, str):
            return Reply(move)
        return Reply("", [{"id": move.id, "tool": move.name, "args": move.args}])


@contextlib.contextmanager
def tracing():
    """A real SDK provider, whose processor counts each finished span and sends it nowhere."""
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    class Counter(SpanProcessor):
        spans = 0

        def on_end(self, span):
            self.spans += 1

    provider, counter = TracerProvider(), Counter()
    provider.add_span_processor(counter)
    yield provider
    assert counter.spans >= 2 * len(script.tool_calls) > 0, "a call had no span"


@contextlib.asynccontextmanager
async def opened(setup):
    workload = setup.workload
    if setup.url:
        model = ChatCompletions("scripted", base_url=setup.url, api_key="unused")
    else:
        model = ScriptedModel(script.clerk, workload.delay)

    def clerk(name):
        return ReAct(
            name,
            script.DESCRIPTION,
            instructions=script.INSTRUCTIONS,
            tools=script.TOOLS,
            model=model,
            max_steps=workload.model_calls,
        )

    agent = clerk("clerk")
    if workload.team:
        agent = Supervisor(
            "lead",
            instructions=script.LEAD_INSTRUCTIONS,
            subagents=[clerk(name) for name in script.MEMBERS],
            model=ScriptedModel(script.lead, workload.delay),
        )

    with tracing() if setup.sqlite else contextlib.nullcontext() as provider:
        async with open_runtime([agent], setup.sqlite, tracer_provider=provider) as runtime:

            async def run(task):
                result = await runtime.run(agent, task)
                return result.output if result.status == "done" else repr(result.error)

            yield run

    if setup.sqlite:
        with contextlib.closing(sqlite3.connect(setup.sqlite)) as db:
            [(kept,)] = db.execute("SELECT count(*) FROM events")
        assert kept >= len(script.tool_calls) > 0, "a step was not journaled"
