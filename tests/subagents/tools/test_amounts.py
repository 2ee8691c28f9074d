from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subagents._values.amounts import find_amounts, read_amount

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
    "text", ["125 TEUR", "TEUR 125", "1,5 Md€", "2 millones", "4 miljoen", "30万", "12 Tsd. €"]
)
def test_a_scale_that_is_not_known_is_refused_not_dropped(text):
    with pytest.raises(ValueError):
        read_amount(text)
