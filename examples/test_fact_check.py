from examples.fact_check import checker
from examples.test_multi_hop import LIBRARY
from supervisor.testing import ScriptedModel, check_recovery, simulate
from tests.support import call

CLAIM = "Mirela Ostrand was born in Keldmoor."


def test_a_verdict_comes_from_react_under_any_faults():
    def invariant(result):
        assert result.status != "done" or (result.output, result.answered_by) == (
            "SUPPORTS",
            "react",
        )

    def build():
        return checker, invariant

    model = ScriptedModel(
        lambda r: "SUPPORTS" if r.turn else call("search", query="Mirela Ostrand")
    )
    check_recovery(build, CLAIM, inputs=LIBRARY, model=model, examples=30, max_faults=2)


def test_a_search_that_never_ends_falls_back_to_a_vote_that_says_it_has_no_evidence():
    def script(request):
        return (
            call("search", query=f"page {request.turn}") if request.purpose == "act" else "REFUTES"
        )

    result = simulate(checker, CLAIM, inputs=LIBRARY, model=ScriptedModel(script))
    assert (result.output, result.answered_by, result.evidence) == ("REFUTES", "vote", [])
