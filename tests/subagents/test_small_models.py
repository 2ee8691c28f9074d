"""The aids for a model that enforces schemas, and quoted fields with any model."""

import dataclasses
import json
from typing import Annotated

import jsonschema
import pytest

from subagents import Example, Quote, Quoted, ReAct, ReWOO
from subagents.tools import llm
from supervisor import Supervisor, run
from tests.support import Recording, call, plan, play, step


class Small(Recording):
    constrained = True

    def allows(self, index, reply):
        return jsonschema.Draft202012Validator(self.requests[index].schema).is_valid(reply)


@dataclasses.dataclass
class Price:
    price: Annotated[str, Quote(max_words=2)]
    notes: list[Quoted] = dataclasses.field(default_factory=list)


async def read(page: int, topic: str = "") -> str:
    return "The price is\n$125,000 in all."


READ = plan(step("E1", "read", {"page": 1}))


def move(tool, **args):
    return {"thought": "", "actions": [call(tool, **args)]}


@pytest.mark.parametrize(
    "invented",
    [
        {"price": "$99"},
        {"price": "$125"},
        {"price": ""},
        {"price": "is $125,000 in"},
        {"price": "$125,000", "notes": ["cheap"]},
    ],
)
def test_a_quote_that_is_not_in_the_evidence_is_refused(invented):
    model = Recording([READ, invented, {"price": "is $125,000"}])
    result = play(run, ReWOO("a", tools=[read], output=Price, model=model), "Is it $99?")
    assert result.output == Price("is $125,000")
    assert result.usage.model_calls == 3


def test_what_a_model_wrote_in_a_step_is_no_evidence():
    script = [plan(step("E1", "llm", {"prompt": "Guess."})), "$5", *[{"price": "$5"}] * 3]
    result = play(run, ReWOO("a", tools=[llm], output=Price, model=Recording(script)), "Go.")
    assert result.error.kind == "invalid_output"


def test_a_small_model_can_write_only_spans_of_the_evidence():
    model = Small([READ, {"price": "$125,000"}])
    play(run, ReWOO("a", tools=[read], output=Price, model=model), "Read page 1.")
    assert model.allows(1, {"price": "$125,000"})
    assert not model.allows(1, {"price": "$12,500"})


def test_a_small_planner_takes_its_numbers_from_the_task():
    model = Small([READ, "ok"])
    play(run, ReWOO("a", tools=[read], model=model), "Read page 100,000.")
    assert model.allows(0, {"steps": [step("E1", "read", {"page": 100000})]})
    assert not model.allows(0, {"steps": [step("E1", "read", {"page": 10000})]})


def test_a_small_planner_keeps_the_guards_of_its_examples():
    guard = [{"field": "#E1", "op": "contains", "value": "price"}]
    worked = [
        step("E1", "read", {"page": 2}),
        step("E2", "read", {"page": 2, "topic": "tax"}, when=guard),
    ]
    model = Small([READ, "ok"])
    agent = ReWOO("a", tools=[read], model=model, examples=[Example("Read page 2.", worked)])
    play(run, agent, "Read page 7.")
    first, second = (
        step("E1", "read", {"page": 7}),
        step("E2", "read", {"page": 7, "topic": "fees"}),
    )
    assert model.allows(0, {"steps": [first, second | {"when": guard}]})
    assert not model.allows(0, {"steps": [first, second]})


def test_a_small_supervisor_is_not_offered_a_finished_dispatch_or_an_early_finish():
    answer = {"price": "$125,000", "notes": []}
    reader = ReWOO("reader", tools=[read], output=Price, model=Recording([READ, answer]))
    model = Small([move("reader", task="Read."), move("finish", answer=answer)])
    result = play(run, Supervisor("top", subagents=[reader], output=Price, model=model), "Go.")
    assert result.output == Price("$125,000")
    assert not model.allows(0, move("finish", answer=answer))
    assert not model.allows(1, move("reader", task="Read."))
    assert model.allows(1, move("finish", answer=answer))


def test_an_argument_on_which_the_examples_agree_is_fixed():
    examples = [Example("Go.", [call("read", page=n, topic="tax")], "ok") for n in (1, 2)]
    model = Small([json.dumps(move("finish", answer="ok"))])
    play(run, ReAct("a", tools=[read], examples=examples, model=model), "Go.")
    assert model.allows(0, move("read", page=9, topic="tax"))
    assert not model.allows(0, move("read", page=9, topic="fees"))


def test_a_worked_list_that_the_instructions_give_is_kept_whole():
    async def find(labels: list[str]) -> str:
        return "found"

    def planned(*labels):
        return {"steps": [step("E1", "find", {"labels": list(labels)})]}

    example = Example("Find it.", planned("fee", "fees")["steps"])
    for instructions, is_free in (("Try fee, then fees.", False), ("", True)):
        model = Small([planned("fee", "fees"), "ok"])
        agent = ReWOO("a", tools=[find], model=model, examples=[example], instructions=instructions)
        play(run, agent, "Find it.")
        assert model.allows(0, planned("fee", "fees"))
        assert model.allows(0, planned("fee", "cost")) == is_free
