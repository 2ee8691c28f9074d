from benchmarks.recovery import measure
from tests.support import play


def test_replanning_completes_nearly_what_react_does_in_fewer_calls_and_is_never_wrong():
    tallies = play(measure)
    replanning, react = tallies["ReWOO with replanning"], tallies["ReAct"]
    assert replanning["completed"] >= 0.95 * react["completed"] > 150
    assert replanning["model calls"] < react["model calls"]
    assert replanning["wrong"] == 0 < tallies["Plain ReWOO"]["wrong"]
