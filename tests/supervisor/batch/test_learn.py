"""`learn`, through the real runtime."""

import dataclasses
import json
import re

import pytest

from subagents import ReAct, ReWOO, tool
from subagents.models import ModelError
from subagents.tools import llm, search_document
from supervisor import Supervisor, SupervisorError, run
from supervisor.batch import learn
from supervisor.batch._learning._planned import exploring, under_plan
from tests.support import Recording, call, cli, shared_rows

TASK = "What is it worth?"


def reader(*labels, **options):
    """Tries the labels in turn."""

    def script(request):
        last = request.messages[-1]
        if request.purpose == "solve":
            return last["content"].split("noted: ")[1].split("\n")[0]
        if last["role"] == "tool" and not last["failed"]:
            return json.loads(last["content"])["value"]
        if request.turn == len(labels):
            return "unknown"
        return call("search_document", labels=labels[request.turn], amount=True)

    return ReAct("reader", tools=[search_document], model=Recording(script), **options)


def papers(*labels):
    return [{"text": f"{label}: ${n}5.00", "worth": f"{n}5"} for n, label in enumerate(labels, 1)]


def labels_of(learned):
    return learned.plan["steps"][0]["args"]["labels"]


async def taught(agent, samples, **options):
    return await learn(agent, TASK, samples, **{"expected": "worth", "hold_out": 0} | options)


async def test_a_learned_plan_answers_with_no_model_call_and_falls_back_on_a_misfit(tmp_path):
    agent = reader("Price", "Value", "Fee")
    await taught(agent, papers("Price", "Value", "Price"), out=tmp_path / "p.json")
    assert not any("worth:" in str(request.messages) for request in agent.model.requests)
    saved = ReWOO(
        "reader", tools=agent.tools, model=agent.model, plan=tmp_path / "p.json", on_failure="react"
    )
    fits = await run(saved, TASK, inputs={"text": "Value: $7.00"})
    assert (fits.output, fits.usage.model_calls) == ("$7.00", 0)
    other = await run(saved, TASK, inputs={"text": "Fee: $8.00"})
    assert (other.output, other.answered_by) == ("$8.00", "react")


async def test_a_sample_that_the_explorer_got_wrong_still_puts_the_right_label_first():
    both = {"text": "Price: $1.00\nValue: $99.00", "worth": "99"}
    learned = await taught(reader("Price", "Value"), [*papers("Price", "Price", "Value"), both])
    assert (learned.succeeded, labels_of(learned)) == (3, ["Value", "Price"])


async def test_held_out_samples_teach_nothing_and_are_reported():
    samples = papers("Price", "Price", "Price", "Fee", "Price", "Price")
    samples[5]["worth"] = "1"
    learned = await taught(reader("Price", "Fee"), samples, hold_out=0.5)
    trial = learned.held_out
    assert labels_of(learned) == ["Price"]
    assert (trial.samples, trial.right, trial.wrong, trial.fell_back) == (3, 1, 1, 1)
    assert "no amount after 'Price'" in trial.misses[0]


async def test_what_stored_fallbacks_found_is_folded_in(tmp_path):
    agent, out, store = reader("Price", "Fee"), tmp_path / "p.json", tmp_path / "db"
    first = await taught(agent, papers("Price"), out=out)
    await run(first.agent, TASK, inputs={"text": "Fee: $8.00"}, store=store)
    second = await learn(agent, store=store, out=out)
    assert (labels_of(second), second.plan["learned"]["revision"]) == (["Price", "Fee"], 2)
    assert json.loads(out.read_text()) == second.plan


async def test_a_plan_is_learned_and_added_to_on_postgres(tmp_path, database):
    agent, out = reader("Price", "Fee"), tmp_path / "p.json"
    first = await taught(agent, papers("Price", "Price"), out=out, store=database)
    await run(first.agent, TASK, inputs={"text": "Fee: $8.00"}, store=database)
    second = await learn(agent, store=database, out=out, hold_out=0)
    assert (labels_of(second), second.seen.right) == (["Price", "Fee"], 3)


async def test_a_persons_edits_are_not_overwritten_unasked_and_survive_folding(tmp_path):
    agent, out = reader("Price", "Fee"), tmp_path / "p.json"
    await taught(agent, papers("Price"), out=out)
    out.write_text(edited := out.read_text().replace('["Price"]', '["Cost", "Price"]'))
    with pytest.raises(SupervisorError, match="edited by hand"):
        await taught(agent, papers("Fee"), out=out)
    assert out.read_text() == edited
    assert labels_of(await taught(agent, papers("Fee"), out=out, force=True)) == [
        "Cost",
        "Price",
        "Fee",
    ]
    with pytest.raises(SupervisorError, match="edited by hand"):
        await taught(agent, papers("Fee"), out=out, fresh=True)


