"""The one ReAct loop, for supervisors, subagents, and ReWOO's fallback and long reads."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from subagents._core.context import AgentFailed, Answer, EngineContext, Observation, Unreadable
from subagents._core.events import ModelReply, Stuck
from subagents._core.grounding import Source
from subagents._core.model import Purpose, Reply
from subagents._core.paths import Path, action_paths
from subagents._core.provenance import facts, refuse_invented
from subagents._core.tool import Tool
from subagents._core.transcript import Transcript, brief, result_limit
from subagents._values.json import JsonObject, encode
from subagents.react._available_tools import AvailableTools, text_of
from subagents.react._failures import Failures
from subagents.react._parse import TEXT_FORM, read_calls
from subagents.react._protocols import Shown
from subagents.react._reviews import Review
from subagents.react._settings import ReActSettings
from subagents.react._stuck import Finding, StuckDetector

# A call cites this many of the latest observations, for a person who is asked about it.
_CITED = 10
# The prefix of the ids that are made here, for calls that came without a usable one.
_OWN_ID_PREFIX = "own_"


class Loop:
    """The ReAct loop for one task.

    When it is part of another agent's work, its turns are journaled below the path `under`.
    `reviews` are added to the agent's own.
    """

    def __init__(
        self,
        agent: ReActSettings[Any],
        context: EngineContext,
        task: str,
        under: str = "",
        reviews: Sequence[Review] = (),
    ) -> None:
        self.observations: list[Observation] = []
        self._agent = agent
        self._context = context
        self._task = task
        self._under = Path(under)
        self._protocol, lead = agent._prompt_for(context.model)
        self._available = AvailableTools(agent, context, task, self._protocol, self.observations)
        opening = brief(task, context.inputs, result_limit(context))
        self._transcript = Transcript(context, lead, opening, self._protocol.earlier_calls)
        self._reviews = [*agent._reviews(), *reviews]
        self._stuck = StuckDetector() if agent.detect_stuck else None
        self._call_ids: set[str] = set()
        self._failures = Failures()
        self._purpose: Purpose = "act"

    async def solve(self, opening: Callable[[int], str], seen: Sequence[Observation]) -> Answer:
        """Answer from the results `seen`, which the model can page through with `read_result`.

        `opening` writes the task and its evidence, given the characters that the evidence may use.
        """
        self._purpose = "solve"
        self.observations += seen
        self._available.add_reader()
        _, lead = self._agent._prompt_for(self._context.model)
        self._transcript = Transcript(self._context, lead, opening)
        return await self.run()

    async def run(self) -> Answer:
        """Take turns until the model answers. Raises AgentFailed."""
        for number in range(1, self._agent.max_steps + 1):
            turn = self._under / str(number)
            specs, schema = self._available.now(self._reviews)
            said = await self._transcript.ask(turn, self._purpose, self._read, specs, schema)
            move = said.parsed
            if "answer" in move:
                return self._answer(move)
            seen = await self._act(turn, move)
            shown = self._available.show(seen)
            messages = self._protocol.turn(move, shown, said)
            for review in self._reviews:
                if remark := await review.after(self._context, turn, seen):
                    messages[-1]["content"] += f"\n\n{remark}"
            if seen and seen[0].is_report and (answer := self._direct_answer(number, seen)):
                return answer
            if finding := self._detect_stuck(seen, shown):
                messages[-1]["content"] += f"\n\n{await self._warn_or_stop(finding, number, seen)}"
            self._transcript.add(*messages)
        raise AgentFailed(
            "budget",
            f"{self._agent.name} reached its limit of {self._agent.max_steps} steps without an "
            "answer. Raise max_steps, or narrow the task.",
        )

    def refutation(self, seen: Observation) -> str | None:
        """Why this result proves nothing, if it failed a check."""
        return next(filter(None, (review.refutation(seen) for review in self._reviews)), None)

    def _read(self, text: str, reply: Reply) -> JsonObject:
        """Read and validate a reply, giving each action a unique id. Raises Unreadable."""
        tools = self._available.tools
        if reply.calls:
            move = read_calls(text, reply.calls, tools)
        else:
            move = self._protocol.read(text, tools)
        if "answer" in move:
            sound = [o for o in self.observations if not (self._reviews and self.refutation(o))]
            move |= self._agent._accept(self._context, self._task, move["answer"], sound)
            for review in self._reviews:
                if reason := review.object_to(move["answer"]):
                    raise Unreadable(reason)
        elif not move["actions"] and self._protocol.dense:
            raise Unreadable(f"The reply holds a thought but no action. {TEXT_FORM}")
        for index, action in enumerate(move.get("actions", ())):
            tool = tools[action["tool"]]
            if tool.effect or tool.inner:  # Only these can have arguments that need a source.
                self._available.restore_constants(action)
                self._refuse_invented(tool, action["args"])
            given = reply.calls[index]["id"] if reply.calls else ""
            if given and given not in self._call_ids and not given.startswith(_OWN_ID_PREFIX):
                action["id"] = given
            else:
                action["id"] = f"{_OWN_ID_PREFIX}{len(self._call_ids) + 1}"
            self._call_ids.add(action["id"])
        return move

    def _refuse_invented(self, tool: Tool, args: JsonObject) -> None:
        """Raises Unreadable if the model made up a value that must have a source."""
        agent, context = self._agent, self._context
        if names := agent._grounded_arguments(tool, context.model):
            results = context.results_under(context.path) if self._under else []
            sound = [seen for seen in self.observations if not self.refutation(seen)]
            known = [agent._given(context, self._task), facts(context, [*results, *sound])]
            refuse_invented(tool, args, names, Source(known))

    async def _act(self, turn: Path, move: JsonObject) -> list[Observation]:
        """Make the move's calls concurrently, and return their observations in order."""
        call, why, cites = self._context.call, move.get("thought", ""), self.observations[-_CITED:]
        calls = []
        for place, action in action_paths(turn, move["actions"]).items():
            self._call_ids.add(action["id"])
            name = action["tool"]
            tool = self._available.tools.get(name) or self._context.missing_tool(place, name)
            given = None if action["id"].startswith(_OWN_ID_PREFIX) else action["id"]
            calls.append((place, tool, action["args"], why, cites, given))
        if len(calls) == 1:
            seen = [await call(*calls[0])]
        else:
            seen = await self._context.gather([functools.partial(call, *each) for each in calls])
        self.observations += seen
        self._failures.note(seen)
        return seen

    def _detect_stuck(self, seen: Sequence[Observation], shown: Sequence[Shown]) -> Finding | None:
        """Pass a turn to the stuck detector, and return its finding if it has one."""
        if self._stuck is None:
            return None
        turn, tools = [], self._available.tools
        for index, o in enumerate(seen):
            call = encode([o.tool, sorted(o.args.items()) if len(o.args) > 1 else o.args])
            text = shown[index][0]
            # The detector compares whole results, without any note or cut.
            bare = text_of(o) if o.note or len(text) >= 200 else text
            turn.append((call, bare, o.value, tools[o.tool].effect))
        return self._stuck.see(turn)

    async def _warn_or_stop(
        self, finding: Finding, number: int, seen: Sequence[Observation]
    ) -> str:
        """Journal the finding, and return a warning for the model. Raises AgentFailed on a stop."""
        turn, following = self._under / str(number), self._under / str(number + 1)
        # If the journal shows that the run went past this turn, a replay must not stop here, even
        # if the detector's rules have changed.
        if self._context.recall(following, ModelReply) is None:
            verdict = Stuck(self._context.agent, finding.action, finding.detail)
            if (await self._context.record(turn, verdict)).action == "stop":
                names = ", ".join(dict.fromkeys(o.tool for o in seen)) or "thinking"
                raise AgentFailed(
                    "stuck", f"{self._agent.name} is stuck on {names}: {finding.detail}."
                )
        return (
            f"Warning: you seem stuck, as {finding.detail}. Try another wording or another tool, "
            "or answer with what you have. If this goes on, you may be stopped."
        )

    def _direct_answer(self, number: int, seen: Sequence[Observation]) -> Answer | None:
        """A report that ends the loop by itself. One that is in dispute goes to the model."""
        context = self._context
        answer = self._agent._direct_answer(context, seen[0]) if len(seen) == 1 else None
        if answer is None or any(review.conflicts() for review in self._reviews):
            return None
        if context.recall(self._under / str(number + 1), ModelReply):  # It has gone on before.
            return None
        return attrs.evolve(answer, missing=self._failures.standing(context))

    def _answer(self, move: JsonObject) -> Answer:
        missing = self._failures.standing(self._context)
        conflicts = [conflict for review in self._reviews for conflict in review.conflicts()]
        return Answer.of(move, "react", missing=missing, conflicts=conflicts)
