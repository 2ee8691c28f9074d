import datetime
import gc
import weakref

import pytest
import trio

from subagents import ReWOO, tool
from subagents.tools import ask_user
from supervisor import AlreadyDecided, NotFound, SupervisorError, open_runtime, run
from supervisor._engine.run import Run
from tests.supervisor.world import WAITING_FOR_HUMAN, actor, boss, events_of, payer, planner, until
from tests.support import Recording, call, plan, step

ADA = call("pay", to="ada", amount=89)


async def total(number: str) -> float:
    return 89


async def test_a_request_deep_down_shows_what_why_and_the_evidence(paid, store):
    steps = [
        step("E1", "total", {"number": "17"}),
        step("E2", "pay", {"to": "ada", "amount": "#E1"}, why="It is owed."),
    ]

    def team():
        return boss(boss(planner([total, payer(paid, approval=True)], steps), name="middle"))

    waiting = await run(team(), "Go.", store=store, run_id="r")
    [request] = waiting.pending
    assert (waiting.status, paid) == (WAITING_FOR_HUMAN, [])
    assert (request.kind, request.agent, request.why) == ("approval", "clerk", "It is owed.")
    assert (request.tool, request.args) == ("pay", {"to": "ada", "amount": 89})
    assert [(item["tool"], item["result"]) for item in request.evidence] == [("total", 89)]
    async with open_runtime([team()], store) as runtime:
        result = await runtime.approve("r", request.id, by="grace")
        [decision] = await events_of(runtime, "r", "decision")
    assert (result.status, result.pending, paid) == ("done", [], [("ada", 89)])
    assert decision.data["by"] == "grace" and decision.data["at"] > 0


async def test_approve_one_reject_one_and_leave_one(paid):
    clerk = actor([payer(paid, approval=True)], [call("pay", to=name) for name in "abc"])
    async with open_runtime() as runtime:
        a, b, c = (await runtime.run(clerk, "Go.", run_id="r")).pending
        await runtime.approve("r", a.id)
        result = await runtime.reject("r", b.id)
        await events_of(runtime, "r")
    assert (result.status, result.pending, paid) == (WAITING_FOR_HUMAN, [c], [("a", 1)])


async def test_an_approval_is_not_reused_for_the_next_call(paid):
    async with open_runtime() as runtime:
        clerk = actor([payer(paid, approval=True, repeatable=True)], ADA, ADA)
        [first] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        [second] = (await runtime.approve("r", first.id)).pending
    assert first.id != second.id and len(paid) == 1


async def test_nobody_is_asked_about_an_effect_that_is_done(paid):
    async with open_runtime() as runtime:
        waiting = await runtime.run(actor([payer(paid, approval=True)], ADA, ADA), "Go.")
        result = await runtime.approve(waiting.run_id, waiting.pending[0].id)
    assert (result.status, len(paid)) == ("done", 1)


async def test_work_that_does_not_depend_on_a_request_goes_on(paid, autojump_clock):
    pay = payer(paid, lambda: trio.sleep(9), approval=lambda args, context: args["amount"] > 50)
    steps = [
        step("E1", "pay", {"to": "ada", "amount": 89}),
        step("E2", "pay", {"to": "bo"}),
        step("E3", "pay", {"to": "cy"}, after=["E2"]),
        step("E4", "pay", {"to": "di"}, after=["E1"]),
    ]
    result = await run(planner([pay], steps), "Go.")
    assert (result.status, paid) == (WAITING_FOR_HUMAN, [("bo", 1), ("cy", 1)])


async def test_a_rule_that_raises_asks_a_person(paid):
    result = await run(actor([payer(paid, approval=lambda args, context: 1 / 0)], ADA), "Go.")
    assert paid == [] and "ZeroDivisionError" in result.pending[0].note


async def test_a_read_only_tool_can_be_gated():
    result = await run(actor([tool(total, approval=True)], call("total", number="17")), "Go.")
    assert (result.status, result.usage.tool_calls) == (WAITING_FOR_HUMAN, 0)


async def test_a_request_stands_though_the_code_no_longer_asks(paid, store):
    await run(actor([payer(paid, approval=True)], ADA), "Go.", store=store, run_id="r")
    async with open_runtime([actor([payer(paid)], ADA)], store) as runtime:
        result = await runtime.resume("r", budget={"tool_calls": 5})
    assert (result.status, paid) == (WAITING_FOR_HUMAN, [])


