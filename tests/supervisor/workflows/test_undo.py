"""Undoing effects when an agent fails for good, or its run is cancelled."""

import contextlib
import dataclasses

import pytest
import trio

from subagents import ReAct, ReWOO, StepFailed, ToolContext, ToolError, tool, workflow
from subagents.models import ModelError
from supervisor import Supervisor, SupervisorError, open_runtime, run
from supervisor.testing import ScriptedModel, ToolFault, check_recovery, simulate
from tests.support import Recording, call, plan, step


@dataclasses.dataclass
class Booking:
    what: str


class Agency:
    """`book` is undone by a sync function. `trouble` maps a line of the log to what it raises."""

    def __init__(self, **options):
        self.log, self.keys, self.trouble = [], [], {}

        def act(line, context):
            if error := self.trouble.pop(line, None):
                raise error
            self.log.append(line)
            self.keys.append(context.idempotency_key)

        def release(args, result, context):
            assert (args, result) == ({"what": result.what, "nights": 1}, Booking(args["what"]))
            act(f"-{args['what']}", context)

        @tool(effect=True, undo=release, **options)
        async def book(what: str, context: ToolContext, nights: int = 1) -> Booking:
            act(f"+{what}", context)
            return Booking(what)

        self.book = book

    def flow(self, name="flow", **others):
        """A workflow whose task is a list of words. It lists neither its tools nor its agents."""

        async def function(context, task):
            for word in task.split():
                if word == "fail":
                    raise StepFailed("No.")
                if word == "wait":
                    await context.receive("go")
                elif ":" in word:
                    agent, _, words = word.partition(":")
                    with contextlib.suppress(StepFailed):
                        await context.run(others[agent], words.replace(",", " "))
                else:
                    await context.call(self.book, what=word)

        return workflow(function, name=name)


@pytest.fixture
def agency():
    return Agency()


def statuses(result):
    return [(effect.args["what"], effect.status) for effect in result.effects]


async def test_a_failure_undoes_what_was_done_newest_first(agency, address):
    agency.trouble["+car"] = ToolError("None left.")
    result = await run(agency.flow(), "hotel flight car", store=address, budget={"tool_calls": 3})
    assert agency.log == ["+hotel", "+flight", "-flight", "-hotel"]
    assert len(set(agency.keys)) == 4
    assert statuses(result) == [("hotel", "undone"), ("flight", "undone"), ("car", "failed")]
    assert (result.usage.tool_calls, result.evidence) == (3, [])
    assert result.error.message == (
        'book failed: None left. Undone: book(what="hotel"), book(what="flight").'
    )


async def test_a_subagent_is_undone_before_its_caller_hears_and_the_key_is_free(agency, address):
    result = await run(agency.flow(sub=agency.flow("sub")), "a sub:b,fail b b", store=address)
    assert (result.status, agency.log) == ("done", ["+a", "+b", "-b", "+b"])
    assert len(set(agency.keys)) == 4, "the other system would take the new call for a retry"
    assert statuses(result) == [("a", "done"), ("b", "undone"), ("b", "done"), ("b", "repeat")]


async def test_after_an_undo_a_person_is_asked_again_and_not_about_the_undo():
    agency = Agency(approval=True)
    async with open_runtime() as runtime:
        result = await runtime.run(agency.flow(sub=agency.flow("sub")), "sub:a,fail a", run_id="r")
        for _ in range(2):
            [request] = result.pending
            assert (request.tool, request.note) == ("book", "")
            result = await runtime.approve("r", request.id)
    assert (result.status, agency.log) == ("done", ["+a", "-a", "+a"])


async def test_a_key_that_a_conversation_shares_is_freed_too(address):
    agency = Agency(key=lambda args, context: args["what"])
    async with open_runtime(store=address) as runtime:
        for task in "a fail", "a", "a":
            await runtime.run(agency.flow(), task, conversation="c")
    assert agency.log == ["+a", "-a", "+a"]


