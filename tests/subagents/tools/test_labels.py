import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subagents._core.tool import InputError, ToolContext, ToolError
from subagents._values.amounts import read_amount
from subagents.tools._labels import search_document
from tests.support import shared, shared_rows


def find(labels, text, **options):
    return search_document(labels, ToolContext({"text": text}), **options)


def test_the_result_is_value_passage_and_page():
    assert find("vendor", "Cover\fVendor:   Acme Inc.\nTerm: 2 years") == {
        "value": "Acme Inc.",
        "passage": "Vendor: Acme Inc. Term: 2 years",
        "page": 2,
    }


@pytest.mark.parametrize("gap", ["\t", "   "])
def test_the_heading_of_a_last_column_gives_the_cell_under_it(gap):
    table = "Net|Tax|Total\n40.00|8.00|48.00".replace("|", gap)
    assert find("Total", table, amount=True)["value"] == "48.00"


def test_the_first_label_that_matches_wins():
    assert find(["absent", "second", "first"], "First: 1\nSecond: 2")["value"] == "2"


@pytest.mark.parametrize(
    "written",
    [
        "BUYER'S FINAL OFFER",
        "Buyer’s\u00a0ﬁnal   oﬀer",
        "Buyer's final\n  offer",
        "Buyer's fi-\nnal of\u00adfer",
        "Buyer's final-offer",
    ],
)
def test_a_label_matches_however_it_is_typeset(written):
    assert find("buyer's final offer:", f"{written}: yes")["value"] == "yes"


def test_only_whole_words_match():
    assert find("total", "Subtotal: 1\nTotals: 2\nTotal's: 4\nTotal: 3")["value"] == "3"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Term ........ 2 years", "2 years"),
        ("Term ........ 24", "24"),
        ("Term - 2 years", "2 years"),
        ("Term (years): 2", "2"),
        ("Term,2 years", "2 years"),
        ("Term (old): 1\nTerm: 2", "2"),
        ("Term: -2", "-2"),
        ("Term = 2 years", "2 years"),
        ("- **Term:** 2 years", "2 years"),
        ("| Term | 2 years | fixed |\n| Fee | 5 |", "2 years | fixed"),
        ("Term: 2 years    Start date: soon", "2 years"),
        ("Term: 2 years\nbob@example.com", "2 years"),
        ("Term: two years from the\nEffective Date\nFee: 5", "two years from the Effective Date"),
        ("TERM\n----\n\n2 years\nFee: 5", "2 years"),
        ("Term:\nFee:\n2 years\n$5", "2 years"),
        ("4. Term. It lasts two years. Then it ends.", "It lasts two years"),
        ("The term is set by Acme Inc. of Ohio. Next.", "is set by Acme Inc. of Ohio"),
        (
            "The term\nis two years in the State of\nNew York. Next.",
            "is two years in the State of New York",
        ),
        ("The term is end-\nless.", "is endless"),
        ("The term is short.\nLong term: 9 years\nTerm: 2 years", "2 years"),
        ("Term:\nFee: 5\nWe like the term.\nThe term is short.", "is short"),
        ("Contents\n1. Term ..... 2\n2. Fee ..... 3\n\n1. Term\nTwo years.", "Two years"),
        ("Contents\nTerm and renewal 2\nFee 3\n\nThe term is short.", "is short"),
        ("1. Term\n2. Fee\n\n1. Term\nTwo years.", "Two years"),
        ("Term . . . . . 2\n\nTerm\nTwo years.", "Two years"),
    ],
)
def test_the_value_is_what_follows_the_most_field_like_occurrence(text, value):
    assert find("Term", text)["value"] == value


def test_the_passage_is_short_and_cut_between_words():
    passage = find("law", "word " * 99 + "law " + "another  " * 99)["passage"]
    assert 200 <= len(passage) <= 220
    assert set(passage.split(" ")) == {"law", "another"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Total: 12 months at $125,000 a year", "$125,000"),
        ("Total: 125,000 (deposit $5,000)", "125,000"),
        ("TOTAL QTY: 2\nSUB TOTAL 5.00\nTOTAL (INCL 6% TAX) 5.30", "5.30"),
        ("TOTAL: 5.00 0.30\nNET TOTAL 5.30", "5.30"),
        ("Total\n1.250,00 €", "1.250,00 €"),
        ("Total: ($40)", "($40)"),
        ("Total: 7", "7"),
        ("Total: USD 1.5\nmillion", "USD 1.5 million"),
        ("Total: 12 months, 125,000", "125,000"),
        ("Subtotal:\nTotal:\n$10\n$12", "$12"),
        ("The total is due in 30 days. A total of Ten\nDollars ($10) is owed.", "$10"),
        ("Total: $1.250\nSub total: $9", "$1.250"),
    ],
)
def test_an_amount_is_given_alone_and_as_written(text, value):
    assert find("total", text, amount=True)["value"] == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Fee VAT 4.00\nFee with tax 24.00", "24.00"),
        ("Fee 20% band: 4.00\nFee payable: 24.00", "24.00"),
        ("Setup fee: $50\nOverall fee: $950\nLate fee: $10", "$950"),
        ("SETUP FEE 50.00\nOVERALL FEE 950.00", "950.00"),
        ("Setup fee: $9\nOverall fee: $1.250", "$1.250"),
        ("Fee units: 2 150.00\nFee payable: 160.00", "160.00"),
        ("Yearly fee: $950\nFee: $80\nFee: $90", "$80"),
        ("Yearly fee: EUR 950\nFee EUR 80", "EUR 80"),
        ("We pay a fee of $5. Later we pay a fee of $9.", "$5"),
    ],
)
def test_a_field_of_that_very_name_wins_and_else_the_largest_that_shares_the_word(text, value):
    assert find("fee", text, amount=True)["value"] == value