async def test_a_rejected_call_never_runs_and_is_not_asked_about_again(paid):
    clerk = actor([payer(paid, approval=True)], ADA, ADA)
    async with open_runtime() as runtime:
        [request] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        result = await runtime.reject("r", request.id, reason="It is a fraud.")
    assert (result.status, paid) == ("done", [])
    assert all("It is a fraud." in clerk.model.told(turn) for turn in (1, 2))


async def test_an_edit_is_what_runs_what_is_keyed_and_what_the_model_is_told(paid):
    clerk = actor([payer(paid, approval=True)], ADA, call("pay", to="ada", amount=50))
    async with open_runtime() as runtime:
        [request] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        result = await runtime.approve("r", request.id, args={"amount": 50})
    assert (result.status, paid) == ("done", [("ada", 50)])
    assert "A person changed the arguments" in clerk.model.told(1)


async def test_a_mistaken_decision_leaves_the_request_open(paid):
    async with open_runtime() as runtime:
        clerk = actor([payer(paid, approval=True)], ADA)
        [request] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        for edit in ({"amount": "lots"}, {"amuont": 5}):
            with pytest.raises(SupervisorError, match="still waits"):
                await runtime.approve("r", request.id, args=edit)
        with pytest.raises(SupervisorError, match="use approve or reject"):
            await runtime.resolve("r", request.id, done=True)
        with pytest.raises(NotFound, match=request.id):
            await runtime.approve("r", "other")
        assert ((await runtime.get("r")).pending, paid) == ([request], [])


async def test_of_two_decisions_at_once_the_first_stands(paid, store):
    clerk, lost = actor([payer(paid, approval=True)], ADA), []
    [request] = (await run(clerk, "Go.", store=store, run_id="r")).pending

    async def decide(verb):
        async with open_runtime([clerk], store) as runtime:
            try:
                await getattr(runtime, verb)("r", request.id, by=verb)
            except AlreadyDecided:
                lost.append(verb)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(decide, "approve")
        nursery.start_soon(decide, "reject")
    assert (lost, len(paid)) in ((["reject"], 1), (["approve"], 0))


async def test_a_decision_on_a_live_run_is_read_before_it_parks(paid, store):
    release, began = trio.Event(), []

    async def slow() -> None:
        began.append(True)
        await release.wait()

    clerk = actor([slow, payer(paid, approval=True)], [ADA, call("slow")])
    async with open_runtime(store=store) as driver, open_runtime([clerk], store) as other:
        await driver.start(clerk, "Go.", run_id="r")
        await until(lambda: began)
        [request] = (await other.get("r")).pending
        assert (await other.approve("r", request.id)).status == "running"
        release.set()
        assert (await driver.wait("r")).status == "done"
    assert (len(paid), len(began)) == (1, 1)


async def test_a_cancelled_run_cannot_be_approved(paid):
    async with open_runtime() as runtime:
        waiting = await runtime.run(actor([payer(paid, approval=True)], ADA), "Go.", run_id="r")
        assert (await runtime.cancel("r")).pending == []
        with pytest.raises(SupervisorError, match="no longer waits"):
            await runtime.approve("r", waiting.pending[0].id)
    assert paid == []


async def test_a_waiting_run_holds_no_task_and_no_memory(paid, store, monkeypatch):
    runs, init = weakref.WeakSet(), Run.__init__
    monkeypatch.setattr(Run, "__init__", lambda self, *args: runs.add(self) or init(self, *args))
    team = boss(actor([payer(paid, approval=True)], ADA))
    async with open_runtime(store=store) as runtime:
        for _ in range(5):
            assert (
                await runtime.wait(await runtime.start(team, "Go."))
            ).status == WAITING_FOR_HUMAN
        await until(lambda: not runtime._engine.services.nursery.child_tasks)
        gc.collect()
        engine = runtime._engine
        assert (len(runs), engine.agents.kept, engine.services.readers) == (0, {}, {})
        assert not engine.journal.notifier.has_listeners


STEPS = [step("E1", "total", {"number": "17"}), step("E2", "pay", {"to": "ada", "amount": "#E1"})]


async def test_a_plan_is_shown_whole_before_any_step_runs(paid):
    async with open_runtime() as runtime:
        waiting = await runtime.run(planner([total, payer(paid)], STEPS, approve_plan=True), "Go.")
        [request] = waiting.pending
        assert (request.kind, request.args, waiting.usage.tool_calls) == (
            "plan",
            {"steps": STEPS},
            0,
        )
        assert (await runtime.approve(waiting.run_id, request.id)).status == "done"
    assert paid == [("ada", 89)]


