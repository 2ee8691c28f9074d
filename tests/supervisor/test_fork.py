"""A fork keeps what came before a call, does the rest anew, and pays nothing again."""

import random

import pytest
import trio

from subagents import ReAct, StepFailed, ToolContext, ToolError, tool, workflow
from subagents.models import Reply
from supervisor import Budget, NotFound, Supervisor, SupervisorError, open_runtime
from supervisor._history.forks import fork_points
from supervisor._history.state import RunState
from supervisor.journal._memory import MemoryJournal
from supervisor.testing import ScriptedModel
from tests.supervisor.testing.trees import Bank
from tests.supervisor.world import Crash, actor, boss, events_of, payer, planner
from tests.support import Recording, call, play, step


def reader(looks):
    async def look(what: str) -> str:
        looks.append(what)
        return what

    return tool(look)


def by_turn(*replies):
    return Recording(lambda request: replies[request.turn])


async def test_it_keeps_the_past_redoes_the_rest_and_leaves_the_first_run_alone(address, paid):
    looks = []
    turns = call("look", what="a"), call("pay", to="ada"), call("look", what="b")
    clerk = actor([reader(looks), payer(paid)], *turns)
    async with open_runtime(store=address) as runtime:
        await runtime.run(clerk, "Go.", run_id="r")
        before = await events_of(runtime, "r")
        fork = await runtime.fork("r", at="clerk/2")
        assert await events_of(runtime, "r") == before
        await events_of(runtime, fork.run_id)
        later = await runtime.fork(fork.run_id, at="clerk/3/look")
    assert (fork.run_id, fork.status, fork.output) == ("r-fork1", "done", "Done.")
    assert (looks, paid) == (["a", "b", "b", "b"], [("ada", 1)])
    assert [request.turn for request in clerk.model.requests] == [0, 1, 2, 3, 1, 2, 3, 3]
    assert [(effect.tool, effect.status) for effect in fork.effects] == [("pay", "repeat")]
    assert (fork.usage.model_calls, fork.usage.tool_calls, fork.conflicts) == (3, 1, [])
    assert (later.run_id, later.usage.model_calls) == ("r-fork2", 1)
    assert fork.trace_id != later.trace_id


async def test_what_is_kept_costs_nothing_and_still_counts_as_done(address, paid):
    replies = [Reply("", [{"id": "1", **call("pay", to="ada")}], input_tokens=7, cost=2.0)]
    model = by_turn(*replies, Reply("Paid.", input_tokens=5, cost=1.0))
    async with open_runtime(store=address) as runtime:
        await runtime.run(ReAct("a", tools=[payer(paid)], model=model), "Go.", run_id="r")
        fork = await runtime.fork("r", "a/2", budget=Budget(model_calls=1, tool_calls=0))
        listed = await runtime.runs()
    assert (fork.output, fork.cost, fork.usage.input_tokens) == ("Paid.", 1.0, 5)
    assert [effect.status for effect in fork.effects] == ["done"]
    assert [(run.summary["cost"], len(run.summary["tools"])) for run in listed] == [(1, 0), (3, 1)]


async def test_the_first_run_does_not_pay_what_its_fork_has_paid(address, paid):
    clerk = actor([payer(paid, approval=True)], call("pay", to="ada"))
    async with open_runtime(store=address) as runtime:
        first = await runtime.run(clerk, "Go.", run_id="r")
        fork = await runtime.fork("r", "clerk/1")
        await runtime.approve(fork.run_id, fork.pending[0].id)
        first = await runtime.approve("r", first.pending[0].id)
        # Nobody is asked about what has been paid.
        assert (await runtime.fork("r", "clerk/1/pay")).status == "done"
    assert (first.effects[0].status, paid) == ("repeat", [("ada", 1)])


