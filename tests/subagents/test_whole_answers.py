"""Reading a reply never empties or cuts its answer, and never gives one call another's."""

import pytest
import trio
from pydantic import BaseModel, ConfigDict, Field

from subagents import ReAct, SelfConsistency
from subagents.tools import llm
from supervisor import run
from tests.support import Recording, call


class Terms(BaseModel):
    days: int | None = None


class Findings(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    risks: list[str] = []
    terms: Terms = Terms()
    penalty: float | None = Field(None, alias="fine")


FOUND = {"risks": ["No cap."], "terms": {"days": 30}, "fine": 5}


@pytest.mark.parametrize(
    "first",
    [
        {"result": FOUND},
        {"risks": [], "properties": FOUND},
        FOUND | {"terms": {"Terms": {"days": 30}}},
        {"risks": ["No cap."], "days": 30, "fine": 5},
        '{"risks": ["No cap."], "risks": []}',
        {"risk": ["No cap."], "terms": {"days": 30}, "fine": 5},
        'An empty one is {"risks": []}. Mine is {"risks": ["No cap."]}.',
    ],
)
async def test_an_answer_that_would_lose_a_part_is_asked_for_again(first):
    result = await run(ReAct("a", output=Findings, model=Recording([first, FOUND])), "Go.")
    assert (result.output, result.usage.model_calls) == (Findings(**FOUND), 2)


@pytest.mark.parametrize(
    ("reply", "penalty"),
    [
        ({"penalty": 5}, 5),
        ({"risks": [], "confidence": 0.9}, None),
        ('The tool gave {"status": "late"}, so: {"fine": 5}', 5),
    ],
)
async def test_one_that_loses_nothing_is_taken(reply, penalty):
    result = await run(ReAct("a", output=Findings, model=Recording([reply])), "Go.")
    assert result.output == Findings(penalty=penalty)


async def look(topic: str) -> str:
    return "seen"


@pytest.mark.parametrize("protocol", ["native", "text"])
@pytest.mark.parametrize(
    "before", ["", "<think>Is `</think>` the tag?</think>\n", "Hm.\n</think>\n"]
)
@pytest.mark.parametrize(
    "answer",
    [
        "Each call is wrapped in a <tool_call> tag.",
        'Write `<tool_call>{"name": "look", "arguments": {"topic": "a"}}</tool_call>` for that.',
        "Reasoning ends at </think> and the answer follows.",
        'It closes with "</think>". Then it answers.',
        "It writes <think>\nfirst\n</think>\nand then answers.",
        "Like this:\n```\nreasons\n</think>\nanswer\n```\nThat is all.",
    ],
)
async def test_an_answer_may_mention_or_quote_any_tag(protocol, before, answer):
    reply = before + ("Final Answer: " if protocol == "text" else "") + answer
    agent = ReAct("a", tools=[look], protocol=protocol, model=Recording([reply]))
    assert (await run(agent, "Go.")).output == answer


async def test_a_tagged_call_may_hold_its_own_closing_tag():
    reply = '<tool_call>{"name": "look", "arguments": {"topic": "</tool_call>"}}</tool_call>'
    result = await run(ReAct("a", tools=[look], model=Recording([reply, "Done."])), "Go.")
    assert result.evidence[0]["args"] == {"topic": "</tool_call>"}


async def test_a_fenced_reply_keeps_the_code_in_its_answer():
    model = Recording(["```\nFinal Answer: Run ```ls``` first.\n```"])
    assert (
        await run(ReAct("a", protocol="text", model=model), "Go.")
    ).output == "Run ```ls``` first."


async def test_a_voted_answer_may_use_the_word_answer():
    model = Recording(["It is short.\nAnswer: The sign says the answer is no"])
    result = await run(SelfConsistency("a", samples=1, model=model), "Go.")
    assert result.output == "The sign says the answer is no"


async def test_a_call_that_is_asked_again_does_not_take_its_neighbours_reply(autojump_clock):
    async def script(request):
        messages = request.messages
        if request.purpose == "act":
            results = [m["content"] for m in messages if m["role"] == "tool"]
            return ", ".join(results) or [call("llm", prompt=word) for word in ("one", "two")]
        word = messages[1]["content"]
        await trio.sleep(word == "one")
        return "" if word == "one" and len(messages) == 2 else word

    assert (await run(ReAct("a", tools=[llm], model=Recording(script)), "Go.")).output == "one, two"
