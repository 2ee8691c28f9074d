"""What middleware did, as `supervisor show` prints it."""

import pytest

from subagents import Denied
from supervisor import run_sync
from tests.supervisor.world import actor, payer
from tests.support import call, cli


@pytest.mark.slow
def test_each_change_is_marked(store, tmp_path):
    async def meddle(call, proceed):
        match call.args.get("to"), call.path:
            case ("denied", _) | (_, "clerk/2"):
                raise Denied("No.")
            case "skipped", _:
                return "Fine."
            case "capped", _:
                call = call.replace(args=call.args | {"amount": 2})
        return await proceed(call)

    turn = [call("pay", to=to, amount=5) for to in ("denied", "skipped", "capped")]
    run_sync(actor([payer([])], turn, middleware=[meddle]), "Go.", store=store, run_id="r")
    shown = cli("show", "r", "--store", store, cwd=tmp_path).stdout
    for words in "denied: No.", "did not run", "changed amount=5.0 to", "model call denied: No.":
        assert words in shown