async def test_a_file_that_is_no_plan_is_not_written_over_even_by_force(tmp_path):
    out = tmp_path / "samples.jsonl"
    out.write_text(text := "".join(f"{json.dumps(row)}\n" for row in papers("Price", "Price")))
    with pytest.raises(SupervisorError, match="is not a plan"):
        await taught(reader("Price"), out, out=out, fresh=True, force=True)
    assert out.read_text() == text


async def test_a_task_that_names_no_field_of_the_samples_is_refused():
    agent = reader("Price")
    with pytest.raises(SupervisorError, match=r"Sample 1 .*\{\{txet\}\}"):
        await learn(agent, "Read {{txet}}.", papers("Price"))
    assert not agent.model.requests


async def test_stored_runs_that_no_sample_labels_are_not_taken_for_right(tmp_path):
    agent, samples, store = reader("Price", "Fee"), papers("Price", "Fee"), tmp_path / "db"
    for sample in samples:
        await run(agent, TASK, inputs={"text": sample["text"]}, store=store)
    with pytest.raises(SupervisorError, match="No stored run has the inputs"):
        await learn(agent, None, [samples[0] | {"id": 1}], expected="worth", store=store)
    learned = await learn(agent, None, samples[:1], expected="worth", store=store)
    assert "1 of the 2 runs" in learned.notes[0]


async def test_an_outage_that_several_samples_meet_is_one_error():
    agent = ReAct("a", tools=[search_document], model=Recording([ModelError("Down.")] * 9))
    with pytest.raises(SupervisorError, match="Down"):
        await taught(agent, papers(*["Price"] * 8))


def test_an_outage_is_a_failure_and_not_bad_usage(tmp_path):
    (tmp_path / "a.py").write_text(
        "from subagents import ReAct\n"
        "from subagents.models import ModelError\n"
        "from subagents.tools import calc\n"
        "from supervisor.testing import ScriptedModel\n"
        "agent = ReAct('a', tools=[calc], model=ScriptedModel([ModelError('Down.')] * 9))\n"
    )
    (tmp_path / "rows.csv").write_text("sum\n1+1\n2+2\n")
    done = cli("learn", "a.py", "Go.", "--inputs", "rows.csv", "--json", cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["plan"]) == (1, None)


async def test_nothing_is_written_when_no_run_was_right(tmp_path):
    with pytest.raises(SupervisorError, match="None of the 1 runs succeeded"):
        await taught(reader("Fee"), papers("Price"), out=tmp_path / "p.json")
    assert not list(tmp_path.iterdir())


async def test_stored_runs_are_labelled_by_samples_and_other_tasks_are_left_out(tmp_path):
    agent, samples = reader("Price", "Fee"), papers("Price", "Price", "Fee")
    samples[2]["worth"] = "1"
    for sample in samples:
        await run(agent, TASK, inputs={"text": sample["text"]}, store=tmp_path / "db")
    await run(agent, "What is the fee?", inputs={"text": "Fee: $3.00"}, store=tmp_path / "db")
    learned = await learn(agent, None, samples, expected="worth", store=tmp_path / "db")
    assert (learned.runs, learned.succeeded, labels_of(learned)) == (3, 2, ["Price"])
    assert "other tasks" in learned.notes[0]


class Shop:
    """Refunding an order changes what a later look at it gives."""

    def __init__(self):
        self.paid = []

        async def find(number: int) -> dict:
            status = "refunded" if number * 10 in self.paid else "delivered"
            return {"status": status, "total": number * 10}

        @tool(effect=True)
        async def refund(amount: float) -> str:
            self.paid.append(amount)
            return f"slip-{amount + 1:g}"

        def script(request):
            last = request.messages[-1]["content"]
            if request.turn == 0:
                return call("find", number=int(re.search(r"order: (\d+)", last)[1]))
            return call("refund", amount=json.loads(last)["total"]) if request.turn == 1 else last

        self.agent = ReAct("clerk", tools=[find, refund], model=Recording(script))
        self.orders = [{"order": number} for number in (2, 3, 4, 5)]


async def test_exploring_performs_effects_only_when_allowed_and_never_on_held_out_samples():
    shop = Shop()
    with pytest.raises(SupervisorError, match="--allow-effects"):
        await learn(shop.agent, "Refund it.", shop.orders)
    assert shop.paid == []
    learned = await learn(shop.agent, "Refund it.", shop.orders, allow_effects=True)
    assert (sorted(shop.paid), learned.held_out.untried) == ([20, 30, 40], 1)


async def test_a_trial_on_stored_runs_replays_their_effects(tmp_path):
    shop = Shop()
    for inputs in shop.orders:
        await run(shop.agent, "Refund it.", inputs=inputs, store=tmp_path / "db")
    learned = await learn(shop.agent, store=tmp_path / "db")
    assert (learned.held_out.right, len(shop.paid)) == (1, 4)
    assert (await run(learned.agent, "Refund it.", inputs={"order": 9})).output == "slip-91"


@dataclasses.dataclass
class Bill:
    total: float