@pytest.mark.parametrize(
    ("rules", "again", "edit"),
    [
        ({}, [call("pay", to=" ADA")], None),
        ({"repeatable": True}, [call("look", what="a"), call("pay", to="ada")], None),
        (
            {"repeatable": True, "key": lambda *_: 1},
            [call("look", what="a"), call("pay", to="ada")],
            None,
        ),
        ({"key": lambda _, context: context.run_id}, [call("pay", to="ada")], None),
        (
            {"approval": True, "key": lambda args, _: args["to"]},
            [call("pay", to="ada")],
            {"to": "bo"},
        ),
        ({"approval": lambda args, _: args["to"] == "ada"}, [call("pay", to="ada")], {"to": "bo"}),
    ],
    ids=["reworded", "repeatable", "repeatable with a key", "another key", "edited key", "edited"],
)
async def test_what_may_be_the_same_payment_under_another_key_is_put_to_a_person(
    paid, rules, again, edit
):
    clerk = actor([payer(paid, **rules), reader([])], call("pay", to="ada"))
    async with open_runtime() as runtime:
        for request in (await runtime.run(clerk, "Go.", run_id="r")).pending:
            await runtime.approve("r", request.id, args=edit)
        fork = await runtime.fork("r", "clerk/1", model=by_turn(*again, "Done."))
    assert "in run r." in fork.pending[0].note and len(paid) == 1


async def test_a_new_payment_is_made_and_one_in_doubt_is_not(paid):
    async def lost():
        raise ConnectionError

    async with open_runtime() as runtime:
        await runtime.run(actor([payer(paid, lost)], call("pay", to="ada")), "Go.", run_id="r")
        mended = actor([payer(paid)], call("pay", to="ada"), call("pay", to="bo"))
        fork = await runtime.fork("r", "clerk/1", agent=mended)
    assert [effect.status for effect in fork.effects] == ["in_doubt", "done"]
    assert paid == [("ada", 1), ("bo", 1)]


async def test_a_subagent_that_ran_beside_the_call_is_kept_whole_with_its_own_model(address):
    looks = []
    slow = actor([reader(looks)], *(call("look", what=str(n)) for n in range(5)), name="slow")
    quick = planner([reader(looks)], [step("E1", "look", {"what": "q"})], name="quick")
    top, other = boss(quick, slow), Recording(lambda r: "Other." if r.turn else {"steps": []})
    async with open_runtime(store=address) as runtime:
        await runtime.run(top, "Go.", run_id="r")
        del looks[:], top.model.requests[:], slow.model.requests[:]
        fork = await runtime.fork("r", "boss/1/quick/plan1", model=other)
    assert (fork.status, looks, slow.model.requests) == ("done", [], [])
    assert {request.agent for request in other.requests} == {"quick"}
    assert top.model.requests[0].messages[-2]["content"] == "Other."


async def test_another_model_replaces_one_that_is_inherited():
    team = Supervisor(
        "top", subagents=[ReAct("a")], model=ScriptedModel([call("a", task="Go."), "One.", "Two."])
    )
    async with open_runtime() as runtime:
        await runtime.run(team, "Go.", run_id="r")
        fork = await runtime.fork("r", "top/1/a/1", model=ScriptedModel(["Three.", "Four."]))
    assert fork.output == "Four."


async def test_a_run_that_is_still_going_sees_what_its_fork_has_paid(paid):
    reached, gate = trio.Event(), trio.Event()

    async def wait() -> None:
        reached.set()
        await gate.wait()

    async with open_runtime() as runtime:
        clerk = actor([wait, payer(paid)], call("wait"), call("pay", to="ADA"))
        await runtime.start(clerk, "Go.", run_id="r")
        await reached.wait()
        await runtime.fork("r", "clerk/1", model=by_turn(call("pay", to="ada"), "Done."))
        gate.set()
        assert "in run r-fork1" in (await runtime.wait("r")).pending[0].note


def trip(held, sold_out, is_undo_lost=False):
    def release(args, result, context):
        held.remove(args["code"])
        if is_undo_lost:
            raise ConnectionError

    @tool(effect=True, undo=release)
    async def hold(code: str) -> str:
        if code in sold_out:
            raise ToolError("Sold out.")
        held.append(code)
        return code

    @workflow(tools=[hold])
    async def book(context, task) -> list:
        return [await context.call(hold, code=code) for code in ("room", "seat")]

    return book


