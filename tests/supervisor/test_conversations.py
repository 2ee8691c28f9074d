"""What an agent sees of earlier turns."""

import itertools
import json

import pytest
import trio

from subagents import Denied, ReAct, ReWOO, tool
from subagents.models import ModelError
from subagents.tools import llm
from supervisor import Supervisor, open_runtime, run
from supervisor.testing import ScriptedModel
from tests.supervisor.world import actor, crash, payer, run_to_crash
from tests.support import Recording, call

PAY = call("pay", to="ann")


def listener(**options):
    return ReAct(
        "clerk", model=Recording(lambda _: "Noted.", **options.pop("model", {})), **options
    )


def said(agent, index=-1):
    """The messages of a request after the system prompt, as text."""
    return [message["content"] for message in agent.model.requests[index].messages[1:]]


class Shop:
    def __init__(self):
        self.looked, self.refunded = [], []

        async def order(number: int) -> dict:
            self.looked.append(number)
            return {"number": number, "total": 40 + number}

        @tool(effect=True)
        async def refund(number: int, amount: int) -> str:
            self.refunded.append((number, amount))
            return "Refunded."

        self.order, self.refund = tool(order), refund

    def planner(self, name="clerk", **options):
        """Its task is its plan."""

        def script(request):
            task = request.messages[-1]["content"].partition("\n\n(")[0]
            code = task if request.turn == 0 else "pass"
            return f"```python\n{code}\n```" if request.purpose == "plan" else "Done."

        options = {"tools": [self.order, self.refund], "memory": "full", **options}
        return ReWOO(name, model=Recording(script), **options)


def router(*subagents):
    """Its task is a subagent's name, a colon, and that one's task."""

    def script(request):
        name, _, task = request.messages[-1]["content"].partition(":")
        return "Done." if request.turn else call(name, task=task)

    return Supervisor("desk", subagents=subagents, model=Recording(script))


async def test_a_turn_sees_tasks_answers_and_effects_but_no_results(address, paid):
    shop, agent = Shop(), listener()
    async with open_runtime(store=address) as runtime:
        await runtime.run(actor([shop.order], call("order", number=1)), "Look.", conversation="c")
        await runtime.run(actor([payer(paid)], PAY), "Pay.", conversation="c")
        await runtime.run(actor([]), "Elsewhere.", conversation="d")
        await runtime.run(agent, "Thanks.", conversation="c")
    changes = 'Pay.\n\n(Changes for this: pay(to="ann").)'
    assert said(agent) == ["Look.", "Done.", changes, "Done.", "Thanks."]


@pytest.mark.parametrize(
    ("fate", "words"),
    [
        ("waits", 'waits for a person to approve give(to="bob"), which has not run'),
        ("cancelled", "It was cancelled."),
        ("failed", "It failed: Down."),
        ("killed", 'give(to="bob") may or may not have run'),
        ("runs", "still being worked on"),
    ],
)
async def test_a_turn_that_is_not_done_is_shown_with_its_effects(store, paid, fate, words):
    began, agent = trio.Event(), listener()

    async def hang():
        began.set()
        await trio.sleep(0.2)

    then = {"killed": crash, "runs": hang}.get(fate)
    give = payer(paid, then, name="give", approval=fate in ("waits", "cancelled"))
    last = ModelError("Down.") if fate == "failed" else call("give", to="bob")
    first = actor([payer(paid), give], PAY, last)
    if fate == "killed":
        await run_to_crash(first, store, conversation="c")
    async with open_runtime(store=store) as runtime:
        if fate != "killed":
            await runtime.start(first, "Go.", conversation="c", run_id="r")
            await (began.wait() if fate == "runs" else runtime.wait("r"))
        if fate == "cancelled":
            await runtime.cancel("r")
        await runtime.run(agent, "Well?", conversation="c")
    task, answer, _ = said(agent)
    assert task.startswith('Go.\n\n(Changes for this: pay(to="ann")')
    assert answer.startswith("(No answer.") and words in task + answer


async def test_a_message_that_was_denied_or_changed_reaches_no_later_model():
    async def vet(call, proceed):
        if "poison" in call.task:
            raise Denied("Not allowed.")
        return await proceed(
            call.replace(task=call.task.replace("4111", "…")) if call.task else call
        )

    agent = listener(middleware=[vet])
    async with open_runtime() as runtime:
        for task in "Take poison.", "Card 4111.", "Hello.":
            await runtime.run(agent, task, conversation="c")
    assert said(agent)[::2] == ["(This message is not shown.)", "Card ….", "Hello."]


