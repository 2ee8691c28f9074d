"""Agents, conversations and workflows that a seed makes up, for an `ArbitraryModel` to drive."""

import random
from collections import Counter
from dataclasses import dataclass

import trio

from subagents import Denied, ReAct, ReWOO, StepFailed, ToolContext, ToolError, tool, workflow
from subagents.tools import ask_user, llm
from supervisor import Budget, Supervisor
from supervisor.testing import ArbitraryModel, check_recovery, faults

SORTS = ("agents", "conversations", "workflows")
DAY = 86_400
FORBIDDEN = 3
MODEL = ArbitraryModel({"n": [0, 1, 2, FORBIDDEN]})
FAULTS = faults.everything() | faults.mistakes()


@dataclass
class Row:
    n: int


class Bank:
    """The fake world. `ledger` has each effect that stands, by its idempotency key."""

    def __init__(self):
        self.ledger, self.keys = {}, []

        async def rows(n: int) -> list[Row]:
            return [Row(each) for each in range(min(n, 3))]

        async def slow(n: int) -> Row:
            await trio.sleep(1 + n % 3)
            if n == 2:
                raise ToolError("Broken.")
            return Row(n)

        def undo(args, result, context):
            del self.ledger[result["key"]]

        def effect(name, **options):
            async def function(n: int, context: ToolContext) -> dict:
                key = context.idempotency_key
                if name != "safe" or key not in self.ledger:
                    self.ledger[key] = name, n
                    self.keys.append(key)
                await trio.sleep(n % 2)
                return {"n": n, "key": key}

            return tool(function, name=name, effect=True, **options)

        self.effects = [
            effect("pay", timeout=5),
            effect("gated", approval=lambda args, context: args["n"] > 0),
            effect("urgent", approval=True, expires=DAY),
            effect("keyed", key=lambda args, context: args["n"] % 2),
            effect("safe", idempotent=True),
            effect("again", repeatable=True),
            effect("hold", undo=undo),
        ]
        self.reads = [tool(rows, timeout=5), tool(slow)]

    def invariant(self, result):
        """The promises: nothing is paid twice, and what a result says was done is what was."""
        assert len(self.keys) == len(set(self.keys)), "an effect ran twice"
        assert ("pay", FORBIDDEN) not in self.ledger.values(), "a denied call ran"
        effects = [effect for turn in result.turns for effect in turn.effects]
        really = Counter(self.ledger.values())
        done, unsure = (
            Counter((e.tool, e.args["n"]) for e in effects if e.status == status)
            for status in ("done", "in_doubt")
        )
        # An undo that is in doubt may have worked, and its effect is still listed as done.
        if not any(p.tool == "undo_hold" for turn in result.turns for p in turn.pending):
            assert done <= really, "an effect is reported that did not happen"
        assert really <= done + unsure, "an effect happened and is not reported"
        for turn in result.turns:
            assert (turn.error is not None) == (turn.status == "failed")
            assert (turn.output is not None) == (turn.status == "done")


async def guard(call, proceed):
    if call.kind == "tool" and (call.name, call.args) == ("pay", {"n": FORBIDDEN}):
        raise Denied("Never that one.")
    return await proceed(call)


async def passes_on(call, proceed):
    return await proceed(call)


class Maker:
    def __init__(self, bank, rng, has_memory):
        self.bank, self.rng, self.has_memory, self.count = bank, rng, has_memory, 0

    def settings(self):
        rng, self.count = self.rng, self.count + 1
        return {
            "name": f"a{self.count}",
            "concurrency": rng.choice([1, 2]),
            "middleware": [passes_on] * (rng.random() < 0.2),
            "memory": rng.choice([None, "answers", "full"]) if self.has_memory else None,
        }

    def agent(self, depth=0):
        rng, settings = self.rng, self.settings()
        if depth < 2 and rng.random() < 0.4 - 0.25 * depth:
            members = [self.agent(depth + 1) for _ in range(rng.randint(1, 2))]
            members += [self.workflow(depth + 1)] * (rng.random() < 0.2)
            return Supervisor(subagents=members, **settings)
        tools = [*self.bank.reads, *rng.sample(self.bank.effects, 3)]
        settings |= {"tools": tools + [ask_user, llm] * (rng.random() < 0.2)}
        settings |= {"return_direct": rng.random() < 0.2, "output": rng.choice([None, None, Row])}
        if rng.random() < 0.4:
            return ReAct(protocol=rng.choice(["native", "json", "text"]), **settings)
        modes = [{"on_failure": mode} for mode in ("replan", "react", "continue", "fail")]
        return ReWOO(**rng.choice([*modes, {"approve_plan": True}]), **settings)

    def workflow(self, depth=0):
        rng = self.rng
        helper = self.agent(max(depth, 1))
        steps = [self.step(helper) for _ in range(rng.randint(2, 5))]
        is_careful = [rng.random() < 0.4 for _ in steps]

        async def run(context, task) -> str:
            for step, catches in zip(steps, is_careful, strict=True):
                try:
                    await step(context, 1)
                except (StepFailed, TimeoutError):
                    if not catches:
                        raise
            return "Done."

        tools = [*self.bank.reads, *self.bank.effects]
        return workflow(run, subagents=[helper], tools=tools, **self.settings())

    def step(self, helper, may_map=True):
        rng, bank = self.rng, self.bank
        called = rng.choice([*bank.reads, *bank.effects, *bank.effects[-1:] * 3])
        more, seconds = rng.randint(0, 2), rng.choice([5, DAY, None])
        steps = [
            *[lambda context, n: context.call(called, n=n + more)] * 4,
            *[lambda context, n: context.receive("go", timeout=seconds)] * 2,
            lambda context, n: context.sleep(seconds or 0),
            lambda context, n: context.run(helper, "Go."),
            lambda context, n: context.ask("Which?", output=Row),
        ]
        if may_map and rng.random() < 0.2:
            inner, limit = self.step(helper, False), rng.choice([None, 1, 2])
            return lambda context, n: context.map(inner, range(3), limit=limit)
        return rng.choice(steps)


def check(sort, seed, examples):
    """Make one agent of this sort, and test it."""
    rng, bank = random.Random(f"{sort} {seed}"), Bank()
    maker = Maker(bank, rng, sort == "conversations")
    is_workflow = sort == "workflows" or (sort == "conversations" and rng.random() < 0.2)
    agent = maker.workflow() if is_workflow else maker.agent()

    def build():
        bank.ledger.clear()
        bank.keys.clear()
        return agent, bank.invariant

    limits = Budget(model_calls=rng.randint(1, 9), tool_calls=rng.randint(1, 6))
    return check_recovery(
        build,
        ["Go.", "Again.", "Once more."][: rng.randint(2, 3)] if sort == "conversations" else "Go.",
        model=MODEL,
        faults=FAULTS if seed % 4 == 0 else None,
        middleware=[guard],
        signals=[("go", number) for number in range(rng.randint(0, 3))],
        budget=limits if rng.random() < 0.15 else None,
        examples=examples,
        seed=seed,
    )
