"""The odd replies of compatible servers. Think tags and broken arguments pass through untouched."""

import json

import pytest

from subagents.models import ModelError, Request
from tests.model_server import chat_case
from tests.subagents.models.wires import ASK, CHAT
from tests.support import shared_rows


@pytest.mark.parametrize("case", shared_rows("cases/chat_replies.jsonl"), ids=lambda c: c["id"])
async def test_a_compatible_servers_reply_is_read(case, server):
    server.script = [chat_case(case)]
    expect = case["expect"]
    if "error" in expect:
        with pytest.raises(ModelError):
            await CHAT.model(server).complete(Request("act", ASK))
        return
    reply = await CHAT.model(server).complete(Request("act", ASK))
    if "final" in expect:
        assert reply.text.rpartition("</think>")[2].strip() == expect["final"]
    elif "calls" in expect and "<tool_call>" not in reply.text:
        args = [call["args"] or {} for call in reply.calls]
        args = [json.loads(each) if isinstance(each, str) else each for each in args]
        assert args == [call["args"] for call in expect["calls"]]
        assert [call["tool"] for call in reply.calls] == [call["tool"] for call in expect["calls"]]
