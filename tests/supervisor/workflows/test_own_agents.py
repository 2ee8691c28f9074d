"""New kinds of agent, written from public names alone."""

import dataclasses

import attrs
import pytest

from subagents import Agent, Context, StepFailed, tool
from subagents.models import Reply
from supervisor import Supervisor, open_runtime, run
from supervisor.testing import ScriptedModel
from tests.support import Recording, call


@dataclasses.dataclass
class Score:
    points: int


class Judge(Agent):
    async def run(self, context: Context, task: str) -> Score:
        return await context.ask(task, output=Score)


class ToolLoop(Agent):
    async def run(self, context, task):
        messages, tools = [{"role": "user", "content": task}], {t.name: t for t in self.tools}
        while (reply := await context.complete(messages, tools=self.tools)).calls:
            messages.append({"role": "assistant", "content": reply.text, "calls": reply.calls})
            for each in reply.calls:
                value = await context.call(tools[each["tool"]], **each["args"])
                messages.append({"role": "tool", "content": str(value), "call_id": each["id"]})
        return reply.text


async def test_ask_gives_the_instructions_and_asks_again_for_a_reply_of_the_wrong_type():
    model = Recording(["Quite good.", {"points": 4}])
    result = await run(Judge("judge", instructions="Be strict.", model=model), "Rate it.")
    assert (result.output, result.answered_by, result.usage.model_calls) == (Score(4), "custom", 2)
    assert "Be strict." in model.requests[0].messages[0]["content"]


async def test_ask_fails_the_step_when_no_reply_can_be_used():
    class Careful(Agent):
        async def run(self, context, task):
            try:
                return await context.ask(task, output=int)
            except StepFailed as failure:
                return failure.kind

    assert (
        await run(Careful("a", model=ScriptedModel(["?"] * 3)), "Go.")
    ).output == "invalid_output"


async def test_a_tool_calling_loop_is_resumed_without_asking_the_model_again(store):
    @tool(effect=True, approval=True)
    async def pay(amount: int) -> str:
        return f"Paid {amount}."

    model = Recording([Reply(calls=[{"id": "", "tool": "pay", "args": '{"amount": 5}'}]), "Done."])
    agent = ToolLoop("loop", tools=[pay], model=model)
    [request] = (await run(agent, "Pay.", store=store, run_id="r")).pending
    async with open_runtime([agent], store) as runtime:
        assert (await runtime.approve("r", request.id)).output == "Done."
    asked, answered = model.requests[1].messages[1:]
    assert (len(model.requests), model.requests[0].tools[0]["name"]) == (2, "pay")
    assert (answered["content"], answered["call_id"]) == (
        "Paid 5.",
        asked["calls"][0]["id"] or None,
    )


class WithInit(Agent):
    def __init__(self, name, words, **settings):
        super().__init__(name, **settings)
        self.words = words

    async def run(self, context, task) -> str:
        return " ".join(self.words)


@attrs.frozen(kw_only=True)
class WithFields(Agent):
    words: list[str]

    async def run(self, context, task) -> str:
        return " ".join(self.words)


@pytest.mark.parametrize("kind", [WithInit, WithFields])
async def test_a_subclass_has_settings_of_its_own_and_can_be_a_subagent(kind):
    model = Recording([call("own", task="Speak."), "Done."])
    desk = Supervisor("desk", subagents=[kind("own", words=["a", "b"])], model=model)
    assert ((await run(desk, "Go.")).status, model.told(1)) == ("done", "a b")


def test_a_subclass_without_an_async_run_is_refused():
    class Sync(Agent):
        def run(self, context, task): ...

    for kind in Agent, Sync:
        with pytest.raises(TypeError, match="async def run"):
            kind("a")
