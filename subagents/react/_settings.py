"""The settings of a ReAct agent, and the prompts that follow from them. The loop reads these."""

import functools
from collections.abc import Sequence
from typing import Literal

import attrs

from subagents._constrained import examples_for, gets_aids
from subagents._core.agent import Agent, Example, Out
from subagents._core.calls import free_name
from subagents._core.context import Answer, EngineContext, Observation
from subagents._core.model import Message, Model
from subagents._core.provenance import grounded_arguments
from subagents._core.tool import Tool
from subagents._core.transcript import assistant, brief, system, user
from subagents._core.validators import at_least, one_of
from subagents._values.json import as_text
from subagents.react._examples import ACTING
from subagents.react._protocols import PROTOCOLS, Protocol
from subagents.react._reviews import Checks, Review


@attrs.frozen(eq=False, repr=False, slots=False, kw_only=True)
class ReActSettings(Agent[Out]):
    """The keywords of `ReAct`, which documents them."""

    _style = "react"
    _made_from_instructions = ("_prompts",)

    max_steps: int = attrs.field(default=15, validator=at_least(1))
    protocol: Literal["native", "json", "text"] | None = attrs.field(
        default=None, validator=one_of(*PROTOCOLS, None)
    )
    thoughts: Literal["dense", "sparse"] = attrs.field(
        default="dense", validator=one_of("dense", "sparse")
    )
    detect_stuck: bool = True
    parallel_calls: bool = True

    @functools.cached_property
    def _prompts(self) -> dict[tuple[str, bool, bool], tuple[Protocol, list[Message]]]:
        return {}

    def _reviews(self) -> list[Review]:
        """Make the reviews for one loop."""
        return [Checks(self.checks)] if self.checks else []

    @property
    def _needs_evidence(self) -> bool:
        """Whether an answer is of no use unless a tool was called first."""
        return self.grounded or bool(self._output.quotes)

    def _prompt_for(self, model: Model) -> tuple[Protocol, list[Message]]:
        """The protocol for this model, and the messages that open every request. Built once."""
        name = self.protocol or ("json" if model.constrained else "native")
        key = name, model.constrained, model.aids
        if key not in self._prompts:
            dense = self.thoughts == "dense"
            finish = free_name("finish", self._by_name)
            protocol = PROTOCOLS[name](dense, self._output.fields, self.parallel_calls, finish)
            rules = protocol.rules(list(self._by_name.values()))
            lead = [system(self._intro(), rules, self._advice(), self._output.hint)]
            examples = examples_for(self, model)
            if not examples and self._by_name and model.constrained and not gets_aids(model):
                examples = self._stock_examples()
            for number, example in enumerate(examples):
                lead += _example_messages(protocol, example, f"example_{number}")
            self._prompts[key] = protocol, lead
        return self._prompts[key]

    def _stock_examples(self) -> list[Example]:
        """The examples for a constrained model without aids, if the agent has none of its own."""
        return ACTING

    def _focus(
        self, context: EngineContext, task: str, tools: list[Tool], seen: Sequence[Observation]
    ) -> tuple[list[Tool], bool]:
        """Return the tools that a constrained model may call next, and whether it may answer."""
        return tools, True

    def _direct_answer(self, context: EngineContext, seen: Observation) -> Answer | None:
        """The answer that this report is by itself, if its subagent has `return_direct`."""
        return None

    def _advice(self) -> str:
        """What this kind of agent is told beside the rules of its protocol."""
        return ""

    def _grounded_arguments(self, tool: Tool, model: Model) -> Sequence[str]:
        return grounded_arguments(tool, model)


def _example_messages(protocol: Protocol, example: Example, label: str) -> list[Message]:
    """Write an example as messages in this protocol. `label` prefixes the ids of its calls."""
    messages = [user(brief(example.task, example.inputs))]
    for index, step in enumerate((*example.steps, *example.replan)):
        if "tool" not in step:  # A plan's `pick` makes no call, so ReAct has no turn for it.
            continue
        action = {"id": f"{label}_{index}", "tool": step["tool"], "args": step.get("args", {})}
        failed = "error" in step
        text = f"Error: {step['error']}" if failed else as_text(step.get("result"))
        move = {"thought": step.get("why", ""), "actions": [action]}
        messages += protocol.turn(move, [(text, failed)], None)
    thought = "I can answer now." if protocol.dense else ""
    return [*messages, assistant(protocol.write({"thought": thought, "answer": example.answer}))]
