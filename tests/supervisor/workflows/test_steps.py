"""A workflow's calls, subagents and fan-out, and what it is told when it is written wrongly."""

import asyncio
import contextlib
import dataclasses
import datetime
from decimal import Decimal

import attrs
import pytest
import trio

from subagents import Context, ReAct, StepFailed, ToolContext, ToolError, tool, workflow
from subagents.tools import ask_user
from supervisor import Supervisor, aio, open_runtime, run
from supervisor.testing import ScriptedModel
from tests.support import Recording, call, play


@dataclasses.dataclass
class Invoice:
    total: Decimal
    due: datetime.date


@attrs.frozen
class Cents:
    amount: int = attrs.field(converter=lambda dollars: dollars * 100)


INVOICE = Invoice(Decimal("12.50"), datetime.date(2030, 1, 2))


async def double(number: int) -> int:
    return 2 * number


async def refuse(number: int) -> int:
    raise ToolError(f"No {number}.")


@tool(approval=True)
async def gated(number: int = 0) -> int:
    return number


async def test_it_takes_its_name_description_and_output_from_its_function(address):
    def fetch() -> Invoice:
        return INVOICE

    def total_of(invoice: Invoice) -> Decimal:
        return invoice.total

    @workflow
    async def bill(context: Context, task: str) -> Invoice:
        """Bills someone."""
        invoice = await context.call(fetch)
        return Invoice(await context.call(total_of, invoice=invoice) + 1, invoice.due)

    result = await run(bill, "Go.", store=address)
    assert (bill.name, bill.description, result.answered_by) == (
        "bill",
        "Bills someone.",
        "workflow",
    )
    assert result.output == Invoice(Decimal("13.50"), INVOICE.due)
    assert [seen["path"] for seen in result.evidence] == ["bill/1", "bill/2"]


@pytest.mark.parametrize("value", [None, "", "123", [1], {"a": None}, 0])
async def test_without_an_annotation_it_returns_any_data_as_it_is(value):
    @workflow
    async def echo(context, task):
        return value

    result = await run(echo, "Go.")
    assert (result.status, result.output, type(result.output)) == ("done", value, type(value))


async def test_it_needs_no_model(monkeypatch):
    monkeypatch.setenv("SUPERVISOR_MODEL", "nonsense:none")
    inner = workflow(name="inner")(doubles_its_task)

    @workflow(subagents=[inner])
    async def outer(context, task) -> int:
        return await context.run(inner, "4")

    assert (await run(outer, "Go.")).output == 8


async def doubles_its_task(context, task) -> int:
    return await context.call(double, number=int(task))


async def test_a_resume_repeats_no_step_and_sees_the_same_values(address, skip):
    calls, times = [], []

    async def fetch() -> list:
        calls.append(1)
        return [1]

    @workflow
    async def flow(context, task):
        found = await context.call(fetch)
        found.append(2)  # This must not change what a resume is given.
        times.append(await context.now())
        await context.call(gated)
        return found

    async with open_runtime(store=address) as runtime:
        [request] = (await runtime.run(flow, "Go.", run_id="r")).pending
        skip(100)
        assert (await runtime.approve("r", request.id)).output == [1, 2]
    assert (calls, times) == ([1], [times[0]] * 2)


async def test_each_failure_has_a_kind_and_one_that_is_not_caught_is_final():
    stuck = ReAct("stuck", model=ScriptedModel(lambda _: ""))
    kinds = []

    @workflow
    async def flow(context, task):
        kinds.clear()
        for step in (
            lambda: context.call(refuse, number=1),
            lambda: context.call(gated),
            lambda: context.run(stuck, "Say."),
        ):
            try:
                await step()
            except StepFailed as failure:
                kinds.append(failure.kind)
        await context.call(refuse, number=2)

    async with open_runtime() as runtime:
        [request] = (await runtime.run(flow, "Go.", run_id="r")).pending
        result = await runtime.reject("r", request.id)
        assert kinds == ["tool_failed", "rejected", "invalid_output"]
        assert (result.error.kind, result.error.message) == ("step_failed", "refuse failed: No 2.")
        assert await runtime.resume("r") == result