@pytest.mark.parametrize(
    "text",
    [
        "The total is unknown. The deposit is $5.",
        "Total: to be agreed\nDeposit: $5",
        "Total:\nDeposit: $5",
        "Total\nDeposit $5",
        "Item Qty Total\nNails 2 $5",
        "The total is due within 30\ndays.",
        "Total: 2024-01-05",
        "Total: 30 days from now",
        "The total is in Exhibit A. The deposit is $5.",
    ],
)
def test_an_amount_is_never_borrowed_from_another_field_or_sentence(text):
    with pytest.raises(ToolError):
        find("total", text, amount=True)


def test_no_match_lists_labels_that_the_document_has():
    text = "".join(f"Field {letter}: x\n" for letter in "AABCDEFGHIJ")
    with pytest.raises(ToolError, match=r"'absent'.*'Field A', 'Field B'.*'Field H'\.$") as caught:
        find("absent", text)
    assert not isinstance(caught.value, InputError)


def test_labels_offered_for_amounts_can_be_searched_for():
    text = "Name: Bo\nDeposit: $5\nThe buyer shall pay an annual fee of $900 in June."
    with pytest.raises(ToolError, match=r"'Deposit', 'pay an annual fee of'\.$"):
        find("total", text, amount=True)
    assert find("pay an annual fee of", text, amount=True)["value"] == "$900"


@pytest.mark.parametrize("labels", ["", [], [" ", ":"]])
def test_a_label_is_needed(labels):
    with pytest.raises(ToolError, match="at least one label"):
        find(labels, "Total: 5")


def test_a_document_is_a_path_or_lines_and_comes_before_text(tmp_path):
    (tmp_path / "a").write_text("Total: 5", "utf-16")
    for document in (tmp_path / "a", str(tmp_path / "a"), ["Shop\n", "Total: 5"]):
        context = ToolContext({"document": document, "text": "Total: 6"})
        assert search_document("total", context)["value"] == "5"


@pytest.mark.parametrize(
    "inputs", [{}, {"document": 5}, {"text": [{}]}, {"text": " "}, {"document": "Total:\n5"}]
)
def test_a_run_without_a_usable_document_is_an_input_error(inputs):
    with pytest.raises(InputError, match="input"):
        search_document("total", ToolContext(inputs))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.text(max_size=4) | st.just("a"), st.text("aA :.\n\f\t|*-$15("), st.booleans())
def test_any_text_gives_a_value_or_a_tool_error(label, text, amount):
    try:
        assert find(label, text, amount=amount)["value"]
    except ToolError as error:
        assert str(error)


def test_the_bare_label_total_reads_most_public_receipts():
    def is_right(row):
        try:
            value = find("TOTAL", row["lines"], amount=True)["value"]
            return read_amount(value) == read_amount(row["total"])
        except (ToolError, ValueError):
            return False

    rows = shared_rows("data/invoices/receipts.jsonl")
    assert sum(map(is_right, rows)) >= 0.8 * len(rows)


def test_passages_hold_the_governing_law_of_most_public_contracts():
    def is_right(row):
        context = ToolContext({"document": shared(f"data/contracts/text/{row['id']}.txt")})
        try:
            found = search_document(["governed by", "laws of"], context)
        except ToolError:
            return False
        first_named = re.split("[,;]", row["governing_law"])[0]
        return first_named.lower() in found["passage"].lower()

    rows = [row for row in shared_rows("data/contracts/labels.jsonl") if row["governing_law"]]
    assert sum(map(is_right, rows)) >= 0.8 * len(rows)


def test_without_prose_a_broad_word_matches_only_in_a_fields_name():
    prose = "In total, and in consideration of $10, the parties agree as follows.\n"
    assert find("consideration", prose, amount=True)["value"] == "$10"
    with pytest.raises(ToolError):
        find(["consideration", "total"], prose, amount=True, prose=False)
    form = f"{prose}Grand total of fees payable: $9,000\n"
    assert find("total", form, amount=True, prose=False)["value"] == "$9,000"
