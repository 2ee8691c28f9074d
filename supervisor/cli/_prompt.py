"""Asking the person at the terminal to decide on the spot."""

from typing import Any

from supervisor._errors import AlreadyDecided, SupervisorError
from supervisor._history.result import Pending, Result
from supervisor._runtime import Runtime
from supervisor.cli._options import json_of, json_or_text
from supervisor.cli._report import describe
from supervisor.cli._terminal import Terminal


async def _line(terminal: Terminal, prompt: str) -> str:
    """Read a line. The end of input raises EOFError, so it never completes a half-made decision."""
    if (line := await terminal.ask(prompt)) is None:
        raise EOFError
    return line


async def _decide(runtime: Runtime, run: str, request: Pending, terminal: Terminal) -> bool:
    """Ask for a decision and record it. Returns False if the person leaves it for later."""
    if request.kind == "question":
        if text := await _line(terminal, "Your answer (Enter for later): "):
            await runtime.answer(run, request.id, text, wait=False)
        return bool(text)
    is_doubt = request.kind == "in_doubt"
    question = "Did it happen? [y]es, [n]o" if is_doubt else "Approve? [y]es, [n]o, [e]dit"
    choice = (await _line(terminal, f"{question}, or Enter for later: ")).lower()
    if choice in ("y", "yes") and is_doubt:
        result = json_or_text(await _line(terminal, "Its result: "))
        await runtime.resolve(run, request.id, done=True, result=result, wait=False)
    elif choice in ("n", "no") and is_doubt:
        await runtime.resolve(run, request.id, done=False, wait=False)
    elif choice in ("y", "yes"):
        await runtime.approve(run, request.id, wait=False)
    elif choice in ("n", "no"):
        await runtime.reject(run, request.id, reason=await _line(terminal, "Reason: "), wait=False)
    elif choice in ("e", "edit") and not is_doubt:
        edit = json_of(await _line(terminal, "The arguments to change, as JSON: "), "An edit")
        await runtime.approve(run, request.id, args=edit, wait=False)
    elif choice:
        raise ValueError(f"{choice!r} is not one of the choices.")
    return bool(choice)


async def ask_to_decide(
    runtime: Runtime, result: Result[Any], terminal: Terminal, put_off: set[str]
) -> bool:
    """Ask about the pending requests until one is decided, and return whether one was.

    `put_off` collects the ids of requests that are left for later, which are not asked again.
    """
    for request in result.pending:
        if request.id not in put_off:
            terminal.note(f"\n{describe(request)}")
        while request.id not in put_off:
            try:
                if await _decide(runtime, result.run_id, request, terminal):
                    return True
                put_off.add(request.id)
            except EOFError:
                terminal.note("")
                return False
            except AlreadyDecided as error:
                terminal.note(str(error))
                return True
            except (SupervisorError, ValueError) as error:
                terminal.note(str(error))
    return False
