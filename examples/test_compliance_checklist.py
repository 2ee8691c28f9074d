from pathlib import Path

from examples.compliance_checklist import checker
from supervisor import run_sync

CONTRACT = Path(__file__).with_name("sample_contract.txt")


def check(**inputs):
    return run_sync(checker, "Check this contract.", inputs=inputs)


def test_it_quotes_what_it_finds_and_names_what_it_does_not():
    output = check(document=str(CONTRACT)).output
    assert "Oregon" in output["governing_law"]
    assert output["to_review"] == ["audit_rights was not found", "cap_on_liability was not found"]


def test_a_forbidden_clause_is_named():
    output = check(text="The Seller shall not compete with the Buyer for five years.").output
    assert "non_compete is present" in output["to_review"]


def test_an_unreadable_contract_is_not_taken_for_one_without_clauses():
    assert check(document="absent.pdf").error.kind == "invalid_input"
