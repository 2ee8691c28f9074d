"""Typed input, answers that are passed straight on, instructions from a function, a run's model."""

import asyncio
import dataclasses
import itertools
from typing import TypedDict

import attrs
import pydantic
import pytest
import trio

from subagents import Denied, ReAct, ReWOO, SelfConsistency, StepFailed, ToolError, workflow
from supervisor import Supervisor, SupervisorError, aio, open_runtime, run
from supervisor.testing import ScriptedModel
from tests.supervisor.world import actor, boss, payer, planner
from tests.support import Recording, call, step


@dataclasses.dataclass
class Plain:
    order: int
    reason: str = "none"


@attrs.frozen
class Checked:
    order: int = attrs.field(validator=attrs.validators.gt(0))
    reason: str = "none"


class Validated(pydantic.BaseModel):
    order: int = pydantic.Field(gt=0)
    reason: str = "none"


class Typed(TypedDict):
    order: int


async def echo(context, task) -> dict:
    return dict(context.inputs)


def desk(subagents, *turns, **options):
    model = Recording(lambda request: [*turns, "Done."][request.turn])
    return Supervisor("desk", subagents=subagents, model=model, **options)


@pytest.mark.parametrize("kind", [Plain, Checked, Validated, Typed])
async def test_a_supervisor_fills_the_fields_and_they_join_the_inputs(kind):
    bad = [{}, {"order": "seven"}] if kind in (Plain, Typed) else [{"order": -1}]
    turns = [call("echo", task="Go.", **fields) for fields in (*bad, {"order": "7"})]
    top = desk([workflow(echo, input=kind, return_direct=True)], *turns)
    result = await run(top, "Go.", inputs={"user": "ann"})
    assert result.output == {"user": "ann", "order": 7} | (
        {} if kind is Typed else {"reason": "none"}
    )
    parameters = top.model.requests[0].tools[0]["parameters"]
    assert parameters["required"] == ["task", "order"]
    assert parameters["properties"]["order"]["type"] == "integer"
    assert "order" in top.model.told(1) and len(top.model.requests) == len(turns)


async def test_a_plan_takes_a_field_by_name(paid):
    steps = [step("E1", "pay", {"to": "{{reason}}", "amount": "{{order}}"})]
    top = desk([planner([payer(paid)], steps, input=Plain)], call("clerk", task="Go.", order=7))
    await run(top, "Go.")
    assert paid == [("none", 7)]


async def test_a_model_cannot_change_an_input_that_the_program_gave():
    turns = [call("echo", task="Go.", order=number) for number in (8, 7)]
    top = desk([workflow(echo, input=Plain, return_direct=True)], *turns)
    result = await run(top, "Go.", inputs={"order": 7, "reason": "late"})
    assert top.model.told(1) == "Error: order is an input of this task, so it must be 7."
    assert (result.output, result.missing) == ({"order": 7, "reason": "late"}, [])


async def test_inputs_from_a_program_are_checked_too():
    typed = workflow(echo, input=Checked)

    @workflow
    async def flow(context, task):
        with pytest.raises(StepFailed, match="missing required field order"):
            await context.run(typed, task)
        return await context.run(typed, task, inputs=Checked(3, "late"))

    assert (await run(flow, "Go.")).output == {"order": 3, "reason": "late"}
    assert (await run(typed, "Go.", inputs={"order": "2"})).output["order"] == 2
    error = (await run(typed, "Go.", inputs={"order": 0})).error
    assert (error.kind, "must be > 0" in error.message) == ("invalid_input", True)


async def test_text_becomes_its_fields_type_and_a_converter_is_not_applied_twice():
    @attrs.frozen
    class Row:
        blocked: list[int]
        vip: bool
        cents: int = attrs.field(converter=lambda dollars: dollars * 100)

    inputs = {"blocked": ["9"], "vip": "false", "cents": 3}
    result = await run(workflow(echo, input=Row), "Go.", inputs=inputs)
    assert result.output == {"blocked": [9], "vip": False, "cents": 3}


async def test_a_run_that_went_on_before_return_direct_was_set_still_goes_on(store, paid):
    def team(is_direct):
        turns = call("clerk", task="Go."), call("pay", to="ann")
        return desk(
            [actor([], return_direct=is_direct)], *turns, tools=[payer(paid, approval=True)]
        )

    [request] = (await run(team(False), "Go.", store=store, run_id="r")).pending
    async with open_runtime([team(True)], store) as runtime:
        await runtime.approve("r", request.id)
    assert len(paid) == 1


async def test_instructions_can_deny():
    def closed(context):
        raise Denied("Closed.")

    assert (await run(actor([], instructions=closed), "Go.")).error.kind == "denied"


