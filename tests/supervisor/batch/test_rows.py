import io
import json
import os
from datetime import date

import openpyxl
import pytest

from supervisor import SupervisorError
from supervisor.batch._rows import read_rows

PEOPLE = [{"id": "007", "name": "Zoë, Jr"}, {"id": "012", "name": "Ann"}]
PLAIN = 'id,name\n007,"Zoë, Jr"\n012,Ann\n'
LINES = "".join(json.dumps(person, ensure_ascii=False) + "\n" for person in PEOPLE)


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [row.error or row.inputs for row in read_rows(tmp_path / name)]

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        *(PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\r\n"),
        PLAIN.replace("Ann", "Ann\0"),
        "id;name\n007;Zoë, Jr\n012;Ann",
        "id\tname\n007\tZoë, Jr\n012\tAnn",
        "sep=^\nid^name\n007^Zoë, Jr\n012^Ann",
        "Customers\n" + PLAIN,
        "Customers of 2024,\n,\n" + PLAIN + ",\n\n",
        ' id , name ,,\n="007", "Zoë, Jr" ,,\n\n 012 ,Ann\n',
        f"```csv\n{PLAIN}```\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert read(content) == PEOPLE


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a,a,a_2\n1,2,3", [{"a": "1", "a_3": "2", "a_2": "3"}]),
        ("a,b\n1\n", [{"a": "1", "b": ""}]),
        (",a\n0,x\n", [{"column_1": "0", "a": "x"}]),
        ('a,b\n"x\n""y""",5" nail', [{"a": 'x\n"y"', "b": '5" nail'}]),
        ("name\nLee, Ann\nRay, Bo\n", [{"name": "Lee, Ann"}, {"name": "Ray, Bo"}]),
        ("price\n1,50\n2,50\n", [{"price": "1,50"}, {"price": "2,50"}]),
        ("# From: a\n# On: b\nname\nAnn\n", [{"name": "Ann"}]),
        ("Who,,What,\na,b,c,d\n1,2,3,4\n", [{"a": "1", "b": "2", "c": "3", "d": "4"}]),
        pytest.param(f'a,b\n"{"x" * 200_000}",1', [{"a": "x" * 200_000, "b": "1"}], id="long"),
    ],
)
def test_odd_headers_and_cells_lose_nothing(read, content, rows):
    assert read(content) == rows


def test_a_row_with_too_many_cells_is_named_and_not_guessed_at(read):
    bad, good = read("name,city\nLee, Ann,Oslo\nBo,Rome\n")
    assert "Line 2" in bad and "3 cells" in bad
    assert good == {"name": "Bo", "city": "Rome"}


def test_an_unclosed_quote_does_not_swallow_the_rows_after_it(read):
    bad, *others = read('a,b\n"x,1\ny,2\n"z",3\n')
    assert "Line 2" in bad and "quote" in bad
    assert others == [{"a": "y", "b": "2"}, {"a": "z", "b": "3"}]


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.encode("utf-16"),
        f"// note\n\n{LINES}\n",
        json.dumps(PEOPLE, indent=2),
        f"```json\n{json.dumps(PEOPLE)}\n```\n",
    ],
)
@pytest.mark.parametrize("name", ["rows.jsonl", "rows.json"])
def test_json_is_read_as_lines_or_as_an_array(read, content, name):
    assert read(content, name) == PEOPLE


def test_an_array_longer_than_one_read_is_whole(read):
    rows = [{"n": n, "text": "é" * n} for n in range(600)]
    assert read(json.dumps(rows, ensure_ascii=False), "rows.json") == rows


def test_bad_json_is_an_error_of_its_row_alone(read):
    first, second, third = read('{"a": \n7\n{"a": 1}\n', "rows.jsonl")
    assert "Line 1" in first and "not a JSON object" in second and third == {"a": 1}
    assert "never closed" in read('[{"a": 1},', "rows.json")[1]


