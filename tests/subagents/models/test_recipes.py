"""Each recipe in docs/providers.md sends its request to the path that the provider documents.

Only the path of a base URL is used. Every request goes to a server on loopback.
"""

import re
from urllib.parse import urlsplit

import pytest

from subagents.models import Request
from subagents.models._spec import resolve
from tests.subagents.models.wires import ANTHROPIC, ASK, CHAT, RESPONSES, Said
from tests.support import ROOT

KEY = "the-key"
BEARER = {"authorization": f"Bearer {KEY}"}
# These come from the providers' own docs and SDKs, not from the page.
DOCUMENTED = {
    ("Azure OpenAI", "ChatCompletions"): ("/openai/v1/chat/completions", BEARER),
    ("Azure OpenAI", "Responses"): ("/openai/v1/responses", BEARER),
    ("Gemini", "ChatCompletions"): ("/v1beta/openai/chat/completions", BEARER),
    ("Amazon Bedrock", "ChatCompletions"): ("/openai/v1/chat/completions", BEARER),
    ("Claude on Bedrock", "Anthropic"): ("/anthropic/v1/messages", {"x-api-key": KEY}),
    ("OpenRouter", "ChatCompletions"): ("/api/v1/chat/completions", BEARER),
    ("Groq", "ChatCompletions"): ("/openai/v1/chat/completions", BEARER),
    ("Mistral", "ChatCompletions"): ("/v1/chat/completions", BEARER),
    ("DeepSeek", "ChatCompletions"): ("/chat/completions", BEARER),
    ("vLLM", "ChatCompletions"): ("/v1/chat/completions", BEARER),
}
# Each client's wire, the prefix of its spec, and the prefix of its environment variables.
CLIENTS = {
    "ChatCompletions": (CHAT, "openai", "OPENAI"),
    "Responses": (RESPONSES, "responses", "OPENAI"),
    "Anthropic": (ANTHROPIC, "anthropic", "ANTHROPIC"),
}
# Providers' names for models hold slashes, dots and colons.
NAME = "maker/family.model-1:0"


def base_paths():
    """The path of each base URL in the page's table, by provider and client."""
    page = (ROOT / "docs" / "providers.md").read_text("utf-8")
    rows = re.findall(r"^\| ([^|]+) \| ([^|]+) \| `(http[^`]+)` \|", page, re.M)
    return {
        (provider, client): urlsplit(url).path
        for provider, clients, url in rows
        for client in re.findall(r"`(\w+)`", clients)
    }


def test_every_recipe_is_checked():
    assert base_paths().keys() == DOCUMENTED.keys()


@pytest.mark.parametrize("given_as", ["object", "spec"])
@pytest.mark.parametrize(("provider", "client"), DOCUMENTED)
async def test_a_recipe_uses_the_documented_path_and_key_header(
    server, monkeypatch, provider, client, given_as
):
    wire, prefix, variables = CLIENTS[client]
    base_url = server.url + base_paths()[provider, client]
    if given_as == "object":
        model = wire.client(NAME, base_url=base_url, api_key=KEY)
    else:
        monkeypatch.setenv(f"{variables}_BASE_URL", base_url)
        monkeypatch.setenv(f"{variables}_API_KEY", KEY)
        model = resolve(f"{prefix}:{NAME}")
    assert server.url in repr(model)
    server.script = [wire.body(Said("Hello."))]
    await model.complete(Request("act", ASK))
    [sent] = server.requests
    with_key = {name: value for name, value in sent.headers.items() if KEY in value}
    assert (sent.path, with_key) == DOCUMENTED[provider, client]
    assert sent.body["model"] == NAME


async def test_the_anthropic_version_that_aws_documents_can_be_set(server):
    server.script = [ANTHROPIC.body(Said("Hello."))]
    model = ANTHROPIC.model(server, headers={"anthropic-version": "2023-06-01"})
    await model.complete(Request("act", ASK))
    assert server.requests[0].headers["anthropic-version"] == "2023-06-01"
