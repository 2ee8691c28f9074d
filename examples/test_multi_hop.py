from pathlib import Path

from examples.multi_hop import researcher
from supervisor.testing import ScriptedModel, ToolFault, simulate
from tests.support import call

LIBRARY = {"folder": str(Path(__file__).with_name("library"))}


def test_a_guess_is_sent_back_and_the_answer_cites_its_passage():
    script = [
        call("search", query="The Salt Orchard"),
        "Marlow Bay",
        call("search", query="Mirela Ostrand"),
        call("finish", answer="Port Ansel"),
    ]
    result = simulate(
        researcher,
        "Where was the author of The Salt Orchard born?",
        inputs=LIBRARY,
        model=ScriptedModel(script),
        faults=[ToolFault("fail_before", "search")],
    )
    assert result.output == "Port Ansel"
    assert [item["args"] for item in result.evidence] == [{"query": "Mirela Ostrand"}]
