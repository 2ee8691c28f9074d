"""Calling tools and trying plans on samples, in memory and with no effect on the world."""

from collections.abc import Sequence
from typing import Any

import attrs

from subagents import Agent, Tool, ToolError
from subagents._core import Answer, EngineContext, stored_args
from subagents._values import Json, JsonObject, Shape, as_text, canonical, plain
from subagents.tools import llm
from supervisor._budget import BudgetLike
from supervisor._runtime import Runtime
from supervisor.batch._learning._planned import under_plan
from supervisor.batch._learning._traces import Call, Trace


def is_harmless(tool: Tool) -> bool:
    """Whether the tool may be called just to see what it returns."""
    return not (tool.effect or tool.approval or tool.inner)


def _identity(tool: Tool, args: JsonObject) -> bytes:
    return canonical([tool.name, {**tool.defaults, **args}])


def _recorded(trace: Trace, tool: Tool, args: JsonObject) -> Call | None:
    wanted = _identity(tool, args)
    calls = (call for call in trace.calls if call.tool == tool.name)
    return next((call for call in calls if _identity(tool, call.args) == wanted), None)


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class _Caller(Agent[Any]):
    """Calls its one tool through the engine, with the retries, time-outs and deps of a run."""

    _style = "caller"
    calls: Sequence[JsonObject]

    async def _run(self, context: EngineContext, task: str) -> Answer:
        (tool,) = self.tools
        seen = [await context.call(str(n), tool, args) for n, args in enumerate(self.calls)]
        return Answer([[o.error or o.value, o.error is not None] for o in seen], "plan")


@attrs.frozen
class Played:
    """How a plan did on one sample.

    `verdict` is `wrong`, `fell_back` or `untried`. It is empty if the plan gave an answer, which
    the caller then judges.
    """

    verdict: str
    output: Json
    tokens: int
    detail: str


@attrs.frozen
class DryRun:
    """Tries calls and plans with an agent's tools, making new calls only to harmless ones."""

    runtime: Runtime
    agent: Agent[Any]
    deps: Any
    budget: BudgetLike

    async def probe(self, trace: Trace, tool: Tool, calls: list[JsonObject]) -> list[Call | None]:
        """Return each call's outcome, from the trace if it is there and otherwise by calling.

        The outcome is None for a new call that is not harmless, or that could not be made.
        """
        known = [_recorded(trace, tool, args) for args in calls]
        new = [args for args, call in zip(calls, known, strict=True) if call is None]
        made: list[Json] = []
        if new and is_harmless(tool):
            agent = self.agent
            caller = _Caller("probe", tools=[tool], model=agent.model, deps=agent.deps, calls=new)
            result = await self.runtime.run(caller, "", inputs=trace.inputs, deps=self.deps)
            made = result.output or []
        fresh = (Call(tool.name, args, *ended) for args, ended in zip(new, made, strict=False))
        return [call or next(fresh, None) for call in known]

    async def play(self, plan: JsonObject, trace: Trace) -> Played:
        """Run the plan with no fallback. A call that the sample's own run made is replayed."""
        withheld: list[Tool] = []
        replayed: list[Call] = []
        tools = [self._stand_in(tool, trace, withheld, replayed) for tool in self.agent.tools]
        agent = attrs.evolve(under_plan(self.agent, plan), tools=tools, on_failure="fail")
        result = await self.runtime.run(
            agent, trace.task, inputs=trace.inputs, deps=self.deps, budget=self.budget
        )
        verdict, detail = "", result.error.message if result.error else ""
        if withheld:
            verdict = "wrong" if trace.answer is not None and withheld[0].effect else "untried"
        elif result.error and result.error.kind == "step_failed":
            verdict = "fell_back"
        elif result.status != "done":
            verdict = "fell_back" if detail.startswith("The saved plan") else "untried"
        elif left := [call.tool for call in trace.effects if call not in replayed]:
            verdict, detail = "wrong", f"It left out the effect {left[0]}."
        tokens = result.usage.input_tokens + result.usage.output_tokens
        return Played(verdict, plain(result.output), tokens, detail)

    def _stand_in(
        self, tool: Tool, trace: Trace, withheld: list[Tool], replayed: list[Call]
    ) -> Tool:
        """Return a tool that answers through `probe`.

        It adds the calls that it answers to `replayed`, and the tool to `withheld` if it cannot
        answer.
        """

        async def answer(**given: Any) -> Json:
            args = stored_args(tool, given)
            # A recorded result comes first, since the world may have changed, perhaps through this
            # sample's own effects.
            (call,) = await self.probe(trace, tool, [args])
            if call is None:
                withheld.append(tool)
                raise ToolError(f"a trial cannot make the new call {tool.name}({args})")
            if call.failed:
                raise ToolError(as_text(call.value))
            replayed.append(call)
            return call.value

        if tool is llm:
            return tool
        # Structured arguments are left unconverted, because that is how the trace holds them.
        shapes = {k: s if s.is_plain else Shape(Any, s.schema) for k, s in tool.shapes.items()}
        return Tool(tool.name, tool.description, answer, shapes, tool.required, retries=0)