async def test_a_bug_names_its_line_and_the_mended_code_goes_on(address):
    paid, settings = [], {}

    @tool(effect=True, undo=lambda *_: paid.clear())
    async def pay() -> None:
        paid.append(1)

    @workflow
    async def flow(context, task):
        await context.call(pay)
        return settings["answer"]

    async with open_runtime(store=address) as runtime:
        broken = await runtime.run(flow, "Go.", run_id="r")
        line = flow.function.__code__.co_firstlineno + 3
        assert broken.error.kind == "internal_error"
        assert f"KeyError: 'answer' (test_steps.py, line {line})" in broken.error.message
        settings["answer"] = 7
        assert ((await runtime.resume("r")).output, paid) == (7, [1])


async def test_a_wait_passes_through_except_and_no_step_runs_on_its_way_out():
    ran = []

    async def note(what: str) -> None:
        ran.append(what)

    @workflow
    async def flow(context, task):
        try:
            await context.call(gated)
        except Exception:
            await context.call(note, what="except")
        finally:
            await context.call(note, what="finally")

    @workflow
    async def swallows(context, task):
        with contextlib.suppress(BaseException):
            await context.call(gated)
        return "It was approved."

    async with open_runtime() as runtime:
        [request] = (await runtime.run(flow, "Go.", run_id="r")).pending
        assert ran == []
        assert ((await runtime.approve("r", request.id)).status, ran) == ("done", ["finally"])
        assert (await runtime.run(swallows, "Go.")).status == "waiting_for_human"


async def test_a_subagent_gets_added_inputs_and_its_gaps_are_the_workflows():
    seen = []

    async def peek(context: ToolContext) -> str:
        seen.append(dict(context.inputs))
        raise ToolError("Closed.")

    model = Recording([call("peek"), "It is closed."])
    looker = ReAct("looker", tools=[peek])

    @workflow(model=model)
    async def flow(context, task) -> str:
        return await context.run(looker, "Look.", inputs={"b": 2})

    result = await run(flow, "Go.", inputs={"a": 1})
    assert (seen, model.told(0)) == ([{"a": 1, "b": 2}], "Look.\nInputs:\na: 1\nb: 2")
    assert (result.output, result.missing) == ("It is closed.", ["looker: peek failed: Closed."])


async def test_a_supervisor_dispatches_to_it_and_is_told_what_it_changed():
    @tool(effect=True)
    async def pay(amount: int) -> None: ...

    @workflow
    async def payer(context, task) -> int:
        await context.call(pay, amount=int(task))
        return 1

    model = Recording([call("payer", task="5"), "Paid."])
    assert (await run(Supervisor("desk", subagents=[payer], model=model), "Go.")).status == "done"
    assert "Changes made: pay(amount=5)." in model.told(1)


async def test_it_can_ask_a_person_and_its_checks_judge_each_result():
    def is_small(evidence):
        return "Too large." if any(n > 5 for n in evidence.of("double")) else None

    @workflow(checks=is_small)
    async def flow(context, task):
        number = int(await context.call(ask_user, question="Which?"))
        try:
            await context.call(double, number=number)
        except StepFailed as failure:
            return [failure.kind, await context.call(double, number=1)]

    async with open_runtime() as runtime:
        [question] = (await runtime.run(flow, "Go.", run_id="r")).pending
        assert (await runtime.answer("r", question.id, "3")).output == ["contradiction", 2]


async def test_a_grounded_workflow_cannot_return_a_figure_from_nowhere():
    @workflow(grounded=True)
    async def flow(context, task) -> str:
        return f"It is {await context.call(double, number=100) + len(task)}."

    assert (await run(flow, "")).status == "done"
    assert (await run(flow, "Go.")).error.kind == "invalid_output"


def test_map_keeps_order_and_its_limit():
    running, most = set(), []

    async def slow(number: int) -> int:
        running.add(number)
        most.append(len(running))
        await trio.sleep(10 - number)
        running.remove(number)
        return number

    async def one(context, number):
        return await context.call(slow, number=number)

    @workflow
    async def flow(context, task):
        return [
            await context.map(one, range(8), limit=int(task) or None),
            await context.map(one, []),
        ]

    for limit, expected in ("3", 3), ("0", 8):
        most.clear()
        assert (play(run, flow, limit).output, max(most)) == ([list(range(8)), []], expected)


