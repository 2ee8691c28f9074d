"""Drawn agent trees, with scripts that depend only on where they are asked."""

import trio
from hypothesis import strategies as st

from subagents import ReAct, ReWOO, ToolContext, ToolError, tool
from subagents.tools import ask_user
from supervisor import Supervisor
from supervisor.testing import ScriptedModel

TOOLS = ["read", "slow", "broken", "pay", "gated", "keyed", "safe", "again", "ask_user"]
calls = st.tuples(st.sampled_from(TOOLS), st.integers(0, 2))
# A tool, its number, the earlier step that it uses, and a guard.
steps = st.tuples(
    st.sampled_from(TOOLS),
    st.integers(0, 2),
    st.none() | st.integers(0, 3),
    st.sampled_from([None, None, "expect", "when"]),
)
leaves = st.tuples(
    st.just("rewoo"),
    st.lists(st.lists(steps, min_size=1, max_size=4), min_size=1, max_size=2),
    st.sampled_from(["replan", "replan", "react", "continue", "fail", "approve", "checks"]),
) | st.tuples(st.just("react"), st.lists(st.lists(calls, min_size=1, max_size=3), max_size=2))


def _over(members):
    turns = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=3), min_size=1, max_size=2)
    return st.tuples(
        st.just("supervisor"), turns, st.lists(members, min_size=1, max_size=2), st.integers(1, 2)
    )


trees = leaves | _over(leaves | _over(leaves))


class Bank:
    """The fake world. Its tools are built once, as building them takes longer than a run."""

    def __init__(self):
        self.ledger = []

        async def read(n: int) -> dict:
            return {"n": n}

        async def slow(n: int) -> dict:
            await trio.sleep(1 + n)
            return {"n": n}

        async def broken(n: int) -> dict:
            raise ToolError("Broken.")

        def effect(name, **options):
            async def function(n: int, context: ToolContext) -> dict:
                entry = (name, n, context.idempotency_key)
                if name != "safe" or entry not in self.ledger:
                    self.ledger.append(entry)
                await trio.sleep(n % 2)
                return {"n": n}

            return tool(function, name=name, effect=True, **options)

        self.tools = [
            tool(read, timeout=5),
            tool(slow),
            tool(broken),
            effect("pay", timeout=5),
            effect("gated", approval=lambda args, context: args["n"] > 0),
            effect("keyed", key=lambda args, context: args["n"] % 2),
            effect("safe", idempotent=True),
            effect("again", repeatable=True),
            ask_user,
        ]

    def invariant(self, result):
        once = [
            (name, n % 2 if name == "keyed" else n) for name, n, _ in self.ledger if name != "again"
        ]
        assert len(once) == len(set(once))
        assert len(self.ledger) == len(set(self.ledger))
        assert (result.error is not None) == (result.status == "failed")
        assert (result.output is not None) == (result.status == "done")

    def build(self, tree):
        self.ledger.clear()
        return self._agent(tree, "a"), self.invariant

    def _agent(self, tree, name, concurrency=2):
        kind, _, *rest = tree
        common = {
            "model": ScriptedModel(lambda r: _reply(tree, name, r)),
            "concurrency": concurrency,
        }
        if kind == "react":
            return ReAct(name, tools=self.tools, **common)
        if kind == "supervisor":
            members = [self._agent(m, f"{name}{i}", rest[1]) for i, m in enumerate(rest[0])]
            return Supervisor(name, subagents=members, **common)
        special = {"approve": {"approve_plan": True}, "checks": {"checks": [_not_two]}}
        return ReWOO(
            name, tools=self.tools, **special.get(rest[0], {"on_failure": rest[0]}), **common
        )


def _not_two(evidence):
    return "Two." if {"n": 2} in evidence.values() else None


def _call(name, n):
    return {"tool": name, "args": {"question": "Sure?"} if name == "ask_user" else {"n": n}}


def _reply(tree, name, request):
    kind, turns, *rest = tree
    if request.purpose == "solve" or (kind == "rewoo" and request.purpose == "act"):
        return "Solved."
    if request.turn >= len(turns):
        return {"steps": []} if kind == "rewoo" else "Done."
    turn = turns[request.turn]
    if kind == "react":
        return [_call(*each) for each in turn]
    if kind == "supervisor":
        return [{"tool": f"{name}{i % len(rest[0])}", "args": {"task": "Go."}} for i in turn]
    plan = []
    for index, (tool_name, n, source, guard) in enumerate(turn):
        step = {"id": f"E{index}", **_call(tool_name, n)}
        if index and source is not None and tool_name != "ask_user":
            if guard == "when":
                step["when"] = [{"field": f"#E{source % index}.n", "op": "<", "value": 2}]
            elif n:
                step["args"] = {"n": f"#E{source % index}.n"}
            else:
                step["after"] = [f"E{source % index}"]
        if guard == "expect":
            step["expect"] = [{"field": "n", "op": "!=", "value": 1}]
        plan.append(step)
    return {"steps": plan}