async def test_history_from_elsewhere_comes_first_and_stays_for_later_turns(store):
    agent, history = listener(), [("Hi.", "Hello."), ["Total?", {"total": 4}]]
    await run(agent, "Alone.", history=history)
    assert said(agent) == ["Hi.", "Hello.", "Total?", '{"total": 4}', "Alone."]
    await run(agent, "One.", history=iter(history[:1]), conversation="c", store=store)
    await run(agent, "Two.", conversation="c", store=store)
    assert said(agent) == ["Hi.", "Hello.", "One.", "Noted.", "Two."]


@pytest.mark.parametrize("history", ["Hi", 3, [("Hi.",)], [{"role": "user"}], [("Hi.", object())]])
async def test_history_of_another_form_is_refused(history):
    with pytest.raises(TypeError, match="history"):
        await run(listener(), "Go.", history=history)


async def test_a_subagent_and_the_llm_tool_see_none_unless_asked():
    model = Recording(
        lambda r: call("llm", prompt="Say.") if r.purpose == "act" and not r.turn else "Ok."
    )
    plain, mindful = listener(), ReAct("mindful", tools=[llm], model=model, memory="answers")
    async with open_runtime(store=None) as runtime:
        for task in "clerk:One.", "clerk:Two.", "mindful:Three.":
            await runtime.run(router(plain, mindful), task, conversation="c")
    assert (said(plain), said(mindful, 1)) == (["Two."], ["Say."])
    assert said(mindful, 0) == ["clerk:One.", "Done.", "clerk:Two.", "Done.", "Three."]


@pytest.mark.parametrize("protocol", ["native", "json", "text"])
async def test_full_memory_shows_calls_and_results_in_the_agents_protocol(protocol):
    shop = Shop()
    agent = listener(tools=[shop.order], memory="full", protocol=protocol)
    first = actor([shop.order], [call("order", number=1), call("order", number=2)])
    async with open_runtime() as runtime:
        await runtime.run(first, "Look.", conversation="c")
        await runtime.run(agent, "And?", conversation="c")
    messages = agent.model.requests[0].messages[1:]
    results = ["tool", "tool"] if protocol == "native" else ["user"]
    assert [m["role"] for m in messages] == ["user", "assistant", *results, "assistant", "user"]
    assert all(f'total\\": {total}' in json.dumps(messages) for total in (41, 42))


async def test_a_plan_uses_an_earlier_result_by_name_until_an_effect_may_have_changed_it(address):
    shop = Shop()
    agent = shop.planner()
    async with open_runtime(store=address) as runtime:
        for task in "order(1)", "refund(r1_1.number, r1_1.total)", "refund(2, r1_1.total)":
            await runtime.run(agent, task, conversation="c")
    assert (shop.looked, shop.refunded) == ([1], [(1, 41)])
    assert 'r1_1 = order(number=1) gave: {"number": 1, "total": 41}' in said(agent, 2)[0]
    assert "The results from r1_1 on are current" in said(agent, 2)[-1]
    assert "The results from r2_1 on are current" in said(agent, 4)[-1]
    assert "r1_1" in said(agent, 5)[-1], "the stale name is refused"


async def test_a_resumed_plan_keeps_the_values_that_it_took_from_memory(store):
    shop = Shop()
    agent = shop.planner(tools=[shop.order, tool(shop.refund, approval=True)])
    async with open_runtime(store=store) as runtime:
        await runtime.run(agent, "order(1)", conversation="c")
        task = "refund(1, r1_1.total)\nrefund(2, r1_1.total)"
        result = await runtime.run(agent, task, conversation="c", run_id="r")
        assert result.pending[0].sources["amount"] == "the conversation"
        while result.pending:
            result = await runtime.approve("r", result.pending[0].id)
    assert (result.status, shop.refunded) == ("done", [(1, 41), (2, 41)])


@pytest.mark.parametrize("reader", ["same", "another function", "guarded", "without the tool"])
async def test_a_subagent_sees_anothers_result_only_if_it_could_have_got_it_itself(reader):
    shop = Shop()
    options = {
        "another function": {"tools": [Shop().order]},
        "guarded": {"middleware": [lambda call, proceed: proceed(call)]},
        "without the tool": {"tools": [shop.refund]},
    }
    second = shop.planner("second", **options.get(reader, {}))
    desk = router(shop.planner("first"), second)
    async with open_runtime() as runtime:
        for task in "first:order(1)", "second:pass":
            await runtime.run(desk, task, conversation="c")
    assert ("41" in str(said(second, 0))) == (reader == "same")


async def test_an_answer_may_report_an_effect_of_a_turn_that_failed():
    shop, model = Shop(), ScriptedModel(["It was refunded."])
    first = actor([shop.refund], call("refund", number=1, amount=5), ModelError("Down."))
    async with open_runtime() as runtime:
        await runtime.run(first, "Go.", conversation="c")
        second = ReAct("clerk", tools=[shop.refund], model=model)
        assert (await runtime.run(second, "Well?", conversation="c")).output == "It was refunded."