async def test_an_edited_plan_is_validated_and_then_run(paid):
    async with open_runtime() as runtime:
        clerk = planner([total, payer(paid)], STEPS, approve_plan=True)
        [request] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        with pytest.raises(SupervisorError, match="E1"):
            await runtime.approve("r", request.id, args={"steps": STEPS[1:]})
        await runtime.approve("r", request.id, args={"steps": [step("E1", "pay", {"to": "bo"})]})
        await events_of(runtime, "r")
    assert paid == [("bo", 1)]


async def test_a_rejected_plan_is_replaced_and_the_next_is_shown_too(paid):
    model = Recording([plan(*STEPS), plan(STEPS[0])])
    clerk = ReWOO("clerk", tools=[total, payer(paid)], model=model, approve_plan=True)
    async with open_runtime() as runtime:
        [first] = (await runtime.run(clerk, "Go.", run_id="r")).pending
        [second] = (await runtime.reject("r", first.id, reason="Only look.")).pending
        await events_of(runtime, "r")
    assert (second.args, paid) == ({"steps": STEPS[:1]}, []) and "Only look." in model.told(1)


async def test_a_question_waits_for_its_answer(paid, store):
    steps = [step("E1", "ask_user", {"question": "Whom?"}), step("E2", "pay", {"to": "#E1"})]
    team = boss(planner([ask_user, payer(paid, approval=True)], steps))
    [question] = (await run(team, "Go.", store=store, run_id="r")).pending
    assert (question.kind, question.args) == ("question", {"question": "Whom?"})
    async with open_runtime([team], store) as runtime:
        [request] = (await runtime.answer("r", question.id, "ada")).pending
        assert [(item["tool"], item["result"]) for item in request.evidence] == [
            ("ask_user", "ada")
        ]
        assert (await runtime.approve("r", request.id)).status == "done"
        await events_of(runtime, "r")
    assert paid == [("ada", 1)]


@pytest.mark.parametrize(
    "edit",
    [
        {"step": STEPS},
        {"steps": [step("E1", "pya", {"to": "bo"})]},
        {"steps": [step("E1", "pay", {"to": "bo", "amount": "lots"})]},
        {"steps": [step("E1", "pay", {"to": "#E7"})]},
    ],
)
async def test_a_mistyped_plan_is_refused_even_where_the_agent_is_not_at_hand(paid, store, edit):
    clerk = planner([total, payer(paid)], STEPS, approve_plan=True)
    [request] = (await run(clerk, "Go.", store=store, run_id="r")).pending
    async with open_runtime(store=store) as runtime:
        with pytest.raises(SupervisorError, match="still waits"):
            await runtime.approve("r", request.id, args=edit)
        assert (await runtime.get("r")).pending == [request]


@pytest.mark.parametrize("is_plan", [True, False])
async def test_an_edit_that_only_the_tool_can_fault_is_asked_about_again(store, is_plan):
    async def book(day: datetime.date) -> str:
        return "booked"

    steps = [step("E1", "book", {"day": "2027-01-31"})]
    clerk = planner([tool(book, approval=not is_plan)], steps, approve_plan=is_plan)
    edit = {"day": "2027-02-31"}
    [first] = (await run(clerk, "Go.", store=store, run_id="r")).pending
    async with open_runtime(store=store) as runtime:
        args = {"steps": [step("E1", "book", edit)]} if is_plan else edit
        await runtime.approve("r", first.id, args=args)
    async with open_runtime([clerk], store) as runtime:
        [second] = (await runtime.resume("r")).pending
        assert second.args == first.args and "invalid" in second.note
        assert (await runtime.approve("r", second.id)).evidence[0]["result"] == "booked"
        await events_of(runtime, "r")


@pytest.mark.parametrize("change", ["default", "optional", "required"])
async def test_an_approval_covers_only_the_parameters_that_were_shown(paid, store, change):
    async def default(to: str, amount: float = 5000) -> None:
        paid.append((to, amount))

    async def optional(to: str, amount: float = 1, currency: str = "JPY") -> None: ...
    async def required(to: str, currency: str, amount: float = 1) -> None: ...

    changed = tool(locals()[change], name="pay", effect=True)
    ask = call("pay", to="ada")
    waiting = await run(actor([payer(paid, approval=True)], ask), "Go.", store=store, run_id="r")
    assert waiting.pending[0].args == {"to": "ada", "amount": 1}
    async with open_runtime([actor([changed], ask)], store) as runtime:
        result = await runtime.approve("r", waiting.pending[0].id)
    wanted = {"default": "done", "optional": WAITING_FOR_HUMAN, "required": "journal_mismatch"}
    assert (result.error.kind if result.error else result.status) == wanted[change]
    assert paid == [("ada", 1)] * (change == "default")
