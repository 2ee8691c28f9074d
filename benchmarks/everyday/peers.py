"""Running the tasks through other frameworks, in an environment of their own, on the same model."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.everyday.sets import Attempt
from benchmarks.peers import environments
from benchmarks.peers.frameworks import FRAMEWORKS
from benchmarks.peers.processes import VARIABLES

PEERS = ("pydantic-ai", "smolagents-code", "smolagents-tools")
PINS = (*FRAMEWORKS["pydantic_ai"].pins, FRAMEWORKS["smolagents"].pins[0])
# SmolLM3's own template leaves out the calls of earlier turns, which would hold the peers back.
# These parts of it are replaced, so that calls and results stand as `Local` writes them.
TEMPLATE_REPAIRS = {
    """{{- content.lstrip("\\n") + "<|im_end|>\\n" -}}""": """{{- content.lstrip("\\n") -}}
        {%- for call in message.tool_calls or [] -%}
            {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' -}}
            {{- call.function.arguments | tojson -}}{{- '}\\n</tool_call>' -}}
        {%- endfor -%}
        {{- "<|im_end|>\\n" -}}""",
    '"user\\n"  + content +': '"user\\n<tool_response>\\n" + content + "\\n</tool_response>" +',
    "(tool | string)": "(tool | tojson)",
}


def _local_server(repo):
    """Start llama.cpp's server on loopback. Returns it, and the variables that point to it."""
    import gguf
    import xllamacpp

    from subagents.models._weights import fetch

    weights, key, params = fetch(repo), secrets.token_urlsafe(), xllamacpp.CommonParams()
    if "SmolLM3" in weights.name:
        template = gguf.GGUFReader(weights).fields["tokenizer.chat_template"].contents()
        for old, new in TEMPLATE_REPAIRS.items():
            assert old in template, f"The template no longer has {old}"
            template = template.replace(old, new)
        params.chat_template = template
    params.model.path, params.n_ctx, params.verbosity = str(weights), 16_384, -1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = os.cpu_count()
    params.enable_reasoning = 0
    params.hostnames, params.api_keys, params.cors_origins = ["127.0.0.1"], [key], ""
    server = xllamacpp.Server(params)
    return server, {"OPENAI_BASE_URL": f"{server.listening_address}/v1", "OPENAI_API_KEY": key}


def attempts_of(agent, set_name, spec, only):
    provider, _, name = spec.partition(":")
    if provider == "local":
        _server, access = _local_server(name or None)  # It stops when this function returns.
    elif provider == "openai":
        access = {key: value for key, value in os.environ.items() if key.startswith("OPENAI_")}
    else:
        sys.exit("The peers take local:REPO or openai:NAME. Set OPENAI_BASE_URL for other hosts.")
    environments.install("everyday", (*PINS, "--editable", str(environments.ROOT)))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "attempts.json")
        command = [environments.python("everyday"), "-m", "benchmarks.everyday.peer_agents"]
        command += [agent, set_name, name or provider, out, *(only or ())]
        subprocess.run(command, cwd=environments.ROOT, env=VARIABLES | access, check=True)
        return [Attempt(*fields) for fields in json.loads(out.read_text())]
