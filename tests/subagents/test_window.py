"""Large results and long runs stay inside the model's window."""

import json
import random
import re
from typing import TypedDict

import pytest

from subagents import Quoted, ReAct, ReWOO
from subagents.models import ModelError
from supervisor import Budget, open_runtime, run
from tests.model_server import TINY
from tests.support import Recording, call, plan, play, step


def filler(number, kind="prose"):
    draw = random.Random(number)
    words = ["harbour", "the", "invoice", "of", "a", "quarterly", "tide", "report", "and"]
    piece = (lambda: draw.choice(words)) if kind == "prose" else lambda: str(draw.randrange(10**6))
    return (f"Page {number}. " + " ".join(piece() for _ in range(1500)) * 20)[:100_000]


async def page(number: int, kind: str = "prose") -> str:
    return filler(number, kind)


def pairs_are_whole(messages):
    asked = [each["id"] for message in messages for each in message.get("calls", ())]
    return asked == [message["call_id"] for message in messages if message["role"] == "tool"]


@pytest.mark.parametrize("kind", ["prose", "figures"])
def test_200_steps_of_100_kb_stay_inside_8000_tokens_of_a_real_tokenizer(kind):
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(TINY, "tokenizer.json")).compile()
    model = Recording(
        lambda r: call("page", number=r.turn, kind=kind) if r.turn < 200 else "Read.", window=8000
    )
    result = play(run, ReAct("a", tools=[page], model=model, max_steps=201), "Read every page.")
    assert result.status == "done" and len(result.evidence[-1]["result"]) == 100_000
    sizes = [len(tokenizer.encode(json.dumps([r.messages, r.tools])).ids) for r in model.requests]
    print("largest request:", max(sizes))
    assert max(sizes) < 7000
    for request in model.requests:
        assert request.messages[1]["content"].startswith("Read every page.")
        assert pairs_are_whole(request.messages)
    assert model.told(-1).startswith("Page 199.")


@pytest.mark.parametrize("protocol", ["native", "text"])
def test_an_agent_can_read_a_cut_result_to_its_end(protocol):
    pieces = []

    def script(request):
        if request.turn == 0:
            return call("page", number=1)
        text, _, cut = (
            request.messages[-1]["content"].removeprefix("Observation: ").partition("\n[Cut")
        )
        pieces.append(text)
        return (
            call("read_result", **json.loads(re.search("{.*}", cut)[0]))
            if cut
            else "Final Answer: ok"
        )

    agent = ReAct("a", tools=[page], model=Recording(script, window=20_000), protocol=protocol)
    assert play(run, agent, "Read.").status == "done"
    assert "".join(pieces) == filler(1)


def reading_solver(request):
    if request.purpose == "plan":
        return plan(step("E1", "heading", {}), step("E2", "report", {}))
    assert request.purpose == "solve"
    last = request.messages[-1]["content"]
    if cut := re.search(r"read_result with ({.*?})", last):
        return call("read_result", **json.loads(cut[1]))
    answer = json.dumps({"total": re.search(r"\$\d+", last)[0]})
    return call("finish", answer=answer) if request.schema else answer


@pytest.mark.parametrize("constrained", [False, True])
def test_a_solver_reads_on_in_a_cut_result_and_resumes_under_a_wider_window(constrained):
    class Total(TypedDict):
        total: Quoted

    async def heading() -> str:
        return "Accounts"

    async def report() -> str:
        return filler(1)[:50_000] + " The total is $70."

    async def main():
        async with open_runtime() as runtime:
            agent = ReWOO("a", tools=[heading, report], model=model, output=Total)
            halted = await runtime.run(agent, "Read.", budget=Budget(model_calls=3))
            model.window = 1_000_000
            return halted, await runtime.resume(halted.run_id, budget=Budget(model_calls=20))

    model = Recording(reading_solver, window=20_000)
    model.constrained = constrained
    halted, result = play(main)
    assert halted.error.kind == "budget"
    assert (result.output, result.answered_by, result.missing) == ({"total": "$70"}, "rewoo", [])


def smaller_than_it_says(script, limit):
    def reply(request):
        if len(json.dumps(request.messages)) > limit:
            return ModelError("Too long.", code="overflow")
        return script(request)

    return Recording(reply)


def test_an_overflow_shrinks_the_request_and_tries_again():
    model = smaller_than_it_says(
        lambda r: call("page", number=r.turn) if r.turn < 9 else "ok", 6000
    )
    result = play(run, ReAct("a", tools=[page], model=model), "Read.")
    assert (result.output, result.usage.model_calls) == ("ok", 10)
    assert all(pairs_are_whole(request.messages) for request in model.requests)


def test_a_solver_that_overflows_is_shown_less_of_each_result():
    steps = plan(*(step(f"E{n}", "page", {"number": n}) for n in (1, 2, 3)))
    model = smaller_than_it_says(lambda r: "ok" if r.turn else steps, 6000)
    assert play(run, ReWOO("a", tools=[page], model=model), "Read.").output == "ok"
    assert model.told(-1).count("[Cut at") == 3


def test_a_task_that_can_never_fit_is_a_model_error():
    result = play(run, ReAct("a", model=smaller_than_it_says(print, 100)), "Long. " * 100)
    assert (result.error.kind, result.error.message) == ("model_error", "Too long.")
