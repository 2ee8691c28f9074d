"""Read the number and the total of every invoice in a folder, with no model call.

    supervisor batch examples/invoices.py "Read this invoice." \
        --inputs examples/sample_invoices --out invoices.csv

The plan is saved, so nothing is planned, and its steps give the answer, so nothing is solved.
An invoice that it does not fit fails, and says which labels it does have. With --model or
SUPERVISOR_MODEL, such an invoice goes to ReAct instead. The sample invoices are made up.
"""

import os
import re

import attrs

from subagents import ReWOO, ToolError, tool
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
    number: str
    total: str


@tool
async def identifier(text: str) -> str:
    """The first word with a digit in it."""
    if found := re.search(r"[\w/-]*\d[\w/-]*", text):
        return found[0]
    raise ToolError(f"There is no identifier in {text!r}.")


PLAN = {
    "version": 1,
    "steps": [
        {"id": "E1", "tool": "search_document", "args": {"labels": NUMBER_LABELS}},
        {"id": "E2", "tool": "identifier", "args": {"text": "#E1.value"}},
        {"id": "E3", "tool": "search_document", "args": {"labels": TOTAL_LABELS, "amount": True}},
    ],
    "output": {"number": "#E2", "total": "#E3.value"},
}

reader = ReWOO(
    "reader",
    "Reads an invoice's number and its total.",
    tools=[search_document, identifier],
    plan=PLAN,
    output=Invoice,
    on_failure="react" if os.environ.get("SUPERVISOR_MODEL") else "fail",
)
