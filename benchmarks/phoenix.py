"""Checks that a real Arize Phoenix shows the contract review as one tree, with its tokens.

Phoenix is under the Elastic licence and takes about 660 MB, so it gets an environment of its own
in .tools/phoenix. Its web port is on loopback, but its gRPC port listens on every address for as
long as this runs.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx

ROOT = Path(__file__).resolve().parent.parent
HOME = ROOT / ".tools" / "phoenix"
PACKAGES = [
    "arize-phoenix==20.26.*",
    "opentelemetry-sdk<1.46",
    "opentelemetry-instrumentation>=0.60b0",
]
SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}
REVIEW = ["examples/contract_review.py", "Review this contract."]
DOCUMENT = "document=examples/sample_contract.txt"
KINDS = {
    "invoke_agent": "AGENT",
    "chat": "LLM",
    "execute_tool": "TOOL",
    "plan": "CHAIN",
    "send": "CHAIN",
    "process": "CHAIN",
}
# What the trace's page shows as its total. Agents repeat their calls' tokens, and must not add in.
TOTALS = """query($id: String!) { getSpanByOtelId(spanId: $id) {
    cumulativeTokenCountPrompt cumulativeTokenCountCompletion } }"""


def install():
    if (HOME / "bin" / "phoenix").exists():
        return
    print(f"Installing Phoenix in {HOME.relative_to(ROOT)}", file=sys.stderr)
    subprocess.run([sys.executable, "-m", "venv", HOME], check=True)
    python = HOME / "bin" / "python"
    uv = shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent)
    pip = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
    subprocess.run([*pip, "-q", *PACKAGES], check=True)


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as web, socket.create_server(("127.0.0.1", 0)) as b:
        return web.getsockname()[1], b.getsockname()[1]


def environment(**settings):
    """Without the caller's own settings, which could send the trace or the data elsewhere."""
    foreign = ("OTEL_", "PHOENIX_", "TRACEPARENT")
    return {k: v for k, v in os.environ.items() if not k.startswith(foreign)} | settings


def wait_until(ready, seconds, what):
    deadline = time.monotonic() + seconds
    while not (found := ready()):
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what} after {seconds} s.")
        time.sleep(1)
    return found


@contextlib.contextmanager
def phoenix(folder):
    port, grpc = free_ports()
    ports = {"PHOENIX_PORT": str(port), "PHOENIX_GRPC_PORT": str(grpc)}
    env = environment(**SETTINGS, **ports, PHOENIX_WORKING_DIR=str(folder))
    log = folder / "phoenix.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [HOME / "bin" / "phoenix", "serve"], env=env, stdout=output, stderr=output
        )

    def is_up():
        if server.poll() is not None:
            sys.exit(f"Phoenix stopped:\n{log.read_text()[-3000:]}")
        with contextlib.suppress(httpx.TransportError):
            return client.get("/healthz").is_success

    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False
        ) as client:
            wait_until(is_up, 400, "Phoenix")
            yield client
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()


def review(client, folder):
    command = [sys.executable, "-m", "supervisor", "run", *REVIEW, "--input", DOCUMENT]
    env = environment(
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=str(client.base_url.join("/v1/traces")),
        OTEL_INSTRUMENTATION_GENAI_CAPTURE_CONTENT="SPAN_ONLY",
    )
    options = ["--json", "--store", folder / "runs.db"]
    done = subprocess.run([*command, *options], cwd=ROOT, env=env, stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"The review exited with status {done.returncode}.")
    return json.loads(done.stdout)


def read_spans(client):
    """Phoenix stores them a little after it has answered. The root is the last to be sent."""
    response = client.get("/v1/projects/default/spans", params={"limit": 1000})
    spans = response.json()["data"] if response.is_success else []
    return spans if any(span["parent_id"] is None for span in spans) else None


def tokens(span):
    return [span["attributes"].get(f"llm.token_count.{k}", 0) for k in ("prompt", "completion")]


def draw(spans, parent=None, indent=""):
    for span in sorted(spans, key=lambda span: span["start_time"]):
        if span["parent_id"] == parent:
            counts = "{} in, {} out".format(*tokens(span)) if any(tokens(span)) else ""
            events = " ".join(f"[{event['name']}]" for event in span["events"])
            print(f"{span['span_kind']:6}{indent}{span['name']}  {counts} {events}".rstrip())
            draw(spans, span["context"]["span_id"], indent + "  ")


def checks(client, spans, result):
    """Each as what it is, what Phoenix has, and what it should have."""
    ids, usage = {span["context"]["span_id"] for span in spans}, result["usage"]
    roots = [span for span in spans if span["parent_id"] not in ids]
    kinds = Counter(span["span_kind"] for span in spans)
    chats = [span for span in spans if span["span_kind"] == "LLM"]
    spent = [usage["input_tokens"], usage["output_tokens"]]
    query = {"query": TOTALS, "variables": {"id": roots[0]["context"]["span_id"]}}
    shown = client.post("/graphql", json=query).json()["data"]["getSpanByOtelId"]
    pairs = {(span["name"].split()[0], span["span_kind"]) for span in spans}
    messages = ("llm.input_messages.0.message.role", "llm.output_messages.0.message.role")
    yield "traces", {span["context"]["trace_id"] for span in spans}, {result["trace_id"]}
    yield "roots", [span["name"] for span in roots], ["invoke_agent reviewer"]
    yield "kinds", sorted(pairs), sorted(KINDS.items())
    yield "model calls", kinds["LLM"], usage["model_calls"]
    yield "tool calls", kinds["TOOL"], usage["tool_calls"]
    yield "tokens were counted", all(spent), True
    yield "tokens of model calls", [*map(sum, zip(*map(tokens, chats), strict=True))], spent
    yield "tokens of the top agent", tokens(roots[0]), spent
    yield "tokens of the trace", list(shown.values()), spent
    yield "messages read", all(key in s["attributes"] for s in chats for key in messages), True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stay", action="store_true", help="keep Phoenix up, to look at it")
    args = parser.parse_args()
    install()
    with tempfile.TemporaryDirectory() as name, phoenix(Path(name)) as client:
        result = review(client, Path(name))
        spans = wait_until(lambda: read_spans(client), 60, "the trace")
        draw(spans)
        wrong = 0
        for what, found, wanted in checks(client, spans, result):
            wrong += found != wanted
            print(
                f"ok    {what}: {found}"
                if found == wanted
                else f"WRONG {what}: {found} != {wanted}"
            )
        if args.stay:
            input(f"Phoenix is at {client.base_url}. Press Enter to stop it.")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