async def test_an_effect_that_was_undone_is_made_again(address):
    held, sold_out = [], {"seat"}
    async with open_runtime(store=address) as runtime:
        assert (await runtime.run(trip(held, sold_out), "Go.", run_id="r")).status == "failed"
        assert ((await runtime.fork("r", "book/2")).status, held) == ("failed", [])
        sold_out.clear()
        fork = await runtime.fork("r", "book/2")
    assert (fork.output, held) == (["room", "seat"], ["room", "seat"])


async def test_what_a_cancellation_undid_beside_the_call_is_made_again():
    held, has_booked = [], trio.Event()
    book = trip(held, ())

    async def let_it_book() -> None:
        await has_booked.wait()

    @workflow
    async def part(context, task) -> str:
        if task == "book":
            await context.call(*book.tools, code="car")
            has_booked.set()
        else:
            await context.call(let_it_book)
        return await context.receive(task)

    @workflow(subagents=[part])
    async def top(context, task) -> list:
        return await context.map(lambda own, name: own.run(part, name), ["wait", "book"])

    async with open_runtime() as runtime:
        await runtime.run(top, "Go.", run_id="r")
        await runtime.cancel("r")
        assert held == []
        assert (await runtime.fork("r", "top/1/1/1/2")).status == "waiting"
    assert held == ["car"]


async def test_an_effect_whose_undo_is_in_doubt_is_not_relied_on():
    held, sold_out = [], {"seat"}
    async with open_runtime() as runtime:
        await runtime.run(trip(held, sold_out, is_undo_lost=True), "Go.", run_id="r")
        sold_out.clear()
        fork = await runtime.fork("r", "book/2")
    assert "began to undo the same effect" in fork.error.message and held == []


def paid_trip(held):
    book = trip(held, ())

    @workflow(subagents=[book])
    async def top(context, task) -> str:
        await context.run(book, task)
        if await context.receive("go") != "yes":
            raise StepFailed("No.")
        return "Booked."

    return top


@pytest.mark.parametrize("at", ["top/2", "top/1/1"], ids=["kept", "repeated"])
async def test_an_effect_is_undone_only_if_no_relative_relies_on_it(at):
    held = []
    async with open_runtime() as runtime:
        for run_id in "rs":
            await runtime.run(paid_trip(held), "Go.", run_id=run_id)
            await runtime.fork(run_id, at)
        assert "Run r-fork1 relies on it" in (await runtime.cancel("r")).conflicts[0]
        await runtime.cancel("s-fork1")
        await runtime.cancel("s")
        assert held == ["room", "seat"]
        await runtime.fork("s-fork1", "top/2")
        assert held == ["room", "seat"] * 2


async def test_a_fork_that_fails_undoes_nothing_of_the_first_run():
    held = []
    async with open_runtime() as runtime:
        await runtime.run(paid_trip(held), "Go.", run_id="r")
        await runtime.send("r", "go", "yes")
        for at in ("top/2", "top/1/1"):
            fork = await runtime.fork("r", at)
            assert fork.status == "waiting"
            assert (await runtime.send(fork.run_id, "go", "no")).status == "failed"
    assert held == ["room", "seat"]


async def test_a_fork_of_a_turn_remembers_the_earlier_ones_and_is_no_turn_itself(address):
    def look(context: ToolContext) -> str:
        return context.conversation

    def script(request):
        said = [m["content"] for m in request.messages if m["role"] in ("user", "tool")]
        return " ".join(said) if request.turn else call("look")

    agent = ReAct("a", tools=[look], model=ScriptedModel(script))
    async with open_runtime(store=address) as runtime:
        for task in ("One", "Two", "Three"):
            await runtime.run(agent, task, run_id=task, conversation="c")
        assert (await runtime.fork("Two", "a/1")).output == "One Two c"
        assert len(await runtime.runs(conversation="c")) == 3


