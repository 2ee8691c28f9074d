"""Deciding, resuming and cancelling, each command in a process of its own."""

import contextlib
import json
import os
import pty
import select
import signal
import subprocess
import sys
import time

import pytest

from tests.model_server import ModelServer
from tests.support import ROOT, cli

DESK = ROOT / "examples/refund_desk.py"
ORDER = ("run", DESK, "Order 17 came broken.", "--run-id", "r")
CLERK = """
import sys
from pathlib import Path
import trio
from subagents import ReWOO, tool
from subagents.tools import ask_user
from supervisor.testing import ScriptedModel

@tool(effect=True)
async def pay(to: str) -> str:
    with open("paid", "a") as file:
        print(to, file=file)
    print("paying", flush=True)
    while Path("hold").exists():
        await trio.sleep(0.01)
    return "receipt"

model = ScriptedModel(lambda request: request.messages[-1]["content"])
clerk = ReWOO("clerk", tools=[pay, ask_user], plan="plan.json", model=model)
"""
PAY = {"id": "E2", "tool": "pay", "args": {"to": "ada"}}


def clerk_in(folder, *steps):
    (folder / "clerk.py").write_text(CLERK)
    (folder / "plan.json").write_text(json.dumps({"steps": steps}))
    return "run", "clerk.py", "Go.", "--run-id", "r"


def result(status, *args, cwd):
    done = cli(*args, "--json", cwd=cwd)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def amounts(folder):
    lines = (folder / ".supervisor/ledger.jsonl").read_text().splitlines()
    return [json.loads(line)["amount"] for line in lines]


class Session:
    """The command on a terminal."""

    def __init__(self, process, terminal):
        self.process, self._terminal, self._unread = process, terminal, ""
        self._deadline = time.monotonic() + 120

    def expect(self, text):
        while text not in self._unread:
            has_ended = self.process.poll() is not None
            if select.select([self._terminal], [], [], 0.05)[0]:
                self._unread += os.read(self._terminal, 4096).decode(errors="replace")
            else:
                assert not has_ended and time.monotonic() < self._deadline, self._unread
        self._unread = self._unread.partition(text)[2]

    def reply(self, prompt, keys):
        self.expect(prompt)
        os.write(self._terminal, keys.encode())

    def status(self):
        while self.process.poll() is None:
            assert time.monotonic() < self._deadline
            if select.select([self._terminal], [], [], 0.02)[0]:
                os.read(self._terminal, 4096)
        return self.process.returncode


@contextlib.contextmanager
def session(*args, cwd):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-m", "supervisor", *map(str, args)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
    )
    try:
        yield Session(process, ours)
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_an_edit_is_approved_once_and_by_name(tmp_path):
    request = result(3, *ORDER, cwd=tmp_path)["pending"][0]["id"]
    assert amounts(tmp_path) == [10]
    bad = cli("approve", "r", request, "--args", '{"amount": "all"}', cwd=tmp_path)
    assert bad.returncode == 2 and "still waits" in bad.stderr
    result(0, "approve", "r", request, "--args", '{"amount": 60}', "--by", "grace", cwd=tmp_path)
    again = cli("reject", "r", request, cwd=tmp_path)
    assert again.returncode == 2 and "(approved) by grace" in again.stderr
    assert amounts(tmp_path) == [10, 60]


def test_a_rejected_run_is_pruned_once_it_has_ended(tmp_path):
    request = result(3, *ORDER, cwd=tmp_path)["pending"][0]["id"]
    assert result(0, "prune", "--older-than", "0", cwd=tmp_path) == {"deleted": []}
    ended = result(0, "reject", "r", request, "--reason", "Too late.", cwd=tmp_path)
    assert "Too late." in ended["missing"][0] and amounts(tmp_path) == [10]
    assert result(0, "prune", "--older-than", "0", cwd=tmp_path) == {"deleted": ["r"]}


