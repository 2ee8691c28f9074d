import json
import socket

import pytest

from tests.model_server import ModelServer, Response
from tests.support import ROOT, cli

AGENTS = """
from subagents import ReWOO, ToolError
from subagents.tools import search_document
from supervisor import Supervisor
from supervisor.testing import ScriptedModel

def flaky(source: str) -> str:
    print("noise")
    if source == "old":
        raise ToolError("Gone.")
    return "\\x1b[2J[bold]found"

def script(request):
    if request.agent == "desk":
        dispatch = {"tool": "clerk", "args": {"task": "Look."}}
        return "All \\x1b[31mdone." if request.turn else dispatch
    source = ["old", "new"][min(request.turn, 1)]
    steps = [{"id": "E1", "tool": "flaky", "args": {"source": source}}]
    return {"steps": steps} if request.purpose == "plan" else "Found."

clerk = ReWOO("clerk", tools=[flaky])
desk = Supervisor("desk", subagents=[clerk], model=ScriptedModel(script))
"""
READER = """
from subagents import ReWOO
from subagents.tools import search_document
steps = [{"tool": "search_document", "args": {"labels": "total"}}]
reader = ReWOO("reader", tools=[search_document], plan={"steps": steps})
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    (tmp_path / "reader.py").write_text(READER)
    return tmp_path


def test_run_then_runs_then_show(folder):
    ran = cli("run", "agents.py", "Go.", "--json", "--run-id", "first", cwd=folder)
    result = json.loads(ran.stdout)
    assert (ran.returncode, result["status"], result["error"]) == (0, "done", None)
    assert result["usage"] == {
        "model_calls": 5,
        "tool_calls": 2,
        "input_tokens": 0,
        "output_tokens": 0,
    }
    assert result["replans"] == [
        {"agent": "clerk", "trigger": "tool_failed", "detail": "E1 flaky failed: Gone."}
    ]
    assert "[clerk] ! replan (tool_failed)" in ran.stderr
    assert (folder / ".supervisor/runs.db").stat().st_mode & 0o077 == 0

    assert cli("runs", cwd=folder).stdout.splitlines()[1].split()[:2] == ["first", "done"]
    assert json.loads(cli("show", "first", "--json", cwd=folder).stdout) == result
    shown = cli("show", "first", cwd=folder).stdout
    assert "├ ! replan (tool_failed)" in shown and "[bold]found" in shown
    assert "\x1b" not in shown + ran.stderr + ran.stdout


def test_looking_makes_no_store(folder):
    assert "No runs" in cli("runs", cwd=folder).stderr
    assert not (folder / ".supervisor").exists()


def one_message(done, status, *words):
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    assert sum(all(word in line for word in words) for line in done.stderr.splitlines()) == 1, (
        done.stderr
    )


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["agents.py:dsek"], ["no agent named dsek", "Did you mean desk?"]),
        (["agent.py"], ["no file agent.py", "Did you mean agents.py?"]),
        (["bare.py"], ["bare.py, line 2", "no type annotation for its parameter 'x'"]),
        (["reader.py", "--model", "gpt"], ["'gpt' is not a model", "openai:NAME"]),
        (["reader.py", "--input", "document"], ["KEY=VALUE"]),
        (["reader.py", "--max-tokens", "-1"], ["0 or more"]),
    ],
)
def test_bad_usage_gets_one_clear_message(folder, args, words):
    (folder / "bare.py").write_text("from subagents import tool\n@tool\ndef f(x): ...\n")
    one_message(cli("run", args[0], "Go.", *args[1:], cwd=folder), 2, *words)


def test_a_missing_file_fails_the_run_until_it_is_there(folder):
    failed = cli("run", "reader.py", "Go.", "--input", "document=a.txt", "--quiet", cwd=folder)
    one_message(failed, 1, "invalid_input", "a.txt")


def test_a_scanned_pdf_is_named_as_one(folder):
    import pypdfium2

    pdf = pypdfium2.PdfDocument.new()
    pdf.new_page(200, 200)
    pdf.save(folder / "scan.pdf")
    one_message(
        cli("run", "reader.py", "Go.", "--input", "document=scan.pdf", cwd=folder),
        1,
        "scan.pdf",
        "no text",
    )


def review(folder, url):
    environment = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "sk-wrong-key-123"}
    example = ROOT / "examples/contract_review.py"
    return cli("run", example, "Go.", "--model", "openai:m", cwd=folder, env=environment)


def test_a_wrong_key_is_named_and_never_shown_or_stored(folder):
    with ModelServer(Response({"error": {"message": "Bad key sk-wrong-key-123"}}, 401)) as server:
        done = review(folder, server.url)
    one_message(done, 1, "model_error", "OPENAI_API_KEY")
    assert "sk-wrong-key" not in done.stderr
    assert b"sk-wrong-key" not in (folder / ".supervisor/runs.db").read_bytes()


def test_an_unreachable_server_is_named(folder):
    with socket.socket() as ours:  # bound and not listening, so that it refuses
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        one_message(review(folder, f"http://{address}/v1"), 1, "model_error", address)
