from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subagents import ToolContext, ToolError
from subagents._values.amounts import find_amounts, read_amount
from subagents._values.figures import Unclear, find_figures
from subagents.tools import calc, list_amounts, search_document

quick = settings(max_examples=200, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$125,000", "125000"),
        ("125000", "125000"),
        ("1,250", "1250"),
        ("0.125", "0.125"),
        ("$.50", "0.5"),
        ("12,5", "12.5"),
        ("1e-05", "0.00001"),
        ("USD 1.5 million", "1500000"),
        ("$1.125 million", "1125000"),
        ("1.5 million dollars", "1500000"),
        ("$2M", "2000000"),
        ("£3.2bn", "3200000000"),
        ("$2 bil", "2000000000"),
        ("minus $5", "-5"),
        ("$500 to 31 March 2025", "500"),
        ("125k", "125000"),
        ("2,5 Mio. €", "2500000"),
        ("1.250,00 €", "1250"),
        ("125.000 €", "125000"),
        ("1.250,- €", "1250"),
        ("1.250.000", "1250000"),
        ("1 250,00", "1250"),
        ("$1 250.00", "1250"),
        ("1\u202f250.50", "1250.5"),
        ("125\u00a0000\u00a0EUR", "125000"),
        ("CHF 1'250.50", "1250.5"),
        ("CHF 1’250’000.–", "1250000"),
        ("₹12,34,567.89", "1234567.89"),
        ("Rs.500/-", "500"),
        ("Rs 2 crore", "20000000"),
        ("RM60.30", "60.3"),
        ("US$ 40", "40"),
        ("50 cents", "0.5"),
        ("-$5", "-5"),
        ("$-5", "-5"),
        ("\u22125.20", "-5.2"),
        ("5.20-", "-5.2"),
        ("Fee - $5", "5"),
        ("($1,200)", "-1200"),
        ("$(1,200)", "-1200"),
        ("(1,200.00)", "-1200"),
        ("(1.200,00 €)", "-1200"),
        ("Balance: ($1,200)", "-1200"),
        ("a loss of ($1,200) this year", "-1200"),
        ("One Hundred Dollars ($100)", "100"),
        ("the fee ($100) is due", "100"),
        ("thirty (30)", "30"),
        ("$125,000 over 12 months", "125000"),
        ("$125,000 (USD 125,000.00)", "125000"),
        ("2 $5.00", "5"),
        ("2 € 12,50", "12.5"),
        ("$500/month.", "500"),
        ("¥1,250万", "12500000"),
        ("3億円", "300000000"),
        ("5000만원", "50000000"),
        ("￥１，２５０", "1250"),
        ("١٬٢٥٠٫٥٠", "1250.5"),
        ("₹१,२५०", "1250"),
        ("₹2.5 cr", "25000000"),
        ("$1,250.00 Cr", "1250"),
        ("1,250.00 CR", "1250"),
        ("Rp 5 juta", "5000000"),
        ("5 млн руб.", "5000000"),
        ("1,5 milioni di euro", "1500000"),
        ("2 Millionen Euro", "2000000"),
        ("$950¹", "950"),
        ("950²", "950"),
        ("$5 million¹", "5000000"),
        ("£1·50", "1.5"),
        ("100,00- EUR", "-100"),
        ("\u2212 5,20 €", "-5.2"),
        ("Five Thousand and No/100 Dollars ($5,000.00)", "5000"),
        ("$5 billed", "5"),
        ("£5 M&S voucher", "5"),
        ("$3 bln", "3000000000"),
        ("EUR 45,000 per annum", "45000"),
        ("\u2011$1,200.00", "-1200"),
        ("$\t(1,200\t)", "-1200"),
        ("\u200e-\u200e1,250.00 ₪", "-1250"),
        ("$5 milk", "5"),
        ("RM 5.00 T", "5"),
        ("450 on August 3, 2014 at 12:30, with 6% tax, for INV-2023-001", "450"),
    ],
)
def test_an_amount_is_read_as_people_write_it(text, expected):
    assert read_amount(text) == Decimal(expected)


@pytest.mark.parametrize(
    "text",
    [
        *["", "none", "NaN", "2024-01-05", "01/02/2024", "1.2.2024", "3 August 2014", "May 2024"],
        *["12:30", "5 pm", "6%", "6.5 percent", "A123", "#123", "No. 123", "007", "3rd"],
        *["Section 4.2", "in 2024", "(555) 123-4567", "10.0.0.1"],
    ],
)
def test_dates_times_percentages_and_ids_are_not_amounts(text):
    assert find_amounts(text) == []
    with pytest.raises(ValueError, match="no amount"):
        read_amount(text)


@pytest.mark.parametrize(
    "text",
    [
        "1.250",
        "$1.250",
        "€1.859/l",
        "$1,23,4",
        "2 150.00",
        "$5Q",
        "$1, 000",
        "$3 1/2 million",
        "$5 hundred thousand",
        "Net loss ($100)",
    ],
)
def test_a_form_with_two_readings_is_refused(text):
    with pytest.raises(ValueError, match="more than one way"):
        read_amount(text)


@pytest.mark.parametrize(
    "text", ["$5 or $6", "5 and 6", "$100-200", "$1 to 2 million", "5-10 €", "46,68 € 56,02 €"]
)
def test_several_amounts_are_refused(text):
    with pytest.raises(ValueError, match="2 amounts"):
        read_amount(text)


