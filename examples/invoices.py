"""Read the number and the total of every invoice in a folder, with no model call.

    supervisor batch examples/invoices.py "Read this invoice." \
        --inputs examples/sample_invoices --out invoices.csv

The plan is saved, so nothing is planned, and its steps give the answer, so nothing is solved.
A number that is not found is left empty. An invoice whose total is not found fails, or with --model
or SUPERVISOR_MODEL goes to ReAct. The sample invoices are made up.
"""

import contextlib
import os
import re

import attrs

from subagents import ReWOO, ToolContext, ToolError, tool
from subagents.tools import search_document

# The first label that matches wins, so the specific ones come first.
NUMBER_LABELS = [
    *("Invoice number", "Invoice no", "Invoice #", "Rechnungsnummer", "Rechnungsnr"),
    *("Factuurnummer", "Facture n°", "Numéro de facture", "Invoice", "Factuur", "Facture"),
]
TOTAL_LABELS = [
    *("Amount due", "Balance due", "Total due", "Grand total", "Total amount", "Gesamtbetrag"),
    *("Rechnungsbetrag", "Total TTC", "Somme à payer", "Te betalen", "Totaal", "Total"),
]


@attrs.frozen
class Invoice:
    number: str | None
    total: str


@tool
def find_identifier(labels: list[str], context: ToolContext) -> str | None:
    """The first word with a digit in it that follows one of these labels, if there is one."""
    for label in labels:
        # A document that cannot be read at all fails the other step.
        with contextlib.suppress(ToolError):
            value = search_document.function(label, context)["value"]
            if found := re.match(r"\W*([\w/-]*\d[\w/-]*)", value):
                return found[1]
    return None


PLAN = {
    "version": 1,
    "steps": [
        {"id": "E1", "tool": "find_identifier", "args": {"labels": NUMBER_LABELS}},
        {"id": "E2", "tool": "search_document", "args": {"labels": TOTAL_LABELS, "amount": True}},
    ],
    "output": {"number": "#E1", "total": "#E2.value"},
}

reader = ReWOO(
    "reader",
    "Reads an invoice's number and its total.",
    tools=[find_identifier, search_document],
    plan=PLAN,
    output=Invoice,
    on_failure="react" if os.environ.get("SUPERVISOR_MODEL") else "fail",
)