async def test_a_default_that_is_made_anew_each_time_is_kept_across_a_resume(paid):
    @dataclasses.dataclass
    class Ticket:
        serial: int = dataclasses.field(default_factory=itertools.count(5).__next__)

    steps = [step("E1", "pay", {"to": "ann", "amount": "{{serial}}"})]
    top = boss(planner([payer(paid, approval=True)], steps, input=Ticket))
    async with open_runtime() as runtime:
        [request] = (await runtime.run(top, "Go.", run_id="r")).pending
        assert (await runtime.approve("r", request.id)).status == "done"
    assert paid == [("ann", request.args["amount"])]
    assert request.sources["amount"] == "the input serial, as passed to clerk"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ReAct("a", input=int), "no named fields"),
        (lambda: ReAct("a", input=TypedDict("T", {"task": str})), "field named task"),
        (lambda: ReAct("a", memory="all"), "answers"),
        (lambda: ReAct("a", instructions=lambda: ""), "function of one ToolContext"),
        (lambda: desk([ReAct("a", return_direct=True)], output=Plain), "another output type"),
    ],
)
def test_a_bad_setting_is_refused_at_once(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make()


async def test_a_direct_answer_passes_up_unchanged_in_its_type_with_its_gaps(store):
    async def look() -> None:
        raise ToolError("Offline.")

    model = ScriptedModel([call("look"), {"order": 7}])
    leaf = ReAct("leaf", tools=[look], output=Plain, model=model, return_direct=True)
    middle = boss(leaf, name="middle", return_direct=True)
    top = boss(middle)

    @workflow
    async def flow(context, task) -> int:
        return (await context.run(boss(ReAct("leaf", **again)), task)).order

    again = {"output": Plain, "model": ScriptedModel([{"order": 8}]), "return_direct": True}
    result = await run(top, "Go.", store=store, run_id="r")
    assert (result.output, result.usage.model_calls) == (Plain(7), 4)
    assert result.missing == ["middle: leaf: look failed: Offline."]
    assert (await run(top, "Go.", store=store, run_id="r")).output == Plain(7)
    assert (await run(flow, "Go.")).output == 8


@pytest.mark.parametrize("why", ["it failed", "it had company", "a check objects"])
async def test_the_supervisor_answers_itself_if_the_report_is_not_the_whole_story(why):
    @workflow(return_direct=True)
    async def direct(context, task) -> str:
        if why == "it failed":
            raise StepFailed("No.")
        return "Direct."

    calls = [call("direct", task="Go."), call("clerk", task="Go.")]
    checks = [lambda evidence: "Wrong."] if why == "a check objects" else []
    top = desk([direct, actor([])], calls[: 1 + (why == "it had company")], checks=checks)
    assert (await run(top, "Go.")).output == "Done."


@pytest.mark.parametrize("kind", [ReAct, ReWOO, SelfConsistency, Supervisor, workflow])
async def test_each_run_has_its_own_instructions(kind):
    async def instructions(context):
        await trio.sleep(0)
        return f"Serve {context.inputs['who']} of {context.deps}."

    async def asks(context, task):
        return await context.ask(task)

    model = Recording(
        lambda request: '{"steps": []}' if request.purpose == "plan" else "Answer: Ok"
    )
    options = {"name": "a", "instructions": instructions, "model": model}
    agent = workflow(asks, **options) if kind is workflow else kind(**options)
    async with open_runtime() as runtime:
        await runtime.run(agent, "Go.", inputs={"who": "ann"}, deps="Acme", run_id="ann")
        for who in "ann", "bob":
            await runtime.start(agent, "Go.", inputs={"who": who}, deps="Acme", run_id=who)
    assert {request.run_id for request in model.requests} == {"ann", "bob"}
    assert all(f"Serve {r.run_id} of Acme." in r.messages[0]["content"] for r in model.requests)


@pytest.mark.parametrize(
    ("bad", "cause"), [(lambda c: c.inputs["x"], "KeyError"), (id, "not text")]
)
async def test_instructions_that_break_can_be_mended(store, bad, cause):
    error = (await run(actor([], instructions=bad), "Go.", store=store, run_id="r")).error
    assert (error.kind, cause in error.message) == ("internal_error", True)
    assert (await run(actor([]), "Go.", store=store, run_id="r")).status == "done"


def says(answer):
    return ScriptedModel(lambda request: answer if request.turn else call("pay", to="ann"))


async def test_a_runs_model_outranks_the_runtimes_and_lasts_through_an_approval(paid):
    agent = ReAct("clerk", tools=[payer(paid, approval=True)])
    async with open_runtime(model=says("Shared.")) as runtime:
        runs = [await runtime.run(agent, "Go.", model=model) for model in (says("Own."), None)]
        ends = [await runtime.approve(each.run_id, each.pending[0].id) for each in runs]
    assert [end.output for end in ends] == ["Own.", "Shared."]


async def test_another_runtime_asks_for_a_model_object_again(store, paid):
    agent = ReAct("clerk", tools=[payer(paid, approval=True)])
    async with open_runtime(store=store) as runtime:
        [request] = (await runtime.run(agent, "Go.", model=says("One."), run_id="r")).pending
    async with open_runtime([agent], store) as runtime:
        await runtime.approve("r", request.id)
        with pytest.raises(SupervisorError, match=r"resume\(model="):
            await runtime.resume("r")
        assert (await runtime.resume("r", model=says("Two."))).output == "Two."


async def test_a_runs_spec_is_stored_and_can_be_replaced(store, monkeypatch):
    monkeypatch.setattr("subagents.models._spec._PROVIDERS", {"say": says})
    agent = ReAct("clerk", tools=[payer([], approval=True)])
    async with open_runtime(store=store) as runtime:
        with pytest.raises(ValueError, match="is not a model"):
            await runtime.run(agent, "Go.", model="gpt")
        runs = [await runtime.run(agent, "Go.", model="say:Own.") for _ in range(2)]
    async with open_runtime([agent], store, model="say:Shared.") as runtime:
        await runtime.resume(runs[1].run_id, model="say:Other.")
        ends = [await runtime.approve(each.run_id, each.pending[0].id) for each in runs]
    assert [end.output for end in ends] == ["Own.", "Other."]


def test_under_asyncio_a_run_takes_its_model_and_instructions_use_the_callers_loop():
    async def instructions(context):
        return await asyncio.sleep(0, "Be brief.")

    async def main():
        async with aio.open_runtime() as runtime:
            return await runtime.run(ReAct("a", instructions=instructions), "Go.", model=model)

    model = Recording(["Ok."])
    assert asyncio.run(main()).output == "Ok."
    assert "Be brief." in model.requests[0].messages[0]["content"]