@pytest.mark.parametrize("ending", ["send", "cancel"])
async def test_another_process_undoes_the_effects_of_subagents_that_had_finished(store, ending):
    def build():
        agency = Agency()
        return agency, agency.flow(mid=agency.flow("mid", low=agency.flow("low")))

    await run(build()[1], "a mid:b,low:c d wait fail", store=store, run_id="r")
    agency, flow = build()
    async with open_runtime([flow], store) as runtime:
        result = await (runtime.cancel("r") if ending == "cancel" else runtime.send("r", "go"))
    assert agency.log == ["-d", "-c", "-b", "-a"]
    assert result.status == ("cancelled" if ending == "cancel" else "failed")


async def test_finding_the_tools_of_a_cancelled_run_takes_no_new_step(store):
    def build(agency, model):
        @workflow(model=model)
        async def flow(context, task):
            await context.call(agency.book, what="a")
            steps = [
                lambda own: own.call(tool(agency.book, approval=True), what="b"),
                lambda own: own.ask("How many?", output=int),
            ]
            await context.map(lambda own, step: step(own), steps)

        return flow

    await run(
        build(Agency(), ScriptedModel(["?", ModelError("Down.")])), "", store=store, run_id="r"
    )
    agency, model = Agency(), Recording(["1"])
    async with open_runtime(store=store) as runtime:
        [request] = (await runtime._engine.load("r")).open_requests()
        await runtime.approve("r", request.id)
    async with open_runtime([build(agency, model)], store) as runtime:
        assert (await runtime.cancel("r")).status == "cancelled"
    assert (agency.log, model.requests) == (["-a"], [])


async def test_model_driven_agents_are_undone_too_and_their_supervisor_is_told(agency):
    agency.trouble["+b"] = ToolError("Full.")
    steps = plan(step("E1", "book", {"what": "a"}), step("E2", "book", {"what": "b"}))
    booker = ReWOO("booker", tools=[agency.book], on_failure="fail", model=ScriptedModel([steps]))
    model = Recording([call("booker", task="Book."), "It could not be done."])
    result = await run(Supervisor("desk", subagents=[booker], model=model), "Go.")
    assert (result.status, agency.log) == ("done", ["+a", "-a"])
    assert "ran, and was then undone" in model.told(1)


async def test_a_run_that_can_be_resumed_is_undone_only_if_it_is_cancelled(agency):
    model = ScriptedModel([call("book", what="a"), ModelError("Down.")])
    async with open_runtime() as runtime:
        halted = await runtime.run(ReAct("a", tools=[agency.book], model=model), "Go.", run_id="r")
        assert (halted.error.kind, agency.log) == ("model_error", ["+a"])
        assert statuses(await runtime.cancel("r")) == [("a", "undone")]
        assert ((await runtime.cancel("r")).status, agency.log) == ("cancelled", ["+a", "-a"])


async def test_an_undo_that_is_refused_is_reported_and_the_others_go_on(agency):
    agency.trouble["-b"] = ToolError("Too late.")
    result = await run(agency.flow(sub=agency.flow("sub")), "sub:a,b,fail fail")
    note = 'undo_book(what="b") failed, so the effect still stands: Too late.'
    assert (agency.log, result.conflicts) == (["+a", "+b", "-a"], [note])
    assert note in result.error.message
    assert statuses(result) == [("a", "undone"), ("b", "done"), ("b", "failed")]


@pytest.mark.parametrize("task", ["a b fail", "a b wait"])
@pytest.mark.parametrize("done", [True, False])
async def test_an_undo_in_doubt_waits_for_a_person_before_the_next(agency, address, task, done):
    agency.trouble["-b"] = ConnectionError()
    async with open_runtime(store=address) as runtime:
        await runtime.run(agency.flow(), task, run_id="r")
        waiting = await (runtime.cancel if "wait" in task else runtime.get)("r")
        [doubt] = waiting.pending
        assert (waiting.status, doubt.tool) == ("waiting_for_human", "undo_book")
        assert agency.log == ["+a", "+b"]
        result = await runtime.resolve("r", doubt.id, done=done)
    assert agency.log[2:] == (["-a"] if done else ["-b", "-a"])
    assert statuses(result) == [("a", "undone"), ("b", "undone")]
    assert result.status == ("cancelled" if "wait" in task else "failed")


