import gc

import trio

from subagents import ReAct, tool
from subagents.models import ChatCompletions, Model, ModelError, Reply
from supervisor import Supervisor, open_runtime, run
from tests.model_server import ModelServer, sse
from tests.support import ROOT, Recording, call, cli, play


class Talker(Model):
    def __init__(self, words, fail_once=False):
        self.words, self.fail_once = words, fail_once

    async def complete(self, request):
        for word in self.words:
            await trio.sleep(1)
            if request.on_text:
                request.on_text(word)
            if self.fail_once:
                self.fail_once = False
                raise ModelError("Cut.", retryable=True, retry_after=0)
        return Reply("".join(self.words))


def test_text_arrives_as_it_is_written_tagged_with_its_agent():
    async def main():
        poet = ReAct("poet", model=Talker(["a ", "b"], fail_once=True))
        top = Supervisor("top", subagents=[poet], model=Recording([call("poet", task="Go."), "c"]))
        async with open_runtime() as runtime:
            events = runtime.events(await runtime.start(top, "Go."))
            return [
                (
                    trio.current_time(),
                    e.data["agent"],
                    None if e.data.get("restart") else e.data["text"],
                )
                async for e in events
                if e.kind == "text"
            ]

    assert play(main) == [
        (1, "poet", "a "),
        (1, "poet", None),
        (2, "poet", "a "),
        (3, "poet", "b"),
        (3, "top", "c"),
    ]


def test_a_slow_or_departed_reader_neither_stalls_the_run_nor_grows():
    async def main():
        async with open_runtime() as runtime:
            run_id = await runtime.start(ReAct("a", model=Talker(["x"] * 5000)), "Go.")
            slow = runtime.events(run_id)
            async for _ in runtime.events(run_id):
                break
            gc.collect()
            assert len(runtime._engine.services.readers[run_id]) == 1
            await runtime.wait(run_id)
            return trio.current_time(), [event.kind async for event in slow]

    took, kinds = play(main)
    assert (took, kinds.count("text")) == (5000, 2000)
    assert kinds[-3:] == ["model", "finished", "stopped"]


def chunks(*words):
    deltas = [{"choices": [{"index": 0, "delta": {"content": word}}]} for word in words]
    return sse(
        [*deltas, {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}, "[DONE]"]
    )


def test_chat_streams_to_standard_error_and_keeps_its_history(tmp_path):
    def chat(question):
        args = ["chat", ROOT / "examples/library", "--model", "openai:m", "--conversation", "c"]
        return cli(*args, cwd=tmp_path, stdin=question, env={"OPENAI_BASE_URL": server.url})

    with ModelServer(chunks("First ", "answer."), chunks("Second."), chunks("Third.")) as server:
        first, later = chat("Who?\n\nWhen?\n"), chat("Why?\n")
    assert (first.stdout, later.stdout) == ("First answer.\nSecond.\n", "Third.\n")
    assert "[librarian] ▸ First answer.\n" in first.stderr
    told = [message["content"] for message in server.requests[-1].body["messages"][-5:]]
    assert told[:4] == ["Who?", "First answer.", "When?", "Second."]


def test_a_follow_up_never_repeats_an_effect_with_an_explicit_key(tmp_path):
    paid = []

    @tool(effect=True, key=lambda args, context: args["order"])
    async def refund(order: str) -> str:
        paid.append(order)
        return "refunded"

    model = Recording(lambda request: "Done." if request.turn else call("refund", order="17"))
    for conversation in ("one", "one", "other"):
        agent = ReAct("a", tools=[refund], model=model)
        play(run, agent, "Refund 17.", store=tmp_path / "r.db", conversation=conversation)
    assert paid == ["17", "17"]
    assert "already been done" in model.told(3)


def test_a_stream_is_asked_for_only_when_someone_reads():
    with ModelServer("Plain.") as server:
        play(run, ReAct("a", model=ChatCompletions("m", base_url=server.url)), "Go.")
    assert not server.requests[0].body.get("stream")