async def test_map_lets_every_item_end_and_then_raises_the_first_failure(address):
    async def one(context, number):
        return await context.call([double, refuse, gated, refuse, double][number], number=number)

    @workflow
    async def flow(context, task):
        try:
            await context.map(one, range(5), limit=1)
        except StepFailed as failure:
            return str(failure)

    async with open_runtime(store=address) as runtime:
        waiting = await runtime.run(flow, "Go.", run_id="r")
        assert [seen["result"] for seen in waiting.evidence] == [0, 8]
        assert (await runtime.approve("r", waiting.pending[0].id)).output == "refuse failed: No 1."


async def test_a_bug_in_one_item_outranks_a_failed_step_in_another():
    async def one(context, number):
        return await context.call(refuse, number=1) if number else 1 / number

    @workflow
    async def flow(context, task):
        await context.map(one, [1, 0])

    assert "ZeroDivisionError" in (await run(flow, "Go.")).error.message


async def test_it_can_run_itself_beyond_its_concurrency_but_not_for_ever():
    @workflow(concurrency=1)
    async def count(context, task) -> int:
        return 0 if task == "0" else 1 + await context.run(count, str(int(task) - 1))

    with trio.fail_after(30):
        assert (await run(count, "4")).output == 4
        assert "nested more than 50 deep" in (await run(count, "-1")).error.message


async def in_a_nursery(context):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(context.sleep, 0.01)
        nursery.start_soon(context.sleep, 0.01)


async def with_asyncio(context):
    await asyncio.gather(context.now(), context.now())


async def never_awaited(context):
    context.call(double, number=1)


async def with_the_outer_context(context):
    await context.map(lambda _, number: context.call(double, number=number), [1, 2])


async def cancelled(context):
    with trio.move_on_after(0.01):
        await context.sleep(30)


async def with_a_namesake(context):
    for account in "ab":

        async def pay(account: str = account) -> None: ...

        await context.call(tool(pay, effect=True))


async def takes_cents(price: Cents) -> int:
    return price.amount


MISTAKES = [
    (in_a_nursery, "use context.map"),
    (with_asyncio, "use context.map"),
    (never_awaited, "Await each step"),
    (with_the_outer_context, "the context that it passes"),
    (cancelled, "Use a tool's timeout="),
    (with_a_namesake, "Two effects are named pay"),
    (lambda c: c.call(double, number=object()), "argument 'number' of double cannot be stored"),
    (lambda c: c.call(double, numbre=1), "call double(number: integer)"),
    (lambda c: c.call(takes_cents, price=Cents(2)), "Pass its fields as a dict"),
    (lambda c: asyncio.sleep(1), "That code runs on trio"),
    (lambda c: c.call(ReAct("a")), "use context.run"),
    (lambda c: c.run(double, "Go."), "For a tool, use call"),
    (lambda c: c.run(ReAct("a"), "Go.", inputs={"a": object()}), "inputs of a cannot be stored"),
    (lambda c: c.map(double, {1, 2}), "sorted(items)"),
    (lambda c: c.map(double, [1], limit=0), "1 or more"),
    (lambda c: c.sleep("3d"), "give seconds or a timedelta"),
    (lambda c: c.sleep(float("nan")), "give seconds or a timedelta"),
    (lambda c: c.receive(""), "is not a name"),
    (lambda c: c.complete("Hello."), "For text, use ask"),
]


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(("mistake", "remedy"), MISTAKES)
async def test_a_mistake_halts_the_run_and_names_the_remedy(mistake, remedy):
    @workflow
    async def flow(context, task):
        await mistake(context)

    error = (await run(flow, "Go.")).error
    assert (error.kind, remedy in error.message) == ("internal_error", True), error.message
    # These two come to light only after the function has returned.
    assert "(test_steps.py, line " in error.message or mistake in (never_awaited, cancelled)


async def test_an_effect_that_it_repeats_in_vain_is_a_conflict():
    @tool(effect=True)
    async def remind(to: str) -> None: ...

    @workflow
    async def chase(context, task):
        for _ in range(3):
            await context.call(tool(remind, repeatable=task == "Again."), to="ann")

    [conflict] = (await run(chase, "Once.")).conflicts
    assert 'remind(to="ann")' in conflict and "repeatable" in conflict
    assert (await run(chase, "Again.")).conflicts == []


async def test_an_approver_is_told_that_its_code_wrote_an_argument():
    @workflow
    async def flow(context, task):
        await context.call(gated, number=77)

    assert (await run(flow, "Go.")).pending[0].sources == {"number": "the code of flow"}


