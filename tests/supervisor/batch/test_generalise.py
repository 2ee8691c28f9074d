"""Generalising runs, and ranking choices: the pure parts of `learn`."""

import pytest

from supervisor.batch._learning._generalise import NoPlan, Parameters, generalise
from supervisor.batch._learning._ranking import rank
from supervisor.batch._learning._traces import Call, Trace

NUMBERS = (17, 28, 39)


def trace(inputs, *calls, answer="Done.", task="Go."):
    return Trace(task, inputs, calls, answer)


def order(n, **more):
    return Call("find", {"number": str(n)}, {"total": n * 10, "sku": f"S{n}x", **more})


def refund(n):
    return Call("refund", {"amount": n * 10.0}, "paid", effect=True)


def draft(make, numbers=NUMBERS, tools=None):
    return generalise([make(n) for n in numbers], tools or {})


def tools_of(made):
    return [step["tool"] for step in made.steps]


def test_inputs_and_results_become_placeholders_in_text_and_in_fields():
    def run(n):
        stock = Call("stock", {"query": f"stock of S{n}x for {n}", "page": 1}, [{"left": n + 500}])
        return trace({"order": str(n), "copies": 1}, order(n), stock, answer=str(n + 500))

    made = draft(run)
    assert [step["args"] for step in made.steps] == [
        {"number": "{{order}}"},
        {"query": "stock of {{E1.sku}} for {{order}}", "page": 1},
    ]
    assert made.output == "#E2[0].left"


def test_a_match_in_one_run_only_is_taken_for_chance():
    def run(n):
        call = Call("find", {"number": str(n), "limit": 17}, {"total": n * 10})
        return trace({"order": n}, call, answer=str(n * 10))

    assert draft(run).steps[0]["args"] == {"number": "{{order}}", "limit": 17}


def test_a_number_is_not_taken_for_the_same_digits_with_leading_zeros():
    def run(n):
        call = Call("find", {"number": f"00{n}"}, n * 10)
        return trace({"count": n, "code": f"00{n}"}, call, answer=str(n * 10))

    assert draft(run).steps[0]["args"] == {"number": "{{code}}"}


def test_dead_ends_are_dropped():
    def run(n):
        dead = [Call("find", {"number": "x"}, failed=True), Call("weather", {}, f"rain {n}x")]
        return trace({"order": str(n)}, *dead[: n % 3], order(n), answer=str(n * 10))

    assert draft(run).shapes == {"find": 3}


def test_both_sides_of_a_comparison_stay_though_each_answer_uses_one():
    def run(n):
        prices = {"north": n + 100, "south": 130}
        calls = [Call("price", {"shop": shop}, price) for shop, price in prices.items()]
        return trace({"item": n}, *calls, answer=str(min(prices.values())))

    made = draft(run)
    assert [step["args"]["shop"] for step in made.steps] == ["north", "south"]
    assert made.output is None


def test_a_typed_answer_is_read_off_whatever_order_its_calls_came_in():
    def run(n):
        calls = [Call("read", {"label": "Date"}, f"May {n}"), Call("read", {"label": "Sum"}, n * 7)]
        return trace({}, *calls[:: 1 if n % 2 else -1], answer={"date": f"May {n}", "sum": n * 7})

    made = draft(run)
    assert [step["args"]["label"] for step in made.steps] == ["Date", "Sum"]
    assert made.output == {"date": "#E1", "sum": "#E2"}


@pytest.mark.parametrize(
    "answer", [lambda n: "yes", lambda n: {"total": n * 10, "fine": True}], ids=["all", "part"]
)
def test_an_answer_that_every_sample_shared_is_left_to_the_solver(answer):
    made = draft(lambda n: trace({"order": str(n)}, order(n, ok=True), answer=answer(n)))
    assert (tools_of(made), made.output) == (["find"], None)


def test_an_effect_stays_and_waits_for_the_read_that_may_have_decided_it():
    def run(n):
        fraud = Call("screen", {"number": str(n)}, {"risk": "low"})
        return trace({"order": str(n)}, order(n), fraud, refund(n), answer=str(n * 10))

    _, screen, pay = draft(run).steps
    assert screen["expect"] == [{"field": "risk", "op": "==", "value": "low"}]
    assert (pay["args"], pay["after"]) == ({"amount": "#E1.total"}, ["E2"])


@pytest.mark.parametrize("paid", [(17, 28), (17,)], ids=["invented", "dropped"])
def test_runs_that_differ_in_their_effects_give_no_plan(paid):
    with pytest.raises(NoPlan, match="differ in their effects"):
        draft(lambda n: trace({"order": str(n)}, order(n), *[refund(n)] * (n in paid)))


def test_runs_without_the_effect_are_let_be_when_an_expectation_stops_them():
    def run(n):
        found = order(n, status="lost" if n == 39 else "delivered")
        return trace({"order": str(n)}, found, *[refund(n)] * (n != 39))

    made = draft(run)
    assert made.shapes == {"find > refund": 2, "find": 1}
    assert made.steps[0]["expect"][0]["value"] == "delivered"


def test_an_effects_arguments_are_never_guessed_or_merged():
    def run(n):
        return trace({}, Call("mail", {"to": ["bo" if n == 17 else "ada"]}, "sent", effect=True))

    with pytest.raises(NoPlan, match="to of mail, an effect, differs"):
        draft(run, tools={"mail": Parameters(frozenset({"to"}))})


def test_a_value_from_the_tasks_wording_is_asked_for_as_an_input():
    with pytest.raises(NoPlan, match="--input number=VALUE"):
        draft(lambda n: trace({}, order(n), answer=str(n * 10), task=f"Total of order {n}?"))


@pytest.mark.parametrize("column", ["Order No.", "Order #", "2024"])
def test_an_input_that_a_plan_cannot_name_is_not_learned_as_a_constant(column):
    with pytest.raises(NoPlan, match="Rename"):
        draft(lambda n: trace({column: str(n)}, order(n), answer=str(n * 10)))


def test_a_common_choice_that_hides_a_right_one_is_ranked_after_it():
    common = {0: True, 1: True, 2: True, 3: False}
    assert rank({0: common, 1: {3: True}, 2: {0: False}}) == [1, 0]


@pytest.mark.parametrize(("wrong", "order"), [(1, [0, 1]), (3, [0])])
def test_a_broad_last_resort_goes_only_if_it_is_clearly_harmful(wrong, order):
    narrow = dict.fromkeys(range(6), True)
    assert rank({0: narrow, 1: narrow | dict.fromkeys(range(6, 6 + wrong), False)}) == order


def test_a_last_resort_is_credited_with_samples_that_only_their_own_choice_matched():
    own = {n: {n: True} for n in range(4)}
    broad = dict.fromkeys(range(4), True) | dict.fromkeys(range(4, 7), False)
    assert rank(own | {9: broad}) == [0, 1, 2, 3, 9]


def test_an_earlier_order_stays_and_new_choices_go_first_only_where_that_helps():
    record = {0: {0: False}, 1: {1: True}, 2: {2: True}, 3: {0: True}}
    assert rank(record, kept=[0, 1]) == [3, 0, 1, 2]
