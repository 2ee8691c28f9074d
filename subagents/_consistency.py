"""Self-consistency: several chains of thought at once, and the majority's answer."""

import functools
import re
from typing import Literal

import attrs

from subagents._core.agent import Agent, Out
from subagents._core.context import AgentFailed, Answer, EngineContext, Unreadable
from subagents._core.events import Fallback
from subagents._core.lenient_json import json_in
from subagents._core.model import Message, Reply
from subagents._core.paths import Path
from subagents._core.transcript import Transcript, assistant, brief, result_limit, system, user
from subagents._core.validators import at_least, one_of
from subagents._values.compare import same
from subagents._values.json import Json, JsonObject, as_text, dumps
from subagents._values.schemas import closed
from subagents.react._agent import ReAct
from subagents.react._loop import Loop

# The words that introduce the answer, anywhere in a reply or as a label that starts a line.
_FINAL = re.compile(r"(?:\banswer\**:\**|\bthe answer is:?)", re.IGNORECASE)
_FINAL_LINE = re.compile(r"^[ *#]*(?:final )?answer\**:\**", re.IGNORECASE | re.MULTILINE)


class _EvidenceFirstReAct(ReAct[Out]):
    """The ReAct side of a vote. It is there to find evidence, so a tiny model must look first."""

    @property
    def _needs_evidence(self) -> bool:
        return True


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class SelfConsistency(Agent[Out]):
    """An agent that samples several chains of thought at once, and gives the majority's answer.

    An answer needs at least half of the samples, and no tie. With no majority and nothing to fall
    back on, the agent fails with `no_majority`. The samples call no tools, so a voted answer's
    `missing` says that it has no evidence. Only the ReAct loop uses `tools` and `checks`.

    It takes the arguments of `Agent`, and these keywords.

    Args:
        samples: How many chains of thought to sample.
        first: With "vote", it votes, and turns to ReAct if there is no majority and it has tools.
            With "react", it runs ReAct, and turns to a vote if that gives no answer.
        max_steps: The most turns that the ReAct loop may take.

    Raises:
        ValueError: `grounded` is set, or `output` has a quoted field. Both need evidence.
    """

    _style = "vote"
    _made_from_instructions = ("_react",)

    samples: int = attrs.field(default=5, validator=at_least(1))
    first: Literal["vote", "react"] = attrs.field(default="vote", validator=one_of("vote", "react"))
    max_steps: int = attrs.field(default=7, validator=at_least(1))

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.grounded or self._output.quotes:
            raise ValueError("A voted answer has no evidence to be grounded in or quoted from.")

    async def _run(self, context: EngineContext, task: str) -> Answer:
        if self.first == "react":
            try:
                return await Loop(self._react, context, task, "react").run()
            except AgentFailed as failure:
                await context.record("react", Fallback(context.agent, "vote", str(failure)))
        answer, votes, tied = await self._vote(context, task)
        tally = f"{votes} of {self.samples} samples agreed"
        if 2 * votes >= self.samples and not tied:
            gap = f"The answer was voted on ({tally}) and has no evidence behind it."
            return Answer.of(answer, "vote", missing=[gap], cites=())
        if self.first == "react" or not self.tools:
            raise AgentFailed("no_majority", f"Only {tally}, so there is no answer to trust.")
        await context.record("vote", Fallback(context.agent, "react", f"Only {tally}."))
        return await Loop(self._react, context, task, "react").run()

    async def _vote(self, context: EngineContext, task: str) -> tuple[Json, int, bool]:
        """The commonest accepted answer, its votes, and whether another has as many."""
        opening = brief(task, context.inputs, result_limit(context))
        small = context.model.constrained
        reasoning = {"type": "string", "maxLength": 300}
        schema = closed({"thought": reasoning, "answer": self._output.shape.schema})

        async def sample(number: int) -> list[Json]:
            transcript = Transcript(context, self._lead(small), opening)
            try:
                said = await transcript.ask(
                    Path("vote") / str(number),
                    "solve",
                    self._read,
                    schema=schema if small else None,
                    varied=True,
                )
            except AgentFailed as failure:
                if failure.kind == "denied":
                    raise
                return []
            return [said.parsed]

        branches = [functools.partial(sample, number + 1) for number in range(self.samples)]
        answers = [answer for found in await context.gather(branches) for answer in found]
        bare = [_bare(accepted["answer"]) for accepted in answers]
        votes = [sum(same(one, other) for other in bare) for one in bare]
        if not answers:
            return None, 0, False
        most = max(votes)
        return answers[votes.index(most)], most, votes.count(most) > most

    def _read(self, text: str, reply: Reply) -> JsonObject:
        if reply.calls:
            raise Unreadable("No tool is on offer. Reason, then answer.")
        blob = next(json_in(text), None) if text.startswith("{") else None
        if isinstance(blob, dict) and "thought" in blob and "answer" in blob:
            answer = blob["answer"]
        else:
            # A label that starts a line is preferred, since the answer may use the same words.
            label = _FINAL_LINE if _FINAL_LINE.search(text) else _FINAL
            answer = label.split(text)[-1].strip().strip("*").replace("**.", ".")
            # In "Answer: 42." the full stop ends the sentence, and is not part of the value.
            if not self._output.is_text:
                answer = answer.removesuffix(".")
        return self._output.read(answer, ())

    def _lead(self, small: bool) -> list[Message]:
        form = 'Reply with JSON: {"thought": …, "answer": …}.' if small else 'End with "Answer: …".'
        lead = [system(self._intro(), f"Think step by step. {form}", self._output.hint)]
        for example in self.examples:
            thought = " ".join(step.get("why", "") for step in example.steps)
            plain = f"{thought}\nAnswer: {as_text(example.answer)}".strip()
            reply = dumps({"thought": thought, "answer": example.answer}) if small else plain
            lead += [user(brief(example.task, example.inputs)), assistant(reply)]
        return lead

    @functools.cached_property
    def _react(self) -> ReAct[Out]:
        return _EvidenceFirstReAct(
            self.name,
            self.description,
            tools=self.tools,
            instructions=self._instructions,
            examples=self.examples,
            output=self.output,
            checks=self.checks,
            max_steps=self.max_steps,
        )


def _bare(answer: Json) -> Json:
    """Strip the punctuation and the leading article, so that "The Nile." and "Nile" vote alike."""
    if not isinstance(answer, str):
        return answer
    bare = answer.rstrip(" .!*\"'").lstrip(" *\"'")
    return re.sub(r"^(?:the|an?) ", "", bare, flags=re.IGNORECASE)
