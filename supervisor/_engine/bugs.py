"""Describing an exception from a user's own code, which is a bug or a refusal."""

import os
import traceback

from subagents._values import describe, message_of

_NOT_THE_USERS = ("subagents.", "supervisor.", "outcome.", "trio.")


def needs_asyncio(message: str) -> bool:
    """Whether an error's text is what asyncio code gives when it is run on trio."""
    signs = "no running event loop", "no current event loop", "unrecognized yield message"
    return any(sign in message for sign in signs)


def bug(whose: str, error: BaseException) -> str:
    cause = f"{whose} raised {describe(error).rstrip('.')}{_users_line(error)}"
    if needs_asyncio(cause):
        cause += ". That code runs on trio, so asyncio code belongs in a tool"
    return f"{cause}. Put that right, then resume the run."


def reason_in(error: Exception, otherwise: str = "It was denied.") -> str:
    """Why a user's code refused a call, in the words that it raised."""
    return message_of(error, is_users_text=True) or otherwise


def _users_line(error: BaseException) -> str:
    """Where in the user's own module the error passed last, such as ` (trip.py, line 12)`."""
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS)
    ]
    own = [(file, line) for file, line in frames if file == frames[0][0]]
    return f" ({os.path.basename(own[-1][0])}, line {own[-1][1]})" if own else ""
