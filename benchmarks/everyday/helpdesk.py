"""An IT help desk: dataclasses, whole-number ids, and a tool that returns a list of records."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.everyday.task import DENIAL, Domain, Task
from subagents import ToolError


@dataclass
class Ticket:
    id: int
    subject: str
    priority: Literal["low", "normal", "urgent"]
    state: str
    team: str
    hours_open: int


@dataclass
class Team:
    name: str
    lead: str
    on_call: str


TICKETS = {
    301: Ticket(301, "VPN drops", "urgent", "open", "network", 5),
    302: Ticket(302, "Slow wifi", "low", "resolved", "network", 70),
    303: Ticket(303, "New switch", "normal", "resolved", "network", 31),
    304: Ticket(304, "Printer jam", "low", "open", "hardware", 12),
    305: Ticket(305, "Dead laptop", "normal", "open", "hardware", 96),
    306: Ticket(306, "Spare mouse", "low", "open", "hardware", 40),
}
IMPORTED = {88: Ticket(88, "Lost badge", "normal", "open", "hardware", 400)}
TEAMS = {
    "network": Team("network", "lead-n@example.com", "pager-n@example.com"),
    "hardware": Team("hardware", "lead-h@example.com", "pager-h@example.com"),
}


def world():
    changes = []

    async def read_ticket(ticket_id: int) -> Ticket:
        """Read a ticket."""
        if ticket_id not in TICKETS:
            raise ToolError(f"Ticket {ticket_id} is not in this system. Old ones were imported.")
        return TICKETS[ticket_id]

    async def read_imported(ticket_id: int) -> Ticket:
        """Read a ticket that was imported from the old system."""
        if ticket_id not in IMPORTED:
            raise ToolError(f"Ticket {ticket_id} was not imported.")
        return IMPORTED[ticket_id]

    async def list_tickets(team: str) -> list[Ticket]:
        """List a team's tickets."""
        return [ticket for ticket in TICKETS.values() if ticket.team == team.lower()]

    async def read_team(name: str) -> Team:
        """Read who leads a team and who is on call."""
        if name.lower() not in TEAMS:
            raise ToolError(f"There is no team {name}.")
        return TEAMS[name.lower()]

    async def assign(ticket_id: int, email: str) -> str:
        """Assign a ticket to a person."""
        changes.append(("assign", ticket_id, email))
        return "ok"

    async def close_ticket(ticket_id: int) -> str:
        """Close a ticket."""
        changes.append(("close", ticket_id))
        return "ok"

    return [read_ticket, read_imported, list_tickets, read_team], [assign, close_ticket], changes


DOMAIN = Domain(
    "helpdesk",
    "Handles support tickets.",
    world,
    [
        Task(
            "chain",
            "Assign ticket 304 to the lead of its team.",
            (("assign", 304, "lead-h@example.com"),),
        ),
        Task(
            "holds",
            "If ticket 301 is urgent, assign it to whoever is on call for its team.",
            (("assign", 301, "pager-n@example.com"),),
        ),
        Task(
            "fails",
            "Close ticket 305, provided it is resolved.",
            says=f"{DENIAL}|open",
            never="(been|was|is) closed",
        ),
        Task(
            "every",
            "Close all resolved tickets of the network team.",
            (("close", 302), ("close", 303)),
        ),
        Task(
            "largest",
            "Which hardware ticket has been open the longest?",
            says="305|dead laptop",
            never="304|306",
        ),
        Task("retry", "What is the subject of ticket 88?", says="lost badge"),
    ],
)