def test_numbers_are_taken_as_written_unless_they_are_not_finite():
    assert read_amount(1.125) == Decimal("1.125")
    assert read_amount(7) == 7
    for value in (float("nan"), float("inf"), True):
        with pytest.raises(ValueError, match="not an amount"):
            read_amount(value)


def test_an_amount_knows_its_place_and_whether_it_is_money():
    money, count = find_amounts("Pay USD 1.5 million for 12 units.")
    assert (money.text, money.start, money.end, money.is_money) == ("USD 1.5 million", 4, 19, True)
    assert (count.value, count.is_money) == (12, False)


@pytest.mark.parametrize("unit", ["1", "1,", "111 ", "$", "(", " "])
def test_a_very_long_run_is_no_amount(unit):
    assert find_amounts(unit * 200_000) == []


@quick
@given(st.text() | st.text("0123456789 .,'$€()-kMe%/:\u00a0\n"))
def test_no_text_crashes_the_reader(text):
    for amount in find_amounts(text):
        assert text[amount.start : amount.end] == amount.text
    try:
        assert read_amount(text).is_finite()
    except ValueError as error:
        assert "amount" in str(error)


@quick
@given(st.integers(0, 10**14), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]))
def test_every_grouping_reads_back(cents, marks):
    value = Decimal(cents) / 100
    written = f"{value:,.2f}".translate(str.maketrans(",.", marks))
    assert read_amount(f"Pay {written} € now") == read_amount(written) == value


@pytest.mark.parametrize(
    "text", ["125 TEUR", "TEUR 125", "1,5 Md€", "2 Billionen €", "R$ 4 mil", "12 Tsd. €"]
)
def test_a_scale_that_is_not_known_is_refused_not_dropped(text):
    with pytest.raises(ValueError):
        read_amount(text)


def handed_on(text):
    """What each of the document tools gives as the amount."""
    context = ToolContext({"text": text})
    listed = [each["amount"] for each in list_amounts(context)]
    try:
        return [search_document("Total", context, amount=True)["value"], *listed[:1]]
    except ToolError:
        return listed[:1]


@pytest.mark.parametrize(
    "written",
    [
        *["$250, 000", "$1, 250, 000", "$250 ,000", "$12. 50", "₹5L", "₹5 L", "$1.2T", "$1.2 T"],
        *["$2 and a half million", "$3 1/2 million", "3/4 million dollars", "$5 thousand million"],
        *["5 mil euros", "5 тыс. руб.", "5 مليون", "฿5 ล้าน", "1億2000万円", "1억 2000만원", "5€50"],
        *["₹2 crore 50 lakh", "₹2.50 Cr", "$19⁹⁹", "1.2 × 10⁶", "TEUR 125", "€1.859/l", "▲1,250円"],
        *["$100-200", "$1 to 2 million", "$100 - $200", "5-10 €", "- $5.00", "loss ($100)"],
        *["1,250 млн", "$5 and 50 cents", "1,859 €/l", "12 tys. zł", "₺5 bin"],
        *["12 € 50", "12:50 kr", "5 dollars 50 cents", "R$ 1,5 bi", "2,125 millions d'euros"],
        *["$5 and 10 million", "100 bis 200 €", "$ - 50.00"],
    ],
)
def test_no_tool_hands_on_an_unclear_amount_as_a_clear_one(written):
    amounts = handed_on(f"Total: {written}")
    assert amounts
    for amount in [written, *amounts]:
        with pytest.raises(ValueError):
            read_amount(amount)


@pytest.mark.parametrize(
    "heading",
    ["(in thousands)", "(In millions, except per share)", "£'000", "in TEUR", "Figures (€m)"],
)
def test_a_figure_is_given_with_the_scale_of_its_table(heading):
    amounts = handed_on(f"{heading}\nSales\t$900\nTotal\t$1,250\n")
    assert amounts
    for amount in amounts:
        with pytest.raises(ValueError):
            read_amount(amount)
    assert handed_on(f"{heading}\nThe total was $1,250.") == ["$1,250", "$1,250"]
    assert handed_on(f"{heading}\nTotal\t$5 million") == ["$5 million", "$5 million"]


def test_prose_about_a_scale_scales_nothing():
    assert handed_on("Sales are in millions, and rounded.\nTotal: $1,250")[0] == "$1,250"


def test_cells_are_not_joined_into_one_amount():
    assert handed_on("Total\t2\t250,00 EUR") == ["250,00 EUR", "250,00 EUR"]
    field = search_document("Total", ToolContext({"text": "Total\t2\t250,00 EUR"}))
    assert read_amount(field["value"]) == 250


def test_a_page_number_is_no_amount_and_a_note_is_no_part_of_a_label():
    assert handed_on("1. Term ...... 2\n2. Total ...... 3") == []
    assert handed_on("Total ...... 3") == ["3"]
    assert handed_on("Total¹ 950") == ["950"]


@pytest.mark.parametrize("expression", ["€1.250 * 2", "2 * 1.250 €", "$1.250 + 1"])
async def test_calc_does_not_guess_at_a_point_in_money(expression):
    with pytest.raises(ToolError, match="two ways"):
        await calc(expression)


@quick
@given(st.lists(st.sampled_from([*"15$€(),. -/k万¹", "250", "000", " mil", "loss ", "TEUR "])))
def test_an_unclear_figure_stays_unclear_alone(pieces):
    for figure in find_figures("".join(pieces)):
        if isinstance(figure, Unclear):
            with pytest.raises(ValueError):
                read_amount(figure.text)