@pytest.mark.parametrize("done", [True, False])
async def test_cancelling_undoes_an_effect_in_doubt_only_if_it_happened(agency, done):
    agency.trouble["+a"] = ConnectionError()
    async with open_runtime() as runtime:
        await runtime.run(agency.flow(), "a", run_id="r")
        [doubt] = (await runtime.cancel("r")).pending
        result = await runtime.resolve("r", doubt.id, done=done, result={"what": "a"})
    assert (result.status, agency.log) == ("cancelled", ["-a"] * done)


async def test_an_effect_that_is_found_not_to_have_happened_is_passed_over(agency):
    """The word arrives after the executor has listed what to undo."""
    agency.trouble["+a"] = ConnectionError()
    async with open_runtime() as runtime:

        async def settle(args, result, context):
            await runtime.resolve("r", doubt.id, done=False, wait=False)

        @tool(effect=True, undo=settle)
        async def later() -> None: ...

        @workflow
        async def flow(context, task):
            steps = [lambda c: c.call(agency.book, what="a"), after_a_moment]
            await context.map(lambda c, take: take(c), steps)

        async def after_a_moment(context):
            await context.sleep(0.01)
            await context.call(later)

        [doubt] = (await runtime.run(flow, "Go.", run_id="r")).pending
        result = await runtime.cancel("r")
    assert (result.status, result.pending, agency.log) == ("cancelled", [], [])


async def test_mended_code_cannot_carry_on_an_agent_whose_effects_are_being_undone(agency):
    agency.trouble["-a"], fails = ConnectionError(), [True]

    @workflow
    async def flow(context, task):
        await context.call(agency.book, what="a")
        if fails:
            raise StepFailed("No.")
        return "Booked."

    async with open_runtime() as runtime:
        [doubt] = (await runtime.run(flow, "Go.", run_id="r")).pending
        fails.clear()
        assert (await runtime.resolve("r", doubt.id, done=True)).status == "failed"


async def test_an_answer_that_relies_on_what_another_agent_undid_says_so(agency):
    first, second = agency.flow("first"), agency.flow("second")

    async def one(context, pair):
        with contextlib.suppress(StepFailed):
            await context.run(*pair)

    @workflow
    async def both(context, task):
        await context.map(one, [(first, "a wait fail"), (second, "a")], limit=1)

    async with open_runtime() as runtime:
        await runtime.run(both, "Go.", run_id="r")
        result = await runtime.send("r", "go")
    assert statuses(result) == [("a", "undone"), ("a", "undone")]
    assert result.conflicts[0].startswith('second relies on book(what="a"')


async def test_a_cancellation_without_the_agent_is_kept_for_whoever_has_it(agency, store):
    await run(agency.flow(), "a wait", store=store, run_id="r")
    async with open_runtime(store=store) as runtime:
        with pytest.raises(SupervisorError, match=r"cancellation is stored.* needs its agent"):
            await runtime.cancel("r")
    async with open_runtime([agency.flow()], store, recover=True) as runtime:
        assert ((await runtime.wait("r")).status, agency.log) == ("cancelled", ["+a", "-a"])


async def test_a_live_run_is_undone_by_its_own_process_when_another_cancels_it(agency, store):
    @workflow
    async def flow(context, task):
        await context.call(agency.book, what="a")
        try:
            await context.sleep(50)
        finally:
            await context.call(agency.book, what="b")

    async with open_runtime(store=store) as runtime, open_runtime(store=store) as other:
        await runtime.start(flow, "Go.", run_id="r")
        while not agency.log:
            await trio.sleep(0.01)
        assert ((await other.cancel("r")).status, agency.log) == ("cancelled", ["+a", "-a"])


