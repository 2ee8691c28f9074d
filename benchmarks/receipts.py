"""Learn a plan from 40 receipts, then read the totals of the other 360 with it and with ReAct.

The explorer is a script, not a model, unless --model is given. It sees only its messages, and never
an expected total. It tries labels and reads what comes back:

- It takes the words before each amount on the receipt as labels, and keeps those that speak of a
  total, an amount due or rounding, but not of a subtotal, a quantity, a discount or tax alone.
- It tries them one a turn, those that sound final first, and lower lines before higher ones.
- It answers with the first amount above zero. When it has no labels left it tries those that the
  tool's error offered, and it gives up after five calls.
"""

import argparse
import json
import random
import re
from collections import Counter

import trio

from benchmarks._data import rows
from benchmarks._tokens import Counted
from subagents import ReAct
from subagents.tools import search_document
from supervisor import open_runtime
from supervisor.batch import learn
from supervisor.batch._scores import SCORES

TASK = "What is the total of this receipt? Answer with the amount alone."
WANTED = re.compile(r"TOTAL|AMOUNT|AMT|DUE|NETT?\b|PAYABLE")
FINAL = re.compile(r"GRAND|ROUND|NETT?\b|PAYABLE|DUE|FINAL|AFTER")
UNWANTED = re.compile(r"SUB|QTY|QUANTITY|ITEM|DISC|SAVING|EXCL|TENDER|PAID|CHANGE|ADJ.*AMT")
TRIES = 5


def labels_on(receipt):
    labels = []
    for line in reversed(receipt.upper().splitlines()):
        if found := re.match(
            r"\W*([A-Z][A-Z .()@%\d]*?)[\s:.]*(?:RM|\$)?[\s:]*\d[\d,]*\.\d\d\b", line
        ):
            label = found[1].strip()
            is_tax = re.search("GST|TAX", label) and not re.search(r"INC(?!LUDED)|WITH", label)
            if WANTED.search(label) and not UNWANTED.search(label) and not is_tax:
                labels.append(label)
    return sorted(labels, key=lambda label: (not FINAL.search(label), "INC" not in label))


def explorer(request):
    messages = request.messages
    opening = next(m["content"] for m in messages if m["role"] == "user")
    if request.purpose == "solve":
        return re.search(r"search noted: (.*)", opening)[1]
    results = [m for m in messages if m["role"] == "tool"]
    if results and not results[-1]["failed"]:
        value = json.loads(results[-1]["content"].split("\n")[0])["value"]
        if re.search("[1-9]", value):
            return value
    told = "\n".join(m["content"] for m in messages)
    offered = re.findall(r"'(.+?)'", " ".join(re.findall(r"Labels that it has: (.*)", told)))
    tried = [call["args"]["labels"] for m in messages for call in m.get("calls", ())]
    labels = [
        *labels_on(opening.partition("\ntext: ")[2]),
        "TOTAL",
        *filter(WANTED.search, offered),
    ]
    left = [label for label in labels if label not in tried]
    if not left or len(tried) == TRIES:
        return "unknown"
    return {"tool": "search_document", "args": {"labels": left[0], "amount": True}}


async def read_all(agent, receipts):
    tally = Counter()
    async with open_runtime() as runtime:
        for receipt in receipts:
            result = await runtime.run(agent, TASK, inputs={"text": receipt["text"]})
            right = SCORES["numeric"](result.output, receipt["total"]) == 1
            tally["right"] += right
            tally["right by plan"] += right and result.answered_by == "plan"
            tally["fell back"] += bool(result.replans)
            tally["tokens"] += result.usage.input_tokens + result.usage.output_tokens
    return tally


async def measure(receipts, seed, samples=40, model=None):
    receipts = [{"text": "\n".join(r["lines"]), "total": r["total"]} for r in receipts]
    random.Random(seed).shuffle(receipts)
    taught, others = receipts[:samples], receipts[samples:]
    agent = ReAct("reader", tools=[search_document], model=model or Counted(explorer))
    learned = await learn(
        agent, TASK, taught, expected="total", score="numeric", limit=samples, hold_out=0
    )
    return (
        learned,
        len(others),
        await read_all(learned.agent, others),
        await read_all(agent, others),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="one for each draw")
    parser.add_argument("--samples", type=int, default=40)
    parser.add_argument("--receipts", metavar="FILE", help="JSON Lines, with lines and total")
    parser.add_argument("--model", metavar="SPEC", help="explore with this, not with the script")
    args = parser.parse_args()
    if args.receipts:
        with open(args.receipts, encoding="utf-8") as file:
            receipts = [json.loads(line) for line in file]
    else:
        receipts = rows("data/invoices/receipts.jsonl")
    print(f"Explorer: {args.model or 'scripted'}. Tokens are for each receipt, with fallbacks.\n")
    print(
        "| Draw | Plan alone | With fallback | Fell back | Tokens | ReAct right | ReAct tokens "
        "| Saving | Tokens to learn |\n" + "|---" * 9 + "|"
    )
    for seed in args.seeds:
        learned, size, plan, react = trio.run(measure, receipts, seed, args.samples, args.model)
        saving = f"{react['tokens'] / plan['tokens']:.0f}x" if plan["tokens"] else "all"
        print(
            f"| {seed} | {plan['right by plan'] / size:.1%} | {plan['right'] / size:.1%} "
            f"| {plan['fell back']} of {size} | {plan['tokens'] / size:.0f} "
            f"| {react['right'] / size:.1%} | {react['tokens'] / size:,.0f} | {saving} "
            f"| {learned.tokens:,} |"
        )
    print(f"\nThe last plan: {json.dumps(learned.plan['steps'])}")
