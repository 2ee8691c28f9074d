import json

import pytest

from subagents import ReAct
from subagents.models import ModelError, Reply
from supervisor import SupervisorError, open_runtime
from supervisor.batch import evaluate
from supervisor.batch._estimates import ratio, share
from supervisor.batch._scores import SCORES
from supervisor.testing import ScriptedModel
from tests.support import Recording, call, cli

CASES = [{"n": str(n), "expected": "yes"} for n in range(4)]
AGENTS = """
from subagents import ReAct
from supervisor.testing import ScriptedModel

good = ReAct("good", model=ScriptedModel(lambda request: "yes"))
poor = ReAct("poor", model=ScriptedModel(lambda request: "no"))

def kind(output, expected):
    return True
"""


@pytest.mark.parametrize(
    ("score", "output", "expected", "mark"),
    [
        ("exact", "The Far Isles.", "far isles", 1),
        ("exact", "$1,250.00", 1250, 1),
        ("exact", "1.25", "125", 0),
        ("exact", "-5 m", "5 m", 0),
        ("exact", "7", "007", 0),
        ("exact", "B", "A", 0),
        *[(score, "A+", "A-", 0) for score in ("exact", "f1")],
        ("exact", "C++", "C#", 0),
        ("exact", "1/2 cup", "12 cup", 0),
        ("exact", "1,5 kg", "15 kg", 0),
        ("exact", "Plan A", "Plan", 0),
        ("exact", "< 5 days", "> 5 days", 0),
        ("exact", "$5 fee", "€5 fee", 0),
        ("exact", "5% off", "5 off", 0),
        ("exact", "**O’Brien’s “Café”**", "obriens cafe\u0301", 1),
        ("exact", "It is a co-op!", "it is coop", 1),
        ("exact", "1,000 cups", "1000 cups", 1),
        ("exact", "**C++**.", "c++", 1),
        ("numeric", "12.0%", "12%", 1),
        ("numeric", "3 of 25, or 12 percent", "12%", 1),
        ("numeric", "12%", "0.12", 1),
        *[("numeric", given, "12%", 0) for given in ("13%", "–12%", "10 to 12%", "minus 12%")],
        ("exact", "10² m", "102 m", 0),
        ("exact", "-$5 million", "$5 million", 0),
        ("exact", "A, B", "B", 0),
        ("exact", "x != 5", "x = 5", 0),
        ("exact", "**42**", "42", 1),
        ("exact", "5kg,red", "5 kg, red", 1),
        ("numeric", "It is 3.142", "3.142", 1),
        ("numeric", "3.142", 3142, 0),
        ("numeric", "$5", "€5", 0),
        ("exact", {"a": 1, "b": 2, "c": 3}, {"a": 1, "b": 3}, 0.5),
        ("f1", "Marlow Bay harbour", "the Marlow Bay", 0.8),
        ("f1", "yes it is", "yes", 0),
        ("numeric", "It is RM 9.00.", "9", 1),
        ("numeric", "9.01", "9", 0),
        ("numeric", "$9 or $10", "9", 0),
        ("numeric", None, "9", 0),
    ],
)
def test_scores(score, output, expected, mark):
    assert SCORES[score](output, expected) == pytest.approx(mark)


def test_intervals_are_the_textbook_ones():
    wilson, student = share([1] * 8 + [0] * 2), ratio(range(1, 11), [1] * 10)
    assert (wilson.low, wilson.high) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert (student.low, student.high) == pytest.approx((3.334, 7.666), abs=1e-3)
    assert ratio([3], [1]).low is None and ratio([3, 4], [0, 0]) is None


async def test_a_completed_task_bears_the_cost_of_the_failed_ones():
    def script(request):
        fails = "fail" in request.messages[-1]["content"] or request.turn
        return Reply("yes", [call("absent") | {"id": "1"}] * bool(fails), input_tokens=5, cost=1.0)

    cases = [{"do": "fail", "expected": "yes"}, {"expected": "yes"}, {"expected": "no"}]
    agent = ReAct("a", model=ScriptedModel(script))
    [standing] = await evaluate([agent], "Go.", cases, budget={"model_calls": 1})
    assert (standing.completion.value, standing.accuracy.value) == (2 / 3, 1 / 3)
    assert (standing.cost_per_attempt.value, standing.cost_per_completed.value) == (1, 1.5)


