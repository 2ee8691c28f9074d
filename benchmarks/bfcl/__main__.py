"""How many of BFCL's parallel_multiple questions the ReWOO planner gets right, with a real model.

The agent has the question's functions, and no instructions or examples. Its first valid plan is
scored, and nothing is run. A question with no valid plan is wrong.
"""

import argparse

import trio

from benchmarks._data import rows
from benchmarks._intervals import count_of, mean_of
from benchmarks._replies import add_model_options, model_for, print_replies
from benchmarks.bfcl.scoring import is_right, tool_name
from subagents import ReWOO, Tool
from supervisor import open_runtime

JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


def json_schema(schema):
    """The schema with JSON Schema's names for its types."""
    made = schema | {"type": JSON_TYPES.get(schema["type"], schema["type"])}
    if "items" in schema:
        made["items"] = json_schema(schema["items"])
    if "properties" in schema:
        made["properties"] = {key: json_schema(part) for key, part in schema["properties"].items()}
    return made


def as_tool(function):
    def never_run(**_):
        raise AssertionError("The plan is never approved.")

    schema = json_schema(function["parameters"])
    return Tool.from_schema(tool_name(function["name"]), function["description"], schema, never_run)


def calls_in(steps):
    """The plan's calls, with a loop over a written list unrolled, or None for any condition."""
    calls = []
    for step in steps:
        if "tool" not in step or "when" in step or isinstance(step.get("each"), str):
            return None
        for item in step.get("each", ["#it"]):
            args = {name: item if v == "#it" else v for name, v in step.get("args", {}).items()}
            calls.append((step["tool"], args))
    return calls


async def attempt(runtime, question, verbose):
    """Whether the plan is right, the model calls, and the tokens in and out."""
    agent = ReWOO("assistant", tools=map(as_tool, question["functions"]), approve_plan=True)
    result = await runtime.run(agent, question["question"])
    calls = calls_in(result.pending[0].args["steps"]) if result.pending else None
    right = calls is not None and is_right(question, calls)
    print(question["id"], "right" if right else f"WRONG {calls or result.error}", flush=True)
    if verbose and not right:
        print(f"    {question['question']}\n    {question['answers']}")
        await print_replies(runtime, result)
    return right, result.usage.model_calls, result.usage.input_tokens, result.usage.output_tokens


async def main(args):
    questions = rows("data/bfcl_parallel_multiple.jsonl")[args.skip :][: args.count]
    async with open_runtime(model=model_for(args.model)) as runtime:
        runs = [await attempt(runtime, question, args.verbose) for question in questions]
    right, calls, read, written = zip(*runs, strict=True)
    print("\n| Right | Calls | Tokens in | Tokens out |")
    print(f"| {count_of(right)} | {mean_of(calls, 1)} | {mean_of(read)} | {mean_of(written)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_options(parser)
    parser.add_argument("--count", type=int, default=40, help="how many questions to ask")
    parser.add_argument("--skip", type=int, default=0, help="how many to pass over first")
    trio.run(main, parser.parse_args())
