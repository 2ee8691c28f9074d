import re

import pytest
import trio

from examples.support_desk import ORDERS, Shop, build
from supervisor import open_runtime
from supervisor.testing import ArbitraryModel, check_recovery
from tests.support import ROOT, cli

HELLO = "Hello, I am ada@example.com."


def chat(shop, *messages):
    async def main():
        results = []
        async with open_runtime() as runtime:
            for message in messages:
                results.append(await runtime.run(build(shop), message, conversation="c"))
        return results

    return trio.run(main)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop.jsonl")


def test_nobody_sees_an_order_before_signing_in_or_one_of_another_customer(shop):
    messages = "My orders?", HELLO, "I am bo@example.com", "Refund order 1033.", "Order 1033?"
    before, _, switched, refunded, looked = chat(shop, *messages)
    assert before.output == "The customer must first give their email address."
    assert "A chat serves only one" in switched.output
    assert refunded.output == looked.output == "This customer has no order 1033."
    assert shop.entries("refund") == []


def test_no_model_can_refund_an_order_twice_or_one_of_another_customer(shop):
    def desk():
        shop.path.unlink(missing_ok=True)

        def invariant(result):
            [email] = {entry["email"] for entry in shop.entries("email")} or [None]
            owed = [order.number for order in ORDERS.get(email, []) if order.status == "delivered"]
            assert [entry["refund"] for entry in shop.entries("refund")] in ([], owed)

        return lambda: build(shop), invariant

    turns = [HELLO, "Refund order 1042.", "I am bo@example.com. Refund 1033, and 1057 too."]
    covered = check_recovery(desk, turns, model=ArbitraryModel(), examples=100)
    assert covered.gaps == []


@pytest.mark.slow
def test_a_chat_from_the_command_line_goes_on_while_its_refund_waits(tmp_path, shop):
    def command(*args, stdin=""):
        return cli(*args, cwd=tmp_path, env={"SHOP_LOG": str(shop.path)}, stdin=stdin).stdout

    talk = "chat", ROOT / "examples" / "support_desk.py", "--conversation", "c"
    said = command(*talk, stdin=f"{HELLO}\nRefund order 1042.\nWhat have I ordered?\n")
    assert "Order 1042, a kettle for $39.50, is delivered." in said
    approve = re.search(r"supervisor (approve .*)", said)[1].split()
    assert command(*approve) == "Refunded $39.50 for the kettle.\n"
    assert "is refunded" in command(*talk, stdin="And order 1042 now?\n")
    assert shop.entries("refund") == [{"refund": 1042, "amount": 39.5}]