async def test_code_without_the_tool_halts_the_cancellation_until_it_is_listed(agency, store):
    async def rewritten(context, task): ...

    await run(agency.flow(), "a wait", store=store, run_id="r")
    async with open_runtime([workflow(rewritten, name="flow")], store) as runtime:
        assert "List it in that agent's tools=" in (await runtime.cancel("r")).error.message
    async with open_runtime(
        [workflow(rewritten, name="flow", tools=[agency.book])], store
    ) as runtime:
        assert ((await runtime.resume("r")).status, agency.log) == ("cancelled", ["+a", "-a"])


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"undo": lambda args, result, context: None}, "add effect=True"),
        ({"undo": lambda args: None, "effect": True}, r"\(args, result, context\)"),
        ({"undo": "release", "effect": True}, r"\(args, result, context\)"),
    ],
)
def test_a_bad_undo_is_refused_when_the_tool_is_made(options, remedy):
    with pytest.raises((TypeError, ValueError), match=remedy):
        tool(lambda: None, name="a", **options)


def test_the_test_kit_can_break_an_undo_of_a_tool_that_is_not_listed(agency):
    book = agency.book

    @workflow
    async def flow(context, task):
        await context.call(book, what="a")
        raise StepFailed("No.")

    result = simulate(flow, "Go.", faults=[ToolFault("fail_after", "undo_book")])
    assert (statuses(result), agency.log, len(result.story)) == ([("a", "undone")], ["+a", "-a"], 1)


@pytest.mark.slow
def test_under_any_faults_a_nested_failure_leaves_only_what_is_reported():
    def build():
        agency = Agency()
        agency.book = tool(agency.book, undo=lambda a, *_: agency.log.append(f"-{a['what']}"))

        def invariant(result):
            standing = [
                e.args["what"] for e in result.effects if (e.tool, e.status) == ("book", "done")
            ]
            for what in "abc":
                assert agency.log.count(f"+{what}") - agency.log.count(
                    f"-{what}"
                ) == standing.count(what)

        return agency.flow(mid=agency.flow("mid", low=agency.flow("low"))), invariant

    task = "a mid:b,low:c,wait,fail b wait fail"
    check_recovery(build, task, signals=[("go", 1), ("go", 2)], exhaustive=True)


async def test_giving_up_inside_a_nursery_is_undone_too(agency):
    @workflow
    async def flow(context, task):
        async with trio.open_nursery():
            await context.call(agency.book, what="hotel")
            raise StepFailed("No flight")

    error = (await run(flow, "Go.")).error
    assert error.message == 'No flight. Undone: book(what="hotel").'


async def test_an_undo_that_was_removed_from_the_code_is_reported(agency, store):
    @workflow
    async def flow(context, task):
        await context.call(tool(agency.book, undo=None), what="hotel")

    await run(agency.flow(), "hotel wait", store=store, run_id="r")
    async with open_runtime([flow], store) as runtime:
        assert "book no longer has an undo" in (await runtime.cancel("r")).conflicts[0]


async def test_a_bug_that_keeps_an_undo_from_running_is_named_and_can_be_mended(agency, store):
    @workflow
    async def flow(context, task):
        return 1 / 0

    await run(agency.flow(), "hotel wait", store=store, run_id="r")
    async with open_runtime([flow], store) as runtime:
        assert "raised ZeroDivisionError" in (await runtime.cancel("r")).error.message
    async with open_runtime([agency.flow()], store) as runtime:
        assert (await runtime.resume("r")).status == "cancelled"
    assert agency.log == ["+hotel", "-hotel"]


async def test_a_doubt_about_an_undo_says_why_it_was_begun(agency):
    agency.trouble["-hotel"] = OSError("Reset.")
    [doubt] = (await run(agency.flow(), "hotel fail")).pending
    assert doubt.why == "" and "It undoes book at flow/1, since flow failed: No." in doubt.note