def test_a_run_goes_on_in_its_own_folder_wherever_it_is_answered(tmp_path):
    ask = {"id": "E1", "tool": "ask_user", "args": {"question": "Whom?"}}
    waiting = result(3, *clerk_in(tmp_path, ask, PAY | {"args": {"to": "#E1"}}), cwd=tmp_path)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    store = ("--store", "../.supervisor/runs.db")
    result(0, "answer", "r", waiting["pending"][0]["id"], "bo", *store, cwd=elsewhere)
    assert (tmp_path / "paid").read_text() == "bo\n"


def test_a_given_model_replaces_the_examples_script(tmp_path):
    with ModelServer("From the server.") as server:
        done = cli(*ORDER, "--model", "openai:m", cwd=tmp_path, env={"OPENAI_BASE_URL": server.url})
    assert done.stdout == "From the server.\n"


@pytest.fixture
def paying(tmp_path):
    """A live run, inside its effect until the file `hold` goes."""
    (tmp_path / "hold").touch()
    with session(*clerk_in(tmp_path, PAY), cwd=tmp_path) as live:
        live.expect("paying")
        yield live


@pytest.mark.parametrize(
    ("verdict", "paid", "told"),
    [(["--done", '{"n": 7}'], "ada\n", {"n": 7}), (["--not-done"], "ada\nada\n", "receipt")],
)
def test_a_live_run_is_refused_and_a_killed_one_is_in_doubt(tmp_path, paying, verdict, paid, told):
    assert "already running" in cli("resume", "r", cwd=tmp_path).stderr
    paying.process.kill()
    paying.status()
    (tmp_path / "hold").unlink()
    [doubt] = result(3, "resume", "r", cwd=tmp_path)["pending"]
    done = result(0, "resolve", "r", doubt["id"], *verdict, cwd=tmp_path)
    assert ((tmp_path / "paid").read_text(), done["evidence"][0]["result"]) == (paid, told)


@pytest.mark.parametrize(("twice", "status"), [(False, 0), (True, 3)])
def test_ctrl_c_lets_an_effect_finish_unless_it_comes_twice(tmp_path, paying, twice, status):
    paying.process.send_signal(signal.SIGINT)
    paying.expect("Ctrl-C again")
    if twice:
        paying.process.send_signal(signal.SIGINT)
        assert paying.status() == -signal.SIGINT
    (tmp_path / "hold").unlink()
    assert twice or paying.status() == 130
    result(status, "resume", "r", cwd=tmp_path)
    assert (tmp_path / "paid").read_text() == "ada\n"


def test_cancel_reaches_a_run_in_another_process(tmp_path):
    (tmp_path / "hold").touch()
    command = clerk_in(tmp_path, PAY)
    (tmp_path / "clerk.py").write_text(CLERK.replace("effect=True", ""))
    with session(*command, cwd=tmp_path) as live:
        live.expect("paying")
        assert result(1, "cancel", "r", cwd=tmp_path)["status"] == "cancelled"
        assert live.status() == 1


def test_a_terminal_asks_on_the_spot_until_the_answer_is_good(tmp_path):
    with session(*ORDER, cwd=tmp_path) as live:
        live.expect('refund(number="17", amount=89.0)')
        for prompt, keys in [
            ("Approve?", "maybe\n"),
            ("Approve?", "e\n"),
            ("as JSON", "{oops\n"),
            ("Approve?", "e\n"),
            ("as JSON", '{"amount": 70}\n'),
        ]:
            live.reply(prompt, keys)
        assert live.status() == 0
    assert amounts(tmp_path) == [10, 70]


@pytest.mark.parametrize(("keys", "status"), [("\n", 3), ("n\n\x04", 3), (None, 130)])
def test_leaving_the_prompt_decides_nothing(tmp_path, keys, status):
    with session(*ORDER, cwd=tmp_path) as live:
        live.reply("Approve?", keys or "")
        if keys is None:
            live.process.send_signal(signal.SIGINT)
        assert live.status() == status
    assert len(result(3, "show", "r", cwd=tmp_path)["pending"]) == 1


def test_resume_in_a_terminal_asks_what_was_left_for_later(tmp_path):
    result(3, *ORDER, cwd=tmp_path)
    with session("resume", "r", cwd=tmp_path) as live:
        live.reply("Approve?", "y\n")
        assert live.status() == 0
    assert amounts(tmp_path) == [10, 89]
