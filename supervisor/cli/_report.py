"""Printing a result, and what a person can do next."""

import argparse
import json
import shlex
import time
from typing import Any

from subagents._plans import Step, written
from subagents._values import as_text, call_text
from supervisor._engine.decisions import VERBS
from supervisor._history.effects import written as written_call
from supervisor._history.result import Pending, Result, soonest
from supervisor._history.steps import time_text, wait_text
from supervisor.cli._options import store_flag
from supervisor.cli._terminal import Terminal, one_line

# Any status that is not listed here exits with 1.
EXIT = {"done": 0, "running": 3, "waiting": 3, "waiting_for_human": 3}
_RESUMABLE = ("model_error", "journal_mismatch", "worker_lost", "internal_error")
_HEADS = {
    "approval": "{agent} asks to call",
    "plan": "{agent} asks to run this plan",
    "question": "{agent} asks",
    "in_doubt": "It is not known whether this happened",
}
# The extra arguments that a suggested command needs.
_TAILS = {"answer": " TEXT", "resolve": " (--done RESULT | --not-done)"}


def describe(request: Pending) -> str:
    """What a person is deciding. The arguments are never cut."""
    lines = [f"Request {request.id}. {_HEADS[request.kind].format(agent=request.agent)}:"]
    if request.kind == "plan":
        steps = map(Step.from_json, request.args["steps"])
        lines += [f"    {step.id} {written(step)}" for step in steps]
    elif request.kind == "question":
        lines.append(f"    {' '.join(request.args['question'].split())}")
    else:
        lines.append(f"    {request.tool}({call_text(request.args)})")
    lines += [
        f"  {name} came from {one_line(source, 200)}." for name, source in request.sources.items()
    ]
    if request.note:
        lines.append(f"  {one_line(request.note, 600)}")
    if request.expires_at is not None:
        lines.append(f"  From {time_text(request.expires_at)} it counts as rejected.")
    if request.why:
        lines.append(f"  Why, in the model's words: {one_line(request.why, 600)}")
    for item in request.evidence:
        outcome = as_text(item["result"]) if "result" in item else f"failed: {item['error']}"
        call = one_line(call_text(item["args"]), 120)
        lines.append(f"  Evidence: {item['tool']}({call}) → {one_line(outcome, 400)}")
    return "\n".join(lines)


def report(result: Result[Any], args: argparse.Namespace, terminal: Terminal) -> int:
    """Print a result with the commands that could come next, and return the exit status."""
    data, run, store = result.to_json(), result.run_id, store_flag(args)
    if args.json:
        terminal.json(data)
    elif result.status == "done":
        output = data["output"]
        terminal.out(
            output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
        )
    for label, remarks in (("Missing", result.missing), ("Conflict", result.conflicts)):
        for remark in remarks:
            terminal.note(f"{label}: {one_line(remark, 400)}")
    if result.error is None:  # A failure's message says this itself.
        for effect in result.effects:
            if effect.status == "undone":
                terminal.note(f"Undone: {one_line(written_call(effect), 400)}")
    if result.error is not None:
        terminal.note(f"Run {run} failed ({result.error.kind}): {result.error.message}")
        if result.error.kind in _RESUMABLE:
            terminal.note(f"Nothing is lost. To go on: supervisor resume {run}{store}")
    elif result.status == "interrupted":
        terminal.note(f"Run {run} was interrupted. To go on: supervisor resume {run}{store}")
    elif result.status == "waiting_for_human" and not result.pending:
        terminal.note(f"Run {run} has all its decisions. To go on: supervisor resume {run}{store}")
    else:
        terminal.note(f"Run {run} is {result.status.replace('_for_human', ' for a person')}.")
    say = terminal.note if args.json else terminal.out
    for request in result.pending:
        say(f"\n{describe(request)}")
        if request.expires_at is not None and request.expires_at <= time.time():
            say(f"  It has expired. To go on: supervisor resume {run}{store}")
            continue
        for verb in VERBS[request.kind]:
            say(f"  supervisor {verb} {run} {request.id}{_TAILS.get(verb, '')}{store}")
    for signal, until in soonest(result).items():
        say(f"\nIt waits {one_line(wait_text(signal, until), 400)}.")
        if signal is not None:
            say(f"  supervisor send {run} {shlex.quote(signal)} JSON{store}")
    if result.status == "waiting" and (result.wake_at is not None or not result.waits):
        terminal.note(f"Once it is due, a worker wakes it, or: supervisor resume {run}{store}")
    return EXIT.get(result.status, 1)