@pytest.mark.parametrize(("sign", "calls"), [("", 0), ("$", 1)])
async def test_a_typed_output_needs_a_solver_only_if_the_results_do_not_fit_it(sign, calls):
    def script(request):
        if request.purpose == "act" and request.turn == 0:
            return call("search_document", labels="Price")
        return {"total": float(re.findall(r"\d+\.\d+", request.messages[-1]["content"])[-1])}

    agent = ReAct("reader", tools=[search_document], model=Recording(script), output=Bill)
    learned = await learn(agent, TASK, [{"text": f"Price: {sign}{n}.50"} for n in range(2, 6)])
    result = await run(learned.agent, TASK, inputs={"text": f"Price: {sign}9.25"})
    assert (result.output, result.usage.model_calls) == (Bill(9.25), calls)
    assert learned.held_out.right == 1


async def test_a_models_reading_is_learned_as_a_step():
    def script(request):
        last = request.messages[-1]["content"]
        if request.purpose == "read":
            return last.split()[-1].upper()
        return last if request.turn else call("llm", prompt=f"Shout {last.split()[-1]}")

    agent = ReAct("crier", tools=[llm], model=Recording(script))
    learned = await learn(agent, "Go.", [{"word": word} for word in ("ab", "cd", "ef")])
    assert learned.plan["steps"][0]["args"] == {"prompt": "Shout {{word}}"}


async def test_a_list_whose_items_must_all_hold_is_not_cut_down():
    async def count(shop: int, tags: list[str]) -> int:
        return shop * 10 + ("red" in tags) + (shop == 9 and "large" in tags)

    def script(request):
        last = request.messages[-1]["content"]
        return last if request.turn else call("count", shop=int(last[-1]), tags=["red", "large"])

    agent = ReAct("counter", tools=[count], model=Recording(script))
    learned = await learn(agent, "Count.", [{"shop": shop} for shop in (2, 3, 4)])
    assert learned.plan["steps"][0]["args"]["tags"] == ["red", "large"]


async def test_a_score_of_ones_own_need_only_cope_with_answers():
    def score(output, expected):
        return float(output.strip("$")) == float(expected)

    learned = await taught(reader("Price"), papers("Price", "Price"), score=score)
    assert learned.plan["output"] == "#E1.value"


async def test_the_fallback_keeps_the_agents_own_limits():
    learned = await taught(reader("Price", "Cost", "Fee", max_steps=2), papers("Price"))
    result = await run(learned.agent, TASK, inputs={"text": "Fee: $8.00"})
    assert "limit of 2 steps" in result.error.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expected": "value"}, "Name one of: text, worth"),
        ({"score": "near"}, "no score 'near'"),
        ({"hold_out": 1}, "share held out"),
        ({"out": "no/such/folder/p.json"}, "cannot be written"),
        ({"plan": "absent.json"}, "cannot be read"),
    ],
)
async def test_a_mistake_is_named_before_any_model_call(options, message):
    agent = reader("Price")
    with pytest.raises((SupervisorError, ValueError), match=message):
        await taught(agent, papers("Price"), **options)
    assert not agent.model.requests


async def test_a_supervisor_is_told_to_learn_a_subagent():
    with pytest.raises(ValueError, match=r"FILE\.py:reader"):
        await taught(Supervisor("desk", subagents=[reader("Price")]), papers("Price"))


async def test_a_plan_from_40_receipts_reads_most_others_in_a_tenth_of_the_tokens():
    from benchmarks.receipts import measure

    _, size, plan, react = await measure(shared_rows("data/invoices/receipts.jsonl"), seed=0)
    assert plan["right by plan"] >= 0.75 * size
    assert 0 < 10 * plan["tokens"] <= react["tokens"]


async def test_rewoo_spends_fewer_tokens_than_react_on_the_recorded_calls():
    from benchmarks.tokens import measure

    recordings = shared_rows("data/recorded/trajectories.jsonl")
    figures = await measure([r for r in recordings if r["outcome"] == "correct"], shots=0)
    _, react, _, rewoo, calls = map(sum, zip(*figures, strict=True))
    assert rewoo < react and calls == 2 * len(figures) == 100


@pytest.mark.parametrize("kind", [ReAct, ReWOO])
async def test_a_fallback_gets_the_instructions_that_a_function_makes(kind):
    broken = {"steps": [{"id": "E1", "tool": "search_document", "args": {"labels": "Nothing"}}]}
    model = Recording(lambda request: broken if request.purpose == "plan" else "unknown")
    options = {"on_failure": "react"} if kind is ReWOO else {}
    agent = kind(
        "reader",
        tools=[search_document],
        model=model,
        instructions=lambda _: "Be exact.",
        **options,
    )
    exploring(agent)  # This is the first thing that `learn` does with an agent.
    await run(agent if kind is ReWOO else under_plan(agent, broken), TASK, inputs={"text": "None."})
    prompts = [r.messages[0]["content"] for r in model.requests if r.purpose == "act"]
    assert prompts and all("Be exact." in prompt for prompt in prompts)
