"""Whatever one run's code does, it reaches no other run, and shows no secret."""

import asyncio
import dataclasses
import threading

import pytest
import trio

from subagents import ReAct, ToolError, tool
from subagents.models import Model, Reply
from supervisor import aio, open_runtime, run
from tests.supervisor.world import WAITING_FOR_HUMAN, actor, boss, payer, until
from tests.support import Recording, call


class Foreign(BaseException):
    """Stands for another async library's cancellation."""


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


def raising_in(place, error):
    """An agent whose code at this place raises the error."""

    def fail(*_):
        raise error

    @dataclasses.dataclass
    class Checked:
        to: str
        __post_init__ = fail

    async def look(to: str) -> str:
        return fail() if place == "tool" else "fine"

    def in_thread(to: str) -> str:
        fail()

    async def validated(to: Checked) -> str: ...

    tools = {
        "thread": tool(in_thread, name="look", retries=0),
        "validator": tool(validated, name="look"),
        "key": tool(look, effect=True, key=fail),
        "rule": tool(look, approval=fail),
    }
    options = {"check": {"checks": [fail]}, "deps": {"deps": fail}, "output": {"output": Checked}}
    reply = call("look", to={"to": "a"} if place == "validator" else "a")
    script = {"model": fail, "output": lambda _: {"to": "a"}, "validator": lambda _: reply}
    model = Recording(script.get(place, lambda request: "Done." if request.turn else reply))
    offered = tools.get(place, tool(look, retries=0))
    return ReAct("bad", tools=[offered], model=model, **options.get(place, {}))


PLACES = ["tool", "thread", "validator", "key", "rule", "check", "deps", "output", "model"]
ERRORS = [SystemExit(2), asyncio.CancelledError(), Foreign(), Unprintable()]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("error", [*ERRORS, BaseExceptionGroup("both", ERRORS)], ids=repr)
async def test_it_fails_that_run_alone_and_says_what_was_raised(place, error):
    bad, good = raising_in(place, error), actor([])
    async with open_runtime() as runtime:
        ids = [await runtime.start(agent, "Go.") for agent in (bad, good)]
        result, other = [await runtime.wait(run_id) for run_id in ids]
    trouble = [result.error, result.missing, result.conflicts, [p.note for p in result.pending]]
    assert other.status == "done"
    assert type(getattr(error, "exceptions", [error])[0]).__name__ in str(trouble)


@pytest.mark.parametrize("error", ERRORS, ids=repr)
def test_it_leaves_an_asyncio_program_running(error):
    async def main():
        async with aio.open_runtime() as runtime:
            bad = await runtime.wait(await runtime.start(raising_in("tool", error), "Go."))
            return bad.missing, (await runtime.run(actor([]), "Go.")).status

    missing, status = asyncio.run(main())
    assert missing and status == "done"


async def test_a_fault_anywhere_else_halts_the_run_so_that_it_can_be_resumed():
    class Careless(Model):
        replies = iter([None, Reply("Fine.")])

        async def complete(self, request):
            return next(self.replies)

    async with open_runtime() as runtime:
        result = await runtime.run(boss(ReAct("a", model=Careless())), "Go.", run_id="r")
        assert (result.error.kind, "AttributeError" in result.error.message) == (
            "internal_error",
            True,
        )
        assert (await runtime.resume("r")).status == "done"


async def test_an_effect_that_returns_its_work_undone_is_no_success(paid):
    @tool(effect=True)
    def pay(to: str) -> object:
        return (paid.append(to) for _ in "x")

    result = await run(actor([pay], call("pay", to="ada")), "Go.")
    assert (result.status, paid, result.effects[0].status) == (WAITING_FOR_HUMAN, [], "in_doubt")


async def test_a_coroutine_that_a_wrapper_forgot_to_await_is_awaited(paid):
    @tool(effect=True)
    async def pay(to: str) -> object:
        return payer(paid)(to)

    await run(actor([pay], call("pay", to="ada")), "Go.")
    assert paid == [("ada", 1)]


async def test_blocked_sync_tools_hold_up_no_other_run():
    release, began = threading.Event(), []

    def block() -> None:
        began.append(True)
        release.wait(120)

    def quick() -> str:
        return "fine"

    async with open_runtime() as runtime:
        try:
            await runtime.start(actor([block], [call("block")] * 60, name="slow"), "Go.")
            await until(lambda: len(began) == 40)
            with trio.fail_after(30):
                result = await runtime.run(actor([quick], call("quick")), "Go.")
            assert (result.missing, len(began)) == ([], 40)
        finally:
            release.set()


async def test_an_idempotent_effect_is_not_tried_again_once_its_run_is_cancelled(
    paid, autojump_clock
):
    async def refuse():
        raise ConnectionRefusedError

    async with open_runtime() as runtime:
        clerk = actor([payer(paid, refuse, idempotent=True)], call("pay", to="ada"))
        await runtime.start(boss(clerk), "Go.", run_id="r")
        await until(lambda: paid)
        result = await runtime.cancel("r")
    assert (len(paid), [request.kind for request in result.pending]) == (1, ["in_doubt"])


@pytest.mark.parametrize(
    "url",
    [
        "https://example.org/v1?q=nails&k=Plum4471",
        "https://ada:Plum4471@example.org/v1",
        "url: /v1?appid=Plum4471 (refused)",
        "https://example.org/bot123456789:AAPlum4471AAAAAAAAAA/send",
    ],
)
@pytest.mark.parametrize("is_wrapped", [False, True])
async def test_a_key_in_a_failed_requests_url_is_neither_shown_nor_stored(store, url, is_wrapped):
    @tool(retries=0)
    async def find() -> str:
        try:
            raise OSError(f"401 for '{url}'")
        except OSError as error:
            raise (ToolError(str(error)) if is_wrapped else error) from None

    clerk = actor([find], call("find"))
    await run(clerk, "Go.", store=store)
    assert "401" in clerk.model.told(1) and "Plum" not in clerk.model.told(1)
    assert not any(b"Plum" in file.read_bytes() for file in store.parent.iterdir())


async def test_a_link_that_a_tool_writes_for_the_model_keeps_all_but_its_secrets():
    async def find() -> str:
        raise ToolError("See https://example.org/help?topic=7&token=Plum4471")

    [gap] = (await run(actor([find], call("find")), "Go.")).missing
    assert gap.endswith("?topic=7&token=…")


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize("depth", [300, 5000])
async def test_deep_arguments_and_results_are_refused(depth):
    async def dig(where: object) -> list:
        return nested(depth)

    clerk = actor([dig], call("dig", where=nested(depth)), call("dig", where=1))
    result = await run(clerk, "Go.")
    assert "nested more than" in clerk.model.told(1) and "cannot be stored" in result.missing[0]


async def test_half_of_a_surrogate_pair_is_replaced_wherever_it_comes_in(store):
    agent = ReAct("a", model=Recording([Reply("Hi \ud83d")]))
    result = await run(agent, "Go \ud83d", store=store, conversation="\ud83d")
    assert result.output == "Hi \ufffd"
