"""With the real 135M model: in this process, and behind llama-server over HTTP."""

import json
from pathlib import Path

import pytest

from examples.contract_review import Review, reviewer
from subagents.models import ChatCompletions
from supervisor import run_sync
from tests.model_server import TINY, llama_server

SAMPLE = Path(__file__).with_name("sample_contract.txt")


@pytest.fixture(autouse=True)
def flags(tmp_path, monkeypatch):
    monkeypatch.setenv("REVIEW_FLAGS", str(tmp_path / "flags.jsonl"))
    return tmp_path / "flags.jsonl"


def review(document, model):
    return run_sync(reviewer, "Review this contract.", inputs={"document": document}, model=model)


def test_the_sample_is_reviewed_after_a_replan_and_flagged_once(flags):
    result = review(SAMPLE, f"local:{TINY}")
    assert result.output == Review("Oregon", "$184,500")
    assert [(replan.agent, replan.trigger) for replan in result.replans] == [
        ("finance", "tool_failed")
    ]
    assert json.loads(flags.read_text())["value"] == "$184,500"


def test_a_small_contract_is_not_flagged_over_http(flags, tmp_path):
    document = tmp_path / "small.txt"
    document.write_text(
        "Contract Price: $7,300\n\nThis order is governed by the laws of Ontario.\n"
    )
    with llama_server() as url:
        model = ChatCompletions("tiny", base_url=f"{url}/v1", constrained=True, window=2048)
        result = review(document, model)
    assert (result.output, result.replans) == (Review("Ontario", "$7,300"), [])
    assert result.usage.input_tokens > 1000
    assert not flags.exists()


def test_the_worked_examples_hold_none_of_the_samples_answers():
    taught = repr([agent.examples for agent in (reviewer, *reviewer.subagents)])
    assert "Oregon" not in taught and "184" not in taught
