import json

from tests.support import ROOT, cli

EXAMPLE = ROOT / "examples/mcp_agent.py"


def test_low_stock_is_reordered_once_a_person_approves(tmp_path):
    asked = cli("run", EXAMPLE, "Go.", "--input", "item=washer", "--json", cwd=tmp_path)
    waiting = json.loads(asked.stdout)
    [request] = waiting["pending"]
    assert (request["tool"], request["evidence"][0]["result"]) == ("reorder", 3)
    done = json.loads(
        cli("approve", waiting["run_id"], request["id"], "--json", cwd=tmp_path).stdout
    )
    assert done["evidence"][-1]["result"] == "Ordered 50 of washer, which makes 53."
    assert (done["status"], done["usage"]["model_calls"]) == ("done", 0)