@pytest.mark.parametrize(
    ("memory", "window"), [("answers", 4000), ("full", 4000), ("answers", 10**6)]
)
async def test_a_long_conversation_fits_keeps_its_prefix_and_forgets_no_effect(
    paid, memory, window
):
    def script(request):
        number = int(request.messages[-1]["content"].split()[-1]) if request.turn == 0 else 1
        return call("pay", to=f"p{number}x") if number % 4 == 0 else "All right. " * 10

    model = Recording(script, window=window)
    agent = ReAct("clerk", tools=[payer(paid)], model=model, memory=memory)
    async with open_runtime() as runtime:
        for number in range(160):
            await runtime.run(agent, f"This is message {number}", conversation="c")
    firsts = [json.dumps(request.messages) for request in model.requests if request.turn == 0]
    assert max(map(len, firsts)) < window * 3
    assert all(to in firsts[-1] for to, _ in paid) and "message 0" not in firsts[-1]
    kept = [after.startswith(before[:-60]) for before, after in itertools.pairwise(firsts)]
    assert sum(kept) > 0.75 * len(kept)


async def test_effects_that_cannot_all_be_listed_are_counted(paid):
    many = [[call("pay", to=f"person{turn}-{n}") for n in range(30)] for turn in range(10)]
    agent = listener(model={"window": 2000})
    async with open_runtime() as runtime:
        await runtime.run(actor([payer(paid)], *many), "Pay all. " * 500, conversation="c")
        await runtime.run(agent, "Well?", conversation="c")
    text = " ".join(said(agent))
    counted = int(text.partition(" earlier calls of pay")[0].split()[-1])
    assert counted + text.count("person") == 300 and len(text) < 3000


@pytest.mark.parametrize(
    ("code", "shown"), [("pass", ["41", "42"]), ("refund(9, r1_2.number)", ["42"])]
)
async def test_a_solver_is_not_shown_results_that_an_effect_may_have_changed(code, shown):
    agent = Shop().planner()
    async with open_runtime() as runtime:
        for task in "order(1)\norder(2)", code:
            await runtime.run(agent, task, conversation="c")
    assert [total for total in ("41", "42") if total in said(agent)[0]] == shown


async def test_nothing_is_current_while_an_effect_is_in_doubt(store):
    shop = Shop()
    await run_to_crash(actor([payer([], crash)], PAY), store, conversation="c")
    agent = shop.planner()
    for task in "order(1)", "pass":
        await run(agent, task, conversation="c", store=store)
    assert "Earlier results may have changed" in said(agent, 2)[-1]


async def test_a_keyed_effect_is_neither_approved_again_nor_left_in_doubt_by_an_overlap(paid):
    began, agent = trio.Event(), listener()

    async def hang():
        began.set()
        await trio.sleep(0.1)

    def clerk(**rules):
        return actor([payer(paid, hang, key=lambda args, _: args["to"], **rules)], PAY)

    async with open_runtime() as runtime:
        first = await runtime.start(clerk(), "One.", conversation="c")
        await began.wait()
        await runtime.run(clerk(), "Two.", conversation="c")
        await runtime.wait(first)
        again = await runtime.run(clerk(approval=True), "Three.", conversation="c")
        await runtime.run(agent, "Well?", conversation="c")
    assert (again.status, again.effects[0].status, len(paid)) == ("done", "repeat", 1)
    assert "may or may not" not in str(said(agent))


async def test_a_turn_that_still_waits_is_shown_after_it_has_been_cut_off(paid):
    agent = listener(model={"window": 2000})
    async with open_runtime() as runtime:
        await runtime.run(actor([payer(paid, approval=True)], PAY), "Go.", conversation="c")
        for _ in range(30):
            await runtime.run(agent, "And so on. " * 10, conversation="c")
    assert "left out for room" in said(agent)[0] and 'approve pay(to="ann")' in said(agent)[0]


async def test_a_message_that_its_guard_has_not_yet_passed_is_not_shown():
    began, may_go = trio.Event(), trio.Event()

    async def vet(call, proceed):
        if call.task == "Poison.":
            began.set()
            await may_go.wait()
        return await proceed(call)

    agent = listener(middleware=[vet])
    async with open_runtime() as runtime:
        await runtime.start(agent, "Poison.", conversation="c")
        await began.wait()
        await runtime.run(agent, "Hello.", conversation="c")
        may_go.set()
    assert said(agent, 0)[0] == "(This message is not shown.)"