@pytest.mark.parametrize(("other", "accuracy"), [("1.250,50", 0.5), ("1,250.50", 0)])
async def test_the_other_expected_answers_say_what_a_point_means(other, accuracy):
    agent = ReAct("a", model=ScriptedModel(lambda _: "12000"))
    cases = [{"expected": other}, {"expected": "12.000"}]
    [standing] = await evaluate([agent], "Go.", cases, score="numeric")
    assert standing.accuracy.value == accuracy


async def test_an_unknown_price_is_not_taken_for_free():
    [standing] = await evaluate(
        [ReAct("a", model=ScriptedModel(lambda _: Reply("yes")))], "", CASES
    )
    assert standing.cost_per_attempt is None


async def test_no_agent_sees_the_expected_field_nor_what_is_beside_the_answer_in_it():
    model, cases = (
        Recording(["Oslo"]),
        [{"q": "Where?", "label": {"city": "Oslo", "hint": "fjord"}}],
    )
    agents = [ReAct("a", model=model)]
    [standing] = await evaluate(agents, "Say.", cases, expected="label.city")
    assert standing.accuracy.value == 1
    assert "Where?" in model.told(0) and "fjord" not in model.told(0)


async def test_agents_of_one_name_are_each_run_afresh(store):
    agents = [
        ReAct("a", model=ScriptedModel([reply] * 4)) for reply in ("yes", ModelError("Down."))
    ]
    standings = await evaluate(agents, "Go.", CASES, store=store)
    assert [(s.agent, s.accuracy.value) for s in standings] == [("a (1)", 1), ("a (2)", 0)]


async def test_a_case_without_an_answer_is_found_before_any_model_is_asked():
    model = Recording([])
    with pytest.raises(SupervisorError, match="Case 5 has no field 'expected'; it has answer"):
        await evaluate([ReAct("a", model=model)], "Go.", [*CASES, {"answer": 1}])
    assert model.requests == []


@pytest.mark.parametrize("field", ["expected", "typo"])
async def test_a_task_can_name_only_what_the_agent_is_given(field):
    model = Recording([])
    with pytest.raises(SupervisorError, match=f"Case 1 .*{field}.*: n"):
        await evaluate([ReAct("a", model=model)], f"Say {{{{{field}}}}}.", CASES)
    assert model.requests == []


async def test_a_blank_answer_is_left_to_a_scorer_of_ones_own():
    agents, cases = [ReAct("a", model=ScriptedModel(["x"]))], [{"n": 1, "expected": ""}]
    with pytest.raises(SupervisorError, match="Case 1 has nothing in 'expected'"):
        await evaluate(agents, "Go.", cases)
    [standing] = await evaluate(agents, "Go.", cases, score=lambda output, expected: True)
    assert standing.accuracy.value == 1


async def test_agents_are_compared_on_postgres(database):
    agents = [ReAct(word, model=ScriptedModel([word] * 4)) for word in ("yes", "no")]
    standings = await evaluate(agents, "Go.", CASES, store=database)
    assert [(s.completion.value, s.accuracy.value) for s in standings] == [(1, 1), (1, 0)]
    async with open_runtime(store=database) as runtime:
        assert (await runtime.get(standings[1].attempts[0].run_id)).output == "no"


@pytest.mark.parametrize("score", [lambda o, e: 7, lambda o, e: None, lambda o, e: 1 / 0])
async def test_a_broken_scorer_is_reported_and_not_counted(score):
    with pytest.raises(SupervisorError, match="The scorer"):
        await evaluate([ReAct("a", model=ScriptedModel(["x"]))], "Go.", CASES[:1], score=score)


def command(folder, *flags):
    (folder / "a.py").write_text(AGENTS)
    (folder / "cases.csv").write_text("n,expected\n1,yes\n2,yes\n")
    common = ["--cases", "cases.csv", "--task", "<b>Go</b>", "--min-accuracy", "80%"]
    return cli("eval", "a.py:good", "a.py:poor", *common, *flags, cwd=folder)


def test_the_gate_fails_and_the_table_and_the_chart_are_still_made(tmp_path):
    done = command(tmp_path, "--html", "chart.html")
    assert done.returncode == 1 and "accuracy of poor is 0.0%" in done.stderr
    page = (tmp_path / "chart.html").read_text()
    for text in (done.stdout, page):
        assert "100.0% (34.2% to 100.0%)" in text and "scripted" in text
    assert "&lt;b&gt;Go" in page and "<b>" not in page


def test_the_users_own_scorer_decides_and_json_holds_every_attempt(tmp_path):
    done = command(tmp_path, "--score", "a.py:kind", "--json", "--limit", "1")
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"]) == (0, True)
    assert [attempt["output"] for attempt in report["agents"][1]["attempts"]] == ["no"]
