"""What databases, NumPy and pandas return is stored as data, and shown as readable text."""

import base64
import ipaddress
import random
import sqlite3
import uuid
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from subagents import ReAct, ReWOO
from supervisor import run_sync
from tests.support import Recording, call, step


def rows(columns):
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    try:
        return database.execute(f"select {columns}").fetchall()
    finally:
        database.close()


SALES = pd.DataFrame({"city": ["Oslo", "Oslo", "Rome"], "total": [1, 2, 4]})
RESULTS = [
    (rows("1 as id, 'Ada' as name"), [{"id": 1, "name": "Ada"}]),
    (rows("1 as id, 2 as id"), [[["id", 1], ["id", 2]]]),
    (SALES[["total"]].dtypes, {"total": "int64"}),
    ({"ip": ipaddress.ip_address("10.0.0.1")}, {"ip": "10.0.0.1"}),
    ([uuid.UUID(int=0), np.bool_(True)], [str(uuid.UUID(int=0)), True]),
    ({(2030, "Q1"): Decimal("1.10")}, {"2030, Q1": "1.10"}),
    ({np.int64(3): np.float32(0.5)}, {"3": 0.5}),
    (np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
    (np.array(["2030-01-02"], "datetime64[D]"), ["2030-01-02"]),
    (np.array([(1, 2.5)], [("id", int), ("kg", float)]), [{"id": 1, "kg": 2.5}]),
    (SALES, {"city": ["Oslo", "Oslo", "Rome"], "total": [1, 2, 4]}),
    (SALES.groupby("city").sum(), {"city": ["Oslo", "Rome"], "total": [3, 4]}),
    (SALES.groupby("city").total.sum(), {"Oslo": 3, "Rome": 4}),
    (SALES.set_index("city").total, [["Oslo", 1], ["Oslo", 2], ["Rome", 4]]),
    ([pd.NA, pd.NaT, pd.Timestamp(date(2030, 1, 2))], [None, None, "2030-01-02T00:00:00"]),
    ([pd.Timedelta(days=1), timedelta(days=1)], ["P1D", "P1D"]),
]


@pytest.mark.parametrize(("value", "data"), RESULTS, ids=range(len(RESULTS)))
def test_a_later_step_gets_the_result_as_plain_data(value, data):
    got = []

    def query() -> object:
        return value

    def use(rows: object) -> str:
        got.append(rows)
        return "used"

    steps = [step("E1", "query"), step("E2", "use", {"rows": "#E1"})]
    run_sync(ReWOO("a", tools=[query, use], plan={"steps": steps, "output": "#E2"}), "Go.")
    assert got == [data]


def shown(value):
    def query() -> object:
        return value

    model = Recording([call("query"), "Done."])
    run_sync(ReAct("a", tools=[query], model=model), "Go.")
    return model.told(1)


def test_text_in_any_language_is_shown_as_it_is_written():
    names = ["東京", "Ærø", "القاهرة", "🙂"]
    assert all(name in shown({"rows": pd.Series(names)}) for name in names)


def test_binary_data_is_left_out_of_the_prompt_but_a_gene_is_not():
    picture, gene = random.Random(0).randbytes(3000), "GATTACA" * 200
    assert "[3,000 bytes of binary data, left out]" in shown({"picture": picture})
    assert "left out" in shown(base64.b64encode(picture).decode())
    assert gene in shown(gene)


def test_an_object_with_no_data_in_it_is_a_failure_that_names_its_type():
    assert shown(object()).startswith("Error") and "object is not JSON data" in shown([object()])
