import json
from typing import Literal

import pytest
import trio

from subagents import SelfConsistency
from supervisor import run
from tests.support import Recording, call, play


async def search(query: str) -> str:
    return f"{query} is in Peru."


def vote(samples, moves=(), **options):
    moves = iter(moves)

    def script(request):
        if request.purpose == "act":
            return next(moves)
        return samples[int(request.path.rpartition("/")[2].partition(".")[0]) - 1]

    agent = SelfConsistency("a", model=Recording(script), samples=len(samples), **options)
    return play(run, agent, "Where?")


def test_the_majority_answers_and_is_marked_as_having_no_evidence():
    result = vote(["Answer: Chile", "Hm. Answer: Peru", "So the answer is peru."])
    assert (result.output, result.answered_by, result.evidence) == ("Peru", "vote", [])
    assert "2 of 3" in result.missing[0] and "no evidence" in result.missing[0]


def test_samples_are_drawn_at_once_and_asked_to_vary():
    async def script(request):
        await trio.sleep(10)
        return str(request.varied)

    async def main():
        began = trio.current_time()
        result = await run(SelfConsistency("a", model=Recording(script)), "Go.")
        return result.output, result.usage.model_calls, trio.current_time() - began

    assert play(main) == ("True", 5, 10)


@pytest.mark.parametrize(
    ("samples", "output", "answer"),
    [
        (["**Answer: Peru**", "Answer: **Peru**", "Chile"], None, "Peru"),
        (["The Andes", "andes.", "Alps"], None, "The Andes"),
        (["7", "$1,200", "1200"], None, "$1,200"),
        ([".5", "5", "5"], None, "5"),
        (["Answer: 42.", "Answer: 42.", "41"], int, 42),
        (["Answer: YES.", "Answer: YES.", "NO"], Literal["YES", "NO"], "YES"),
        (["", "Peru", "Peru"], None, "Peru"),
    ],
)
def test_answers_are_counted_by_what_they_mean(samples, output, answer):
    assert vote(samples, output=output).output == answer


@pytest.mark.parametrize("samples", ["ABC", "AB", "AABB", ["", "", "A"]])
def test_without_a_majority_or_tools_there_is_no_answer(samples):
    result = vote(samples)
    assert (result.output, result.error.kind) == (None, "no_majority")


def test_a_weak_majority_falls_back_to_react():
    result = vote("AABCD", [call("search", query="Cusco"), "Peru"], tools=[search])
    assert (result.output, result.answered_by, result.missing) == ("Peru", "react", [])
    assert len(result.evidence) == 1


def test_react_without_an_answer_falls_back_to_a_vote():
    moves = [call("search", query=str(number)) for number in range(7)]
    result = vote("AAB", moves, tools=[search], first="react")
    assert (result.output, result.answered_by, result.evidence) == ("A", "vote", [])
    assert result.usage.model_calls == 10


def test_react_with_an_answer_takes_no_vote():
    result = vote("AAB", ["Peru"], tools=[search], first="react")
    assert (result.answered_by, result.usage.model_calls) == ("react", 1)


def test_a_small_model_must_look_before_it_answers():
    model = Recording([call("search", query="Cusco"), call("finish", answer="Peru")])
    model.constrained = True
    play(run, SelfConsistency("a", tools=[search], model=model, first="react"), "Where?")
    assert ["finish" in json.dumps(request.schema) for request in model.requests] == [False, True]


def test_a_vote_cannot_be_grounded():
    with pytest.raises(ValueError, match="no evidence"):
        SelfConsistency("a", grounded=True)
