"""Middleware around model calls."""

import attrs
import pytest

from subagents import Denied, ReAct, ReWOO, SelfConsistency, workflow
from subagents.models import ModelError, Reply
from supervisor import open_runtime, run
from supervisor.testing import ScriptedModel
from tests.support import Recording, call


def around_models(function):
    return [
        lambda call, proceed: function(call, proceed) if call.kind == "model" else proceed(call)
    ]


def metered(text, name):
    model = Recording(lambda _: Reply(text, input_tokens=10, output_tokens=1, cost=0.5))
    model.name = name
    return model


async def look() -> str:
    return "Ann lives here. " * 200


async def test_changed_messages_are_sent_and_the_agent_keeps_its_own():
    seen = []

    async def redact(call, proceed):
        seen.append(
            (call.purpose, [tool["name"] for tool in call.tools], call.messages[1]["content"])
        )
        for message in call.messages:
            message["content"] = message["content"].replace("Ann", "X")
        return attrs.evolve(reply := await proceed(call), text=reply.text.replace("X", "Ann"))

    model = Recording([call("look"), "X is in."])
    agent = ReAct("a", tools=[look], model=model, middleware=around_models(redact))
    assert (await run(agent, "Find Ann.")).output == "Ann is in."
    assert "Ann" not in str([request.messages for request in model.requests])
    assert seen == [("act", ["look"], "Find Ann.")] * 2


async def test_usage_is_what_was_really_spent():
    cheap, strong, cache = metered("Unsure.", "cheap"), metered("Yes.", "strong"), {}

    async def cheap_first(call, proceed):
        if not cache:
            await proceed(call.replace(model=cheap))
            cache["reply"] = await proceed(call)
        return cache["reply"]

    agent = ReAct("a", model=strong, middleware=around_models(cheap_first))
    async with open_runtime() as runtime:
        first = await runtime.run(agent, "Go.", run_id="r")
        again = await runtime.run(agent, "Go.", budget={"tokens": 5})
        text = [e.data async for e in runtime.events("r") if e.kind == "model"]
    assert (first.output, attrs.astuple(first.usage), first.cost) == ("Yes.", (2, 0, 20, 2), 1.0)
    assert (again.output, attrs.astuple(again.usage), again.cost) == ("Yes.", (0, 0, 0, 0), 0.0)
    assert (text[0]["model"], len(cheap.requests), len(strong.requests)) == ("strong", 1, 1)


async def test_it_cannot_outspend_the_budget():
    async def for_ever(call, proceed):
        while True:
            await proceed(call)

    agent = ReAct("a", model=metered("Yes.", "m"), middleware=around_models(for_ever))
    assert (await run(agent, "Go.", budget={"model_calls": 3})).error.kind == "budget"
    assert len(agent.model.requests) == 3


async def test_it_may_catch_an_outage_and_otherwise_the_run_can_be_resumed(store):
    async def excuse(call, proceed):
        try:
            return await proceed(call)
        except ModelError as error:
            return f"Sorry: {error}"

    model = ScriptedModel(lambda _: ModelError("Down."))
    passing = ReAct("a", model=model, middleware=[lambda call, proceed: proceed(call)])
    error = (await run(passing, "Go.", store=store, run_id="r")).error
    assert (error.kind, error.message) == ("model_error", "Down.")
    catching = ReAct("a", model=model, middleware=around_models(excuse))
    assert (await run(catching, "Go.", store=store, run_id="r")).output == "Sorry: Down."


async def test_a_request_that_is_shrunk_goes_through_it_again():
    async def redact(call, proceed):
        messages = [m | {"content": m["content"].replace("Ann", "X")} for m in call.messages]
        return await proceed(call.replace(messages=messages))

    too_long = ModelError("Too long.", code="overflow")
    model = Recording([call("look"), call("look"), too_long, "Done."])
    agent = ReAct("a", tools=[look], model=model, middleware=around_models(redact))
    assert (await run(agent, "Go.")).output == "Done."
    before, after = (str(request.messages) for request in model.requests[2:])
    assert len(after) < len(before) and "Ann" not in after


async def asks(context, task):
    await context.ask(task)


async def completes(context, task):
    await context.complete([{"role": "user", "content": task}])


@pytest.mark.parametrize("kind", [ReAct, ReWOO, SelfConsistency, asks, completes])
async def test_a_denied_model_call_fails_its_agent_and_asks_nobody(kind):
    def deny(call, proceed):
        raise Denied("Off topic.")

    options = {"name": "a", "model": Recording([]), "middleware": around_models(deny)}
    is_built_in = isinstance(kind, type)
    result = await run(kind(**options) if is_built_in else workflow(kind, **options), "Go.")
    assert (result.error.kind, result.error.message) == (
        "denied" if is_built_in else "step_failed",
        "Off topic.",
    )
    assert (options["model"].requests, result.usage.model_calls) == ([], 0)


async def test_followers_end_with_the_text_that_was_journaled():
    async def shout(call, proceed):
        return (await proceed(call)).text.upper()

    agent = ReAct("a", model=ScriptedModel(["Hello."]), middleware=around_models(shout))
    async with open_runtime() as runtime:
        text = ""
        async for event in runtime.events(await runtime.start(agent, "Go.")):
            if event.kind == "text":
                text = "" if event.data.get("restart") else text + event.data["text"]
    assert text == "HELLO."


async def forgetful(call, proceed):
    await proceed(call)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (forgetful, "neither a Reply nor text"),
        (lambda call, proceed: proceed(call.replace(messages=["Hi"])), "must be a list of"),
        (lambda call, proceed: proceed(call.replace(model="gpt")), "'gpt' is not a model"),
    ],
)
async def test_a_mistake_halts_the_run_and_names_the_cause(mistake, cause):
    agent = ReAct("a", model=ScriptedModel(["Hi."]), middleware=around_models(mistake))
    error = (await run(agent, "Go.")).error
    assert (error.kind, cause in error.message) == ("internal_error", True), error.message