def test_a_folder_gives_its_documents_in_order_without_litter(tmp_path):
    for name in ("b.pdf", "a/c.txt", ".hidden", "~$b.docx", "Thumbs.db", ".git/x"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    rows = list(read_rows(tmp_path))
    assert [row.key for row in rows] == ["a/c.txt", "b.pdf"]
    assert rows[1].inputs == {"document": str(tmp_path / "b.pdf")}


def test_a_relative_document_is_beside_its_file_or_else_in_the_working_folder(
    tmp_path, monkeypatch, read
):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    for name in ("a.txt", "cwd/a.txt", "cwd/b.txt"):
        (tmp_path / name).touch()
    found = [row["document"] for row in read("document\na.txt\nb.txt\nINV-7\n")]
    assert found == [str(tmp_path / "a.txt"), str(tmp_path / "cwd/b.txt"), "INV-7"]


def workbook(*sheets, hidden=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"S{number}")
        sheet.sheet_state = "hidden" if number in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_a_workbook_gives_the_rows_of_its_visible_sheets(read):
    first = [[], ["Customers"], [], ["id", "name"], ["007", "Zoë, Jr"]]
    second = [["name", "id"], ["Ann", "012"]]
    assert read(workbook(first, [["old"], ["x"]], second, hidden=[1]), "rows.bin") == PEOPLE


def test_cells_read_as_they_would_from_csv(read):
    cells = [7, 0.1 + 0.2, 1e-7, 12345678901234, date(2030, 1, 2), True, "#N/A"]
    [row] = read(workbook([list("abcdefg"), cells]))
    assert ",".join(row.values()) == "7,0.3,0.0000001,12345678901234,2030-01-02,TRUE,#N/A"


BANK = "Date,Payee,Amount\n2030-03-01,Shop,-5.00\n2030-03-02,Cafe,-3.00\n"


@pytest.mark.parametrize(
    "content",
    [
        "Account,12345678,GBP\nPeriod,2030-03-01,2030-03-31\n\n" + BANK,
        "Bank,Acme\nName,Ann\nAccount,123\nBalance,5.00\n" + BANK,
        "Statement\n" + BANK.replace("2030-03-02", "Statement\nDate,Payee,Amount\n2030-03-02"),
        "Statement,,\nAccount:,123,\n,,\n" + BANK,
        BANK.replace("2030-03-02", "Date,Payee,Amount\n2030-03-02"),
        BANK.replace("2030-03-02,Cafe", "\ufeffPayee,Date,Amount\nCafe,2030-03-02"),
        BANK.replace("Amount", "Amount, net").replace(",", ";").replace("; ", ", "),
    ],
)
def test_preambles_and_repeated_headers_are_no_rows(read, content):
    assert [row["Payee"] for row in read(content)] == ["Shop", "Cafe"]


def test_a_note_beside_a_row_does_not_make_it_the_header(read):
    rows = read("name,city,\nAnn,Paris,\nBo,Rome,\nCy,Oslo,moved\nDi,Bern,2020\n")
    assert [row["name"] for row in rows] == ["Ann", "Bo", "Cy", "Di"]


def test_a_row_of_words_after_a_blank_line_fails_no_other(read):
    rows = read("name,phone\nAnn,555-1234\n\nBo,unlisted\nCy,555-9999\n")
    assert [type(row) for row in rows] == [dict, str, dict]


def test_the_rows_of_a_second_table_are_named_and_not_run(read):
    rows = read(BANK + "\nFee,Kind,Count\n5,card,1\n")
    assert [type(row) for row in rows] == [dict, dict, str, str]
    assert "another table starts at line 5" in rows[3]


@pytest.mark.parametrize(
    "content",
    [
        "who,2029,2030\nAnn,5,6\n",
        "0,1,2\n5,6,7\n",
        "Q1,Q2\n5,6\n",
        "shoe,36,38,44\nA,1,0,2\n",
        "who,2030-01\nAnn,5\n",
    ],
)
def test_numbers_may_name_columns(read, content):
    assert list(read(content)[0]) == content.split("\n")[0].split(",")


@pytest.mark.parametrize(
    "whole",
    [
        {"data": PEOPLE},
        {"people": PEOPLE, "count": 2, "next": None},
        {"reply": {"results": PEOPLE, "took": 3}},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_json_rows_may_be_under_a_key(read, whole, indent):
    assert read(json.dumps(whole, indent=indent), "rows.json") == PEOPLE
    assert read(json.dumps(whole), "rows.jsonl") == [whole]


def test_a_legacy_encoding_is_found_however_late_it_shows(read):
    rows = read(("name,n\n" + "Ann,1\n" * 50_000 + "Иван Петров,2\n").encode("cp1251"))
    assert rows[-1]["name"] == "Иван Петров"


def test_rows_may_come_through_a_pipe():
    output, given = os.pipe()
    os.write(given, PLAIN.encode())
    os.close(given)
    assert [row.inputs for row in read_rows(f"/dev/fd/{output}")] == PEOPLE
    os.close(output)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("1001,Ann,12.50\n1002,Bo,3\n", "a.csv", "no header"),
        ("Ann,ann@example.com\nBo,bo@example.com\n", "a.csv", "no header"),
        ("2030-03-01;Shop\n2030-03-02;Cafe\n", "a.csv", "no header"),
        ("INV-1\nINV-22\n", "a.csv", "no header"),
        ("name,,city,\nAnn,Lee,Paris,France\nBo,Wu,Rome,Italy\n", "a.csv", "blank names"),
        (json.dumps({"buyer": "Ann", "items": PEOPLE}), "a.json", "one row or .* under items"),
        (json.dumps({"a": PEOPLE[0], "b": PEOPLE[1]}), "a.json", "one row or"),
        ("<table><tr><td>a</td></tr></table>", "a.xls", "HTML"),
        (workbook([["a"], [1]], [["b"], [2]]), "a.xlsx", "S0, S1.* different columns"),
        (workbook([["a"], ["=1+1"]]), "a.xlsx", "formulas have no results"),
        (json.dumps({"discount": 5, "lines": PEOPLE}), "a.json", "one row or"),
        (b"PK\3\4\0\0", "a.xlsx", "damaged"),
        (b"%PDF-1.4", "a.pdf", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ambiguous_or_unreadable_file_is_refused_with_the_cause(read, content, name, cause):
    with pytest.raises(SupervisorError, match=cause):
        read(content, name)


FEES = "id,name,amount\n007,Zoë,12.50\n008,Ann,1200\n"


@pytest.mark.parametrize(
    ("content", "at", "cause"),
    [
        (FEES + "Total,,1212.50\n", 2, "Line 4 of rows.csv cannot be read: it is a line of totals"),
        (FEES + ',GRAND TOTAL:,"$1,213"\n', 2, "totals"),
        (FEES + "Subtotal,,1212.5\n009,Bo,3\n", 2, "totals"),
        ("wer;Betrag\nZoë;1.000,50 €\nAnn;2,25 €\nSumme;1.002,75 €\n", 2, "totals"),
        ("who,fee\nZoë,5\nAnn,n/a\nBo,-2\nTotal (3 rows),3\n", 3, "totals"),
        ("id,name,amount\n,,$\n007,Zoë,12.50\n", 0, "Line 2 of rows.csv cannot be read: it gives"),
        ("time,mass\n[s],(kg)\n1,2.5\n2,2.6\n", 0, "units"),
    ],
)
def test_a_line_of_totals_or_units_is_named_and_not_taken_for_data(read, content, at, cause):
    rows = read(content)
    assert cause in rows.pop(at)
    assert rows and all(isinstance(row, dict) for row in rows)


def test_each_subtotal_and_the_grand_total_are_told_from_data(read):
    rows = read("who,fee\nA,1\nB,2\nSubtotal,3\nC,10\nD,20\nSubtotal,30\nTotal,33\n")
    assert [row["who"] for row in rows if isinstance(row, dict)] == ["A", "B", "C", "D"]


@pytest.mark.parametrize(
    "content",
    [
        "company,revenue\nShell,380\nBP,240\nTotal,260\n",
        "company,revenue\nTotal,0\nBP,240\n",
        "label\nAmount due\nTotal\n",
        "label,note,count\nNet,before tax,2\nTotal,after tax,2\n",
        "who,fee\nZoë,tbd\nAnn,5\n",
        "low,high\nn/a,-\n1,2\n",
        "word,count\nkg,\ncat,2\n",
        "code\nABC\n123\n",
        "given,expected\nyes,yes\n1,1\nno,yes\n",
    ],
)
def test_data_that_resembles_totals_or_units_stays_data(read, content):
    rows = read(content)
    assert len(rows) == content.count("\n") - 1
    assert all(isinstance(row, dict) for row in rows)
