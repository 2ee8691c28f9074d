"""Recovery on 200 seeded tasks, with a scripted model. It measures the loops, not any real model.

A task asks for an order's total: quantity times price, plus shipping. The order names the item
and the zone, so its record must come first. Each of the three tools has three sources, and each
source of each tool is faulty for 20% of tasks. A faulty one fails, drops a field, or gives a
superseded record with wrong values. Every agent meets the same faults.

The scripted model sees only its messages, and follows these rules:

- It tries a tool's sources in order, and gives up when they run out.
- As ReAct, it makes independent calls together, and accepts only a current, complete record.
- As a planner, it expects each record to be current and complete, and plans only what is left.
  The planner of plain ReWOO states no expectations.
- As a solver, it uses any result that is not marked as broken, and says "unknown" if one is absent.
"""

import argparse
import functools
import json
import random
import re
from collections import Counter

import trio

from subagents import ReAct, ReWOO, ToolContext, ToolError
from supervisor import open_runtime
from supervisor.testing import ScriptedModel

SOURCES = ("primary", "mirror", "archive")
FIELDS = {"order": ("item", "zone", "quantity"), "price": ("price",), "shipping": ("fee",)}
KEYS = {"price": "item", "shipping": "zone"}
LINE = re.compile(r"^(\w+) (order|price|shipping)\(.*?\) (?:gave: (\{.*?\})(.*)|failed)", re.M)


class World:
    def __init__(self, seed, number, rate):
        self.seed, self.rate = f"{seed}/{number}", rate

    def truth(self, tool, key, version="current"):
        draw = random.Random(f"{self.seed}/{tool}/{key}/{version}")
        return {"status": version} | {field: draw.randint(1, 999) for field in FIELDS[tool]}

    def total(self):
        order = self.truth("order", 1)
        price, fee = (self.truth(tool, order[key]) for tool, key in KEYS.items())
        return order["quantity"] * price["price"] + fee["fee"]

    def read(self, tool, key, source):
        draw = random.Random(f"{self.seed}/{tool}/{source}")
        fault = draw.choice(["fails", "drops", "stale"]) if draw.random() < self.rate else None
        if fault == "fails":
            raise ToolError(f"The {source} is down.")
        record = self.truth(tool, key, "superseded" if fault == "stale" else "current")
        if fault == "drops":
            del record[draw.choice(FIELDS[tool])]
        return record


async def order(key: int, source: str, context: ToolContext) -> dict:
    return context.deps.read("order", key, source)


async def price(key: int, source: str, context: ToolContext) -> dict:
    return context.deps.read("price", key, source)


async def shipping(key: int, source: str, context: ToolContext) -> dict:
    return context.deps.read("shipping", key, source)


def accounted(request):
    """Each step that the model was told of: its tool, its id, and its record unless it broke."""
    told = "\n".join(m["content"] for m in request.messages if m["role"] == "user")
    for name, tool, record, remark in LINE.findall(told):
        yield tool, name, json.loads(record) if record and not remark else None


def observed(request):
    tools = {call["id"]: call["tool"] for m in request.messages for call in m.get("calls", ())}
    for message in request.messages:
        if message["role"] == "tool":
            tool = tools[message["call_id"]]
            record = {} if message["failed"] else json.loads(message["content"].split("\n")[0])
            usable = record.get("status") == "current" and record.keys() >= set(FIELDS[tool])
            yield tool, None, record if usable else None


def answer(records):
    try:
        total = records["order"]["quantity"] * records["price"]["price"]
        return str(total + records["shipping"]["fee"])
    except KeyError:
        return "unknown"


def rules(expects, request):
    seen = [*accounted(request), *observed(request)]
    records = {tool: record for tool, _, record in seen if record}
    tried = Counter(tool for tool, _, _ in seen)
    left = [tool for tool in FIELDS if tool not in records]
    hopeless = any(tried[tool] == len(SOURCES) for tool in left)
    if request.purpose == "plan":
        ids = {tool: f"E{3 * request.turn + n}" for n, tool in enumerate(FIELDS, 1)}
        ids |= {tool: name for tool, name, record in seen if record}
        steps = []
        for tool in [] if hopeless else left:
            key = f"#{ids['order']}.{KEYS[tool]}" if tool in KEYS else 1
            expect = [{"field": "status", "op": "==", "value": "current"}]
            expect += [{"field": field, "op": "exists"} for field in FIELDS[tool]]
            args = {"key": key, "source": SOURCES[tried[tool]]}
            steps.append({"id": ids[tool], "tool": tool, "args": args, "expect": expect * expects})
        return {"steps": steps}
    if request.purpose == "solve" or hopeless or not left:
        return answer(records)
    keys = {"order": 1} if "order" in left else {t: records["order"][KEYS[t]] for t in left}
    return [{"tool": t, "args": {"key": k, "source": SOURCES[tried[t]]}} for t, k in keys.items()]


def agents():
    def make(kind, expects=True, **options):
        model = ScriptedModel(functools.partial(rules, expects))
        return kind("clerk", tools=[order, price, shipping], model=model, **options)

    return {
        "Plain ReWOO": make(ReWOO, expects=False, on_failure="continue"),
        "ReWOO with replanning": make(ReWOO),
        "ReWOO falling back to ReAct": make(ReWOO, on_failure="react"),
        "ReAct": make(ReAct),
    }


async def measure(tasks=200, seed=0, rate=0.2):
    tallies = {}
    async with open_runtime() as runtime:
        for name, agent in agents().items():
            tally = tallies[name] = Counter()
            for number in range(tasks):
                world = World(seed, number, rate)
                result = await runtime.run(agent, "What is the total of order 1?", deps=world)
                assert result.error is None or result.error.kind == "step_failed", result.error
                if result.status != "done" or result.output == "unknown":
                    tally["no answer"] += 1
                else:
                    tally["completed" if result.output == str(world.total()) else "wrong"] += 1
                tally["model calls"] += result.usage.model_calls
    return tallies


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print("| Agent (scripted model) | Completed | Wrong, given as done | No answer | Model calls |")
    print("|---|---|---|---|---|")
    for name, tally in trio.run(measure, args.tasks, args.seed).items():
        counts = (tally[key] for key in ("completed", "wrong", "no answer", "model calls"))
        print(f"| {name} | {' | '.join(map(str, counts))} |")
