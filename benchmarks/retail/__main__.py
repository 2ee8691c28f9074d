"""Runs one written-out plan for each retail task, and counts the tokens of the plan's format.

The model is scripted, so this shows what plans can express, and nothing about what a model writes.
"""

import re

from benchmarks._data import rows
from benchmarks._tokens import count
from benchmarks.retail.plans import PLANS
from benchmarks.retail.store import Store
from subagents import ReWOO
from subagents._core.tool_list import typed_tool_list
from subagents._values.json import dumps
from supervisor import run_sync
from supervisor.testing import ScriptedModel


def shortfall(task):
    """Why the task's plan does not reach the right database, or None if it does."""
    code = PLANS[task["id"]]
    if copied := [n for n in re.findall(r"\d{4,}", code) if n not in task["instruction"]]:
        return f"the plan holds {copied[0]}, which the customer does not say"
    store, wanted = Store(), Store().db
    for table, records in task["after"].items():
        wanted[table].update(records)
    model = ScriptedModel([code, "That is all."])
    agent = ReWOO("clerk", tools=store.tools(), model=model, on_failure="fail", max_rounds=1)
    result = run_sync(agent, task["instruction"])
    if result.error or result.missing:
        return result.error.message if result.error else result.missing[0]
    return None if store.db == wanted else "the database differs"


def format_tokens(tools, **kind):
    """The tokens of all that a planner is sent, besides the list of tools and the task."""
    sent = []

    def listen(request):
        sent.append(request)
        return {"steps": []} if request.purpose == "plan" else "Nothing."

    model = ScriptedModel(listen)
    vars(model).update(kind)
    run_sync(ReWOO("clerk", tools=tools, model=model), "")
    text = "".join(message["content"] for message in sent[0].messages)
    schema = dumps(sent[0].schema) if sent[0].schema else ""
    return count(text) - count(typed_tool_list(tools)), count(schema)


KINDS = {
    "enforces nothing": {},
    "takes a grammar": {"constrained": True, "aids": False, "_takes_grammars": True},
    "enforces schemas": {"constrained": True, "aids": False},
    "gets the aids": {"constrained": True},
}


def main():
    tasks = [task for task in rows("data/retail/tasks.jsonl") if task["actions"]]
    faults = {task["id"]: shortfall(task) for task in tasks if task["id"] in PLANS}
    for number, fault in faults.items():
        if fault:
            print(f"Task {number}: {fault}")
    right = sum(fault is None for fault in faults.values())
    print(f"{right} of {len(faults)} plans reach the right database; {len(tasks)} tasks write.")
    print("No plan:", *(task["id"] for task in tasks if task["id"] not in PLANS))
    tools = Store().tools()
    print(f"\nThe list of {len(tools)} tools takes {count(typed_tool_list(tools))} tokens.")
    for name, kind in KINDS.items():
        sizes = {n: format_tokens(tools[:n], **kind) for n in (1, 7, len(tools))}
        print(f"A model that {name}: (prompt, schema) by number of tools: {sizes}")


if __name__ == "__main__":
    main()