@pytest.mark.parametrize(
    ("value", "cause"), [(object(), "cannot be stored"), ("x", "does not fit")]
)
async def test_an_answer_that_cannot_be_kept_is_a_bug_that_can_be_mended(value, cause):
    values = [3, value]

    @workflow
    async def flow(context, task) -> int:
        return values.pop()

    async with open_runtime() as runtime:
        assert cause in (await runtime.run(flow, "Go.", run_id="r")).error.message
        assert (await runtime.resume("r")).output == 3


async def test_a_record_is_converted_once_on_its_way_to_a_tool_and_back():
    async def price() -> Cents:
        return Cents(3)

    @workflow
    async def flow(context, task) -> list[int]:
        given = await context.call(takes_cents, price={"amount": 2})
        return [given, (await context.call(price)).amount]

    assert (await run(flow, "Go.")).output == [200, 300]


async def test_a_set_is_journaled_in_an_order_that_every_process_agrees_on():
    async def tag(names: set[str]) -> int:
        return len(names)

    names = [f"name {n:02}" for n in range(20)]

    @workflow
    async def flow(context, task):
        await context.call(tag, names=set(names))

    async with open_runtime() as runtime:
        await runtime.run(flow, "Go.", run_id="r")
        stored = [event.data async for event in runtime.events("r") if event.kind == "tool"]
    assert stored[0]["args"] == {"names": names}


CHANGES = {
    "arguments": lambda c: c.call(double, number=2),
    "another sort of step": lambda c: c.now(),
    "a subagent": lambda c: c.run(ReAct("a"), "Go."),
    "a sleep": lambda c: c.sleep(0),
    "no step": None,
}


@pytest.mark.parametrize("change", CHANGES)
async def test_code_that_no_longer_fits_halts_the_run_and_the_old_code_finishes_it(store, change):
    async def old(context, task):
        await context.call(double, number=1)
        return await context.receive("go")

    async def new(context, task):
        if CHANGES[change]:
            with contextlib.suppress(Exception):
                await CHANGES[change](context)

    await run(workflow(old, name="flow"), "Go.", store=store, run_id="r")
    async with open_runtime([workflow(new, name="flow")], store) as runtime:
        error = (await runtime.send("r", "go", 5)).error
    assert (error.kind, "at flow/1:" in error.message) == ("journal_mismatch", True)
    assert (await run(workflow(old, name="flow"), "Go.", store=store, run_id="r")).output == 5


@pytest.mark.parametrize("later", [("stop", 2), ("go", 3)])
async def test_another_signal_or_number_of_items_does_not_fit(later):
    settings = ["go", 2]

    @workflow
    async def flow(context, task):
        await context.map(lambda own, _: own.now(), range(settings[1]))
        await context.receive(settings[0])

    async with open_runtime() as runtime:
        await runtime.run(flow, "Go.", run_id="r")
        settings[:] = later
        assert (await runtime.send("r", "go")).error.kind == "journal_mismatch"


def sync(context, task): ...
async def three(context, task, more): ...
async def returns_a_lock(context, task) -> trio.Lock: ...


@pytest.mark.parametrize(
    ("make", "remedy"),
    [
        (lambda: workflow(sync), "not an async function"),
        (lambda: workflow(three), "context.inputs"),
        (lambda: workflow(returns_a_lock), "cannot be an output"),
        (lambda: workflow(examples=[]), "no setting 'examples'"),
        (lambda: ReAct("a", subagents=[ReAct("b")]), "Make it a Supervisor"),
    ],
)
def test_a_bad_definition_is_refused_at_once(make, remedy):
    with pytest.raises(TypeError, match=remedy):
        make()


def test_under_asyncio_its_tools_and_undos_run_on_the_callers_loop():
    loops = []

    async def note(*_):
        await asyncio.sleep(0)
        loops.append(asyncio.get_running_loop())

    @tool(effect=True, undo=note)
    async def pay() -> None:
        await note()

    @workflow
    async def flow(context, task):
        await context.call(pay)
        raise StepFailed(await context.receive("why"))

    async def main():
        async with aio.open_runtime() as runtime:
            assert (await runtime.run(flow, "Go.", run_id="r")).status == "waiting"
            assert (await runtime.send("r", "why", "No.")).error.message == "No. Undone: pay()."
        assert loops == [asyncio.get_running_loop()] * 2

    asyncio.run(main())
