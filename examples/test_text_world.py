import json

from examples.text_world import housekeeper
from supervisor.testing import Crash, ScriptedModel, simulate
from tests.support import call

MOVES = ["go sink", "go desk", "take mug", "go sink", "wash mug", "go shelf", "put mug"]


def test_an_action_can_be_taken_again_and_a_crash_repeats_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ScriptedModel([*(call("act", command=move) for move in MOVES), "Done."])
    crash = Crash("before", "tool housekeeper/5/act")
    result = simulate(housekeeper, "Put a clean mug on the shelf.", model=model, faults=[crash])
    world = json.loads((tmp_path / ".supervisor/worlds/simulated.json").read_text())
    assert (world["things"]["mug"], world["clean"]) == ("shelf", ["mug"])
    assert (result.status, len(result.story), result.usage.tool_calls) == ("done", 1, 7)
