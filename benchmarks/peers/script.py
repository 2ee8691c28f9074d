"""The tools, and the script that every framework's scripted model follows.

The script keeps no state. It learns its next move from the last tool result, so a framework that
dropped a result would never finish, and its answer counts the results that the history holds.
"""

import functools
import re
from typing import NamedTuple

INSTRUCTIONS = "Read every record, then say how many you read."
LEAD_INSTRUCTIONS = "Have each clerk read its records, then say how many reported."
DESCRIPTION = "Reads records."
MEMBERS = ("north", "south", "west")

tool_calls = []  # appended to, which is safe in threads
model_calls = []
_TO_GO = re.compile(r"(\d+) to go")


def _record(kind, number):
    tool_calls.append(None)
    return f"The {kind} numbered {number} holds {number * 7919}; {number - 1} to go."


def _tools(kind):
    """A tool, and its twin for a framework that cannot await one."""

    async def read(number: int) -> str:
        return _record(kind, number)

    read.__name__ = read.__qualname__ = f"read_{kind}"
    read.__doc__ = f"Read one {kind}.\n\nArgs:\n    number: Which one to read.\n"

    @functools.wraps(read)
    def read_sync(number: int) -> str:
        return _record(kind, number)

    del read_sync.__wrapped__
    return read, read_sync


TOOLS, SYNC_TOOLS = zip(*map(_tools, ["order", "invoice", "parcel", "refund"]), strict=True)


class Call(NamedTuple):
    id: str
    name: str
    args: dict


def task(steps):
    return f"Read the records: {steps} to go."


def answer(steps):
    return f"I read {steps} records."


LEAD_TASK = "Have the clerks read their records."
LEAD_ANSWER = f"{len(MEMBERS)} clerks reported."


def clerk(last, history):
    """A Call or the answer. `history()` gives every message's text, and is asked once a run."""
    model_calls.append(None)
    if left := int(_TO_GO.search(last)[1]):
        return Call(f"call_{left}", TOOLS[left % len(TOOLS)].__name__, {"number": left})
    return answer(sum(" holds " in text for text in history()))


def lead(last, history):
    """The supervisor's move: a task for each subagent in turn, and then the answer."""
    model_calls.append(None)
    reports = sum(answer(len(TOOLS)) in text for text in history())
    if reports < len(MEMBERS):
        return Call(f"task_{reports}", MEMBERS[reports], {"task": task(len(TOOLS))})
    return f"{reports} clerks reported."
