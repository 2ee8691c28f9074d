"""Go through a checklist of clauses for every contract in a folder, with no model call.

    supervisor batch examples/compliance_checklist.py "Check this contract." \
        --inputs CONTRACTS --out checklist.csv

Each item gets a column with the passage that was found, or nothing, and `to_review` names the
items that break the policy. It finds wording, not meaning: a clause in other words is missed, and
a mention may be taken for a clause. So the result tells a lawyer where to look first.
"""

from subagents import InputError, ReWOO, ToolContext, ToolError, tool
from subagents.tools import search_document

WORDING = {
    "governing_law": ["governed by", "governing law", "laws of the State"],
    "insurance": ["liability insurance", "maintain insurance", "certificate of insurance"],
    "audit_rights": ["right to audit", "audit", "books and records"],
    "cap_on_liability": ["limitation of liability", "consequential damages", "aggregate liability"],
    "non_compete": ["non-competition", "non-compete", "not to compete", "shall not compete"],
}
FORBIDDEN = {"non_compete"}  # the others are required


@tool
def find_clause(wording: list[str], context: ToolContext) -> str:
    """The passage with the first of these phrases that the contract has, or else nothing."""
    try:
        return search_document.function(wording, context)["passage"]
    except InputError:  # a contract that cannot be read must not pass for one without clauses
        raise
    except ToolError:  # here an absent clause is a finding, and no reason to replan
        return ""


@tool
async def apply_policy(passages: dict[str, str]) -> list[str]:
    """Name the required clauses that are absent, and the forbidden ones that are present."""
    return [
        f"{item} {'is present' if passage else 'was not found'}"
        for item, passage in passages.items()
        if bool(passage) == (item in FORBIDDEN)
    ]


searches = [
    {"id": f"E{number}", "tool": "find_clause", "args": {"wording": wording}}
    for number, wording in enumerate(WORDING.values(), 1)
]
passages = {item: f"#{step['id']}" for item, step in zip(WORDING, searches, strict=True)}
verdict = {"id": f"E{len(searches) + 1}", "tool": "apply_policy", "args": {"passages": passages}}

checker = ReWOO(
    "checker",
    "Checks a contract against the clause policy.",
    tools=[find_clause, apply_policy],
    plan={"steps": [*searches, verdict], "output": {"to_review": f"#{verdict['id']}", **passages}},
    output=dict[str, str | list[str]],
    on_failure="fail",
)
