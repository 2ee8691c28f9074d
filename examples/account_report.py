"""Write a report on a customer from three sources, which are read at the same time.

    supervisor run examples/account_report.py "Report on this account." --input account=0017

The plan is saved, so a report takes one model call. If a source is down or has nothing, the report
is written from the others, and the result's `missing` says so whatever the model writes.

The sources are made up. The model is scripted: it only strings the findings together, so no key is
needed. Give a real one with --model or SUPERVISOR_MODEL.
"""

import os
import re
import sqlite3
from contextlib import closing

from subagents import ReWOO, ToolError, tool
from supervisor.testing import ScriptedModel

SALES = """
CREATE TABLE orders (account TEXT, total REAL);
INSERT INTO orders VALUES ('0017', 1200), ('0017', 850.5), ('0023', 90);
"""
TICKETS = {"0017": ["Chiller 2 trips at night", "Invoice 0042 was sent twice"], "0023": []}
NOTES = {"0017": "The contract ends on 31 March, and they have asked a rival for a quote."}


@tool
def sales(account: str) -> str:
    """Sum up an account's orders, from the database."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(SALES)
        query = "SELECT count(*), total(total) FROM orders WHERE account = ?"
        count, total = db.execute(query, (account,)).fetchone()
    return f"Orders: {count}, worth ${total:,.2f}."


@tool
async def tickets(account: str) -> str:
    """List an account's open tickets, from the help desk."""
    if account not in TICKETS:
        raise ToolError(f"The help desk knows no account {account}.")
    return f"Open tickets: {'; '.join(TICKETS[account]) or 'none'}."


@tool
async def notes(account: str) -> str:
    """Read the account manager's notes."""
    if account not in NOTES:
        raise ToolError(f"There are no notes on account {account}.")
    return f"Notes: {NOTES[account]}"


def scripted_summary(request):
    return "\n".join(re.findall(r"gave: (.*)", request.messages[-1]["content"]))


SOURCES = [sales, tickets, notes]

reporter = ReWOO(
    "reporter",
    "Writes a short report on a customer's account.",
    instructions="Give sales, then problems, then risks. Say which sources could not be read.",
    tools=SOURCES,
    plan={
        "steps": [
            {"id": f"E{number}", "tool": source.name, "args": {"account": "{{account}}"}}
            for number, source in enumerate(SOURCES, 1)
        ]
    },
    on_failure="continue",
    model=os.environ.get("SUPERVISOR_MODEL") or ScriptedModel(scripted_summary),
)
