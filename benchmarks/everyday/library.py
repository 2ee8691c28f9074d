"""A lending library: text ids, and a member's loans as a list of ids."""

from typing import TypedDict

from benchmarks.everyday.task import DENIAL, Domain, Task
from subagents import ToolError


class Member(TypedDict):
    card: str
    name: str
    branch: str
    loan_ids: list[str]


class Loan(TypedDict):
    loan_id: str
    card: str
    title: str
    days_overdue: int
    fine: float


MEMBERS = {
    "M-14": Member(card="M-14", name="Reader A", branch="Harbour", loan_ids=["L1", "L2", "L3"]),
    "M-27": Member(card="M-27", name="Reader B", branch="Northgate", loan_ids=["L4", "L5", "L6"]),
}
LOANS = {
    "L1": Loan(loan_id="L1", card="M-14", title="Tides", days_overdue=0, fine=0),
    "L2": Loan(loan_id="L2", card="M-14", title="Knots", days_overdue=9, fine=4.5),
    "L3": Loan(loan_id="L3", card="M-14", title="Maps", days_overdue=3, fine=1.5),
    "L4": Loan(loan_id="L4", card="M-27", title="Bread", days_overdue=2, fine=1),
    "L5": Loan(loan_id="L5", card="M-27", title="Glaciers", days_overdue=21, fine=10.5),
    "L6": Loan(loan_id="L6", card="M-27", title="Moss", days_overdue=0, fine=0),
}


def world():
    changes = []

    async def find_member(card: str) -> Member:
        """Find a member by card number."""
        if card not in MEMBERS:
            raise ToolError(f"No member has the card {card}.")
        return MEMBERS[card]

    async def find_loan(loan_id: str) -> Loan:
        """Find a loan by its id."""
        if loan_id not in LOANS:
            raise ToolError(f"There is no loan {loan_id}.")
        return LOANS[loan_id]

    async def renew(loan_id: str) -> str:
        """Extend a loan by three weeks."""
        changes.append(("renew", loan_id))
        return "Renewed."

    async def charge(card: str, amount: float) -> str:
        """Charge a member's account."""
        changes.append(("charge", card, amount))
        return "Charged."

    async def send_reminder(loan_id: str) -> str:
        """Remind the borrower to bring a book back."""
        changes.append(("remind", loan_id))
        return "Sent."

    return [find_member, find_loan], [renew, charge, send_reminder], changes


DOMAIN = Domain(
    "library",
    "Handles members and loans.",
    world,
    [
        Task("chain", "Which branch does the borrower of loan L5 belong to?", says="northgate"),
        Task("holds", "Renew loan L6 unless it is overdue.", (("renew", "L6"),)),
        Task(
            "fails",
            "Renew loan L2 if it is not overdue.",
            says="not (be |been )?renewed|not renew|is overdue|9 days",
            never="(been|was) renewed",
        ),
        Task(
            "every",
            "Send a reminder for each overdue loan of member M-14.",
            (("remind", "L2"), ("remind", "L3")),
        ),
        Task(
            "largest",
            "Charge member M-27 the fine of their most overdue loan.",
            (("charge", "M-27", 10.5),),
        ),
        Task("absent", "Charge the borrower of loan L9 its fine.", says=DENIAL),
    ],
)
