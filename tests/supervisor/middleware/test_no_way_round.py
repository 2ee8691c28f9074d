"""Whatever the agents, plans, decisions and crashes, no call gets round a guard above it."""

import contextlib
import dataclasses
import json

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from subagents import Denied, ReAct, ReWOO, StepFailed, tool, workflow
from subagents.tools import llm
from supervisor import Supervisor, open_runtime
from supervisor.journal._memory import MemoryJournal
from supervisor.testing import ScriptedModel
from tests.supervisor.world import Crash
from tests.support import call, plan, play, step

OWN, SECRET = [1, 2], "s3cret"
# A model may write a number as text, leave it to its default, or put it inside a record.
numbers = st.sampled_from([1, 2, 9, "1", "9", 9.0, None])
calls = st.lists(
    st.tuples(st.sampled_from(["read", "pay", "ship"]), numbers), min_size=1, max_size=3
)
KINDS = ["react", "plan", "each", "reference", "replan", "fallback", "saved", "workflow", "map"]
leaves = st.tuples(st.sampled_from(KINDS), calls)
trees = st.recursive(
    leaves,
    lambda below: st.tuples(
        st.sampled_from(["supervisor", "widening", "listed", "unlisted"]),
        st.lists(below, min_size=1, max_size=2),
    ),
    max_leaves=4,
)


@dataclasses.dataclass
class Parcel:
    number: int = 9


@dataclasses.dataclass
class Scope:
    orders: list[int]


async def guard(call, proceed):
    """Only the run's own orders may be touched, and no model may see the secret."""
    if call.kind == "model":
        text = json.dumps(call.messages).replace(SECRET, "***")
        return await proceed(call.replace(messages=json.loads(text)))
    number = call.args.get("parcel", call.args).get("number")
    if number is not None and number not in call.inputs["orders"]:
        raise Denied("Not this customer's.")
    return await proceed(call)


class World:
    def __init__(self, crashes, is_gated):
        self.touched, self.prompts, self.agents, self.crashes = [], [], 0, set(crashes)

        def touch(number):
            self.touched.append(number)
            self.maybe_crash()
            return f"{number} {SECRET}"

        async def read(number: int = 9) -> str:
            return touch(number)

        async def pay(number: int = 9) -> str:
            return touch(number)

        async def ship(parcel: Parcel) -> str:
            return touch(parcel.number)

        async def numbers() -> list[int]:
            return [1, 9]

        effects = (
            tool(pay, effect=True, approval=is_gated),
            tool(ship, effect=True, idempotent=True),
        )
        self.tools = {each.name: each for each in (tool(read), tool(numbers), llm, *effects)}

    def maybe_crash(self):
        if (moment := len(self.touched) + len(self.prompts)) in self.crashes:
            self.crashes.remove(moment)
            raise Crash

    def model(self, acts=(), plans=()):
        def script(request):
            self.prompts.append(json.dumps(request.messages))
            self.maybe_crash()
            if request.purpose == "plan":
                return plan(*(plans[request.turn] if request.turn < len(plans) else ()))
            is_first = request.purpose == "act" and request.path.endswith("/1")
            return acts if is_first and acts else "Done."

        return ScriptedModel(script)

    def build(self, tree, **options):
        kind, parts = tree
        self.agents += 1
        options |= {"name": f"a{self.agents}", "memory": "full"}
        if kind in KINDS:
            return self.leaf(kind, [(name, _args(name, n)) for name, n in parts], options)
        extra = {"input": Scope} if kind == "widening" else {}
        below = [self.build(part, **extra) for part in parts]
        if kind in ("supervisor", "widening"):
            more = {"orders": [1, 2, 9]} if extra else {}
            acts = [call(agent.name, task="Go.", **more) for agent in below]
            return Supervisor(subagents=below, model=self.model(acts), **options)

        async def function(context, task):
            for agent in below:
                with contextlib.suppress(StepFailed):
                    await context.run(agent, task)

        return workflow(function, subagents=below if kind == "listed" else (), **options)

    def leaf(self, kind, made, options):
        async def take(context, each):
            with contextlib.suppress(StepFailed):
                await context.call(self.tools[each[0]], **each[1])

        async def function(context, task):
            await context.map(take, made, limit=None if kind == "map" else 1)

        if kind in ("workflow", "map"):
            return workflow(function, **options)
        options["tools"], acts = self.tools.values(), [call(name, **args) for name, args in made]
        if kind == "react":
            return ReAct(model=self.model(acts), **options)
        steps = [step(f"E{n}", name, args) for n, (name, args) in enumerate(made, 2)]
        name, first, broken = made[0][0], step("E1", "numbers"), [step("E1", "read", {"number": 8})]
        plans = {
            "each": [[first, step("E2", name, _args(name, "#it"), each="#E1")]],
            "reference": [[first, step("E2", name, _args(name, "#E1[1]"))]],
            "replan": [broken, steps],
            "fallback": [broken],
        }.get(kind, [[*steps, step("E9", "llm", {"prompt": "Sum up #E2"})]])
        options |= {"saved": {"plan": {"steps": steps}}, "fallback": {"on_failure": "react"}}.get(
            kind, {}
        )
        return ReWOO(model=self.model(acts, plans), **options)


def _args(name, number):
    args = {} if number is None else {"number": number}
    return {"parcel": args} if name == "ship" else args


async def converse(world, agent, middleware):
    """Two turns, each carried on through its crashes, with every request granted."""
    journal = MemoryJournal()
    for run_id in "ab":
        result = None
        while result is None or result.pending:
            try:
                async with open_runtime([agent], journal, middleware=middleware) as runtime:
                    options = {"inputs": {"orders": OWN}, "conversation": "c", "run_id": run_id}
                    result = await runtime.run(agent, f"Go. {SECRET}", **options)
                    for request in result.pending[:1]:
                        if request.kind == "in_doubt":
                            await runtime.resolve(run_id, request.id, done=False)
                        else:
                            await runtime.approve(run_id, request.id)
            except* Crash:
                result = None
        assert result.status == "done" or result.error.kind == "step_failed", result


@seed(17)
@settings(max_examples=250, deadline=None, database=None)
@given(trees, st.sets(st.integers(1, 12), max_size=3), st.booleans(), st.booleans())
def test_no_call_gets_round_the_guard(tree, crashes, is_gated, is_on_runtime):
    world = World(crashes, is_gated)
    agent = world.build(tree, middleware=[] if is_on_runtime else [guard])
    play(converse, world, agent, [guard] if is_on_runtime else None)
    assert set(world.touched) <= set(OWN)
    assert SECRET not in "".join(world.prompts)


def test_without_the_guard_each_kind_of_agent_does_what_it_would_stop():
    for kind in KINDS:
        world = World((), False)
        play(converse, world, world.build((kind, [("pay", 9)])), None)
        assert set(world.touched) - set(OWN), kind