async def test_a_run_and_its_forks_are_pruned_together(address, paid):
    clerk = actor([payer(paid, approval=lambda args, _: args["to"] == "bo")], call("pay", to="ada"))
    async with open_runtime(store=address) as runtime:
        await runtime.run(clerk, "Go.", run_id="r")
        await runtime.run(clerk, "Go.", run_id="r-fork1")
        fork = await runtime.fork("r", "clerk/1", model=by_turn(call("pay", to="bo"), "Done."))
        assert (fork.run_id, await runtime.prune()) == ("r-fork2", ["r-fork1"])
        await runtime.cancel(fork.run_id)
        assert sorted(await runtime.prune()) == ["r", "r-fork2"]


async def test_a_fork_that_cannot_be_made_says_why_and_stores_nothing(store):
    async with open_runtime(store=store) as runtime:
        await runtime.run(actor([]), "Go.", run_id="r", deps=object())
    async with open_runtime(store=store) as runtime:
        with pytest.raises(
            NotFound, match=r"no call at 'clerk/7'\. Its calls include: clerk, clerk/1"
        ):
            await runtime.fork("r", "clerk/7")
        for agent, words in (
            (None, "needs its agent"),
            (actor([]), r"fork\(deps"),
            (ReAct("b"), "is of"),
        ):
            with pytest.raises(SupervisorError, match=words):
                await runtime.fork("r", "clerk/1", agent=agent)
        with pytest.raises(ValueError, match="is not a model"):
            await runtime.fork("r", "clerk/1", agent=actor([]), model="nope")
        assert len(await runtime.runs()) == 1


@pytest.mark.parametrize("writes", range(7))
def test_a_fork_that_is_killed_while_it_copies_is_resumed(paid, writes):
    class Dying(MemoryJournal):
        left = -1

        async def append(self, *args):
            self.left -= 1
            if self.left == -1:
                raise Crash
            return await super().append(*args)

    journal, clerk = Dying(), actor([payer(paid)], call("pay", to="ada"))

    async def main(act):
        async with open_runtime([clerk], journal) as runtime:
            return await act(runtime)

    play(main, lambda runtime: runtime.run(clerk, "Go.", run_id="r"))
    journal.left = writes
    with pytest.raises(Crash):
        play(main, lambda runtime: runtime.fork("r", "clerk/2"))
    fork = play(main, lambda runtime: runtime.resume("r-fork1"))
    assert (fork.status, fork.usage.tool_calls, len(paid)) == ("done", 0, 1)


def drawn_tree(rng):
    names = ["read", "slow", "broken", "pay", "gated", "keyed", "safe", "again", "ask_user"]

    def some(draw):
        return [[draw() for _ in range(rng.randint(1, 3))] for _ in range(rng.randint(1, 2))]

    def leaf():
        if rng.random() < 0.5:
            return "react", some(lambda: (rng.choice(names), rng.randrange(3)))
        guards, sources = [None, "expect", "when"], [None, 0, 1]
        steps = some(
            lambda: (rng.choice(names), rng.randrange(3), *map(rng.choice, (sources, guards)))
        )
        return "rewoo", steps, rng.choice(["replan", "react", "continue", "approve", "checks"])

    return "supervisor", some(lambda: rng.randrange(2)), [leaf(), leaf()], rng.randint(1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_a_fork_at_any_call_ends_as_its_origin_did_and_pays_nothing(seed):
    bank = Bank()
    agent, _ = bank.build(drawn_tree(random.Random(seed)))

    async def settled(runtime, result):
        while result.pending:
            request = result.pending[0]
            if request.kind == "question":
                result = await runtime.answer(result.run_id, request.id, "Yes.")
            else:
                result = await runtime.approve(result.run_id, request.id)
        return result

    async def main():
        async with open_runtime() as runtime:
            first = await settled(runtime, await runtime.run(agent, "Go.", run_id="r"))
            ledger = list(bank.ledger)
            for at in fork_points(RunState(await events_of(runtime, "r"))):
                fork = await settled(runtime, await runtime.fork("r", at))
                await events_of(runtime, fork.run_id)
                assert (at, fork.status, fork.output, bank.ledger) == (
                    at,
                    "done",
                    first.output,
                    ledger,
                )

    play(main)
