import json
import sys

import httpx

from tests.support import ROOT, serving


def test_a_refund_is_streamed_approved_and_paid_under_uvicorn(tmp_path):
    ledger = tmp_path / "ledger.jsonl"
    env = {"REFUND_LEDGER": str(ledger), "SUPERVISOR_STORE": str(tmp_path / "runs.db")}
    command = [sys.executable, "-m", "uvicorn", "examples.fastapi_service:app", "--port"]
    with (
        serving(command, ROOT, env) as url,
        httpx.Client(base_url=url, timeout=60, trust_env=False) as web,
    ):
        run = "/runs/" + web.post("/runs", json={"task": "Order 17 came broken."}).json()["run_id"]
        kinds = [
            line[7:]
            for line in web.get(f"{run}/events").text.split("\n")
            if line.startswith("event")
        ]
        assert {"replan", "request"} <= set(kinds) and kinds[-1] == "stopped"
        [request] = web.get(run).json()["pending"]
        decision = f"{run}/requests/{request['id']}"
        assert web.post(decision, json={"approve": True, "by": "me"}).json()["status"] == "done"
        assert web.post(decision, json={"approve": True, "by": "me"}).status_code == 409
        assert web.get("/runs/nothing/events").status_code == 404
    assert [json.loads(line)["amount"] for line in ledger.read_text().splitlines()] == [10, 89]
