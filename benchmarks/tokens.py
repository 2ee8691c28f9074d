"""ReAct's tokens against ReWOO's, for the tool calls of the 50 correct recorded trajectories.

Both agents run for real, and a script plays the recording's thoughts, calls and answer. ReWOO's
planner is handed the calls that ReAct found step by step, so this prices the two loops and says
nothing of whether a model could have planned them. With examples, each agent is shown the next
recordings that have other questions.
"""

import itertools
import json

import trio

from benchmarks._data import rows
from benchmarks._tokens import Counted
from subagents import Example, ReAct, ReWOO, ToolContext
from supervisor import open_runtime

PARAMETERS = {"Search": "entity", "Lookup": "keyword"}


async def search(entity: str, context: ToolContext) -> str:
    """Give the first paragraph of the Wikipedia page, or else similar titles."""
    return context.deps["search", entity].pop(0)


async def lookup(keyword: str, context: ToolContext) -> str:
    """Give the next sentence with the keyword on the page that was last found."""
    return context.deps["lookup", keyword].pop(0)


def as_example(recording):
    calls = [step for step in recording["steps"] if step["action"] in PARAMETERS]
    steps = [
        {
            "id": f"E{number}",
            "why": step["thought"],
            "tool": step["action"].lower(),
            "args": {PARAMETERS[step["action"]]: step["argument"]},
            "result": step["observation"],
        }
        for number, step in enumerate(calls, 1)
    ]
    return Example(recording["question"], steps, recording["steps"][-1]["argument"])


def react(played, last_thought, examples):
    script = [
        f"Thought: {s['why']}\nAction: {s['tool']}\nAction Input: {json.dumps(s['args'])}"
        for s in played.steps
    ]
    model = Counted([*script, f"Thought: {last_thought}\nFinal Answer: {played.answer}"])
    options = {"protocol": "text", "detect_stuck": False, "examples": examples}
    return ReAct("reader", tools=[search, lookup], model=model, **options)


def rewoo(played, examples):
    steps = [{key: v for key, v in step.items() if key != "result"} for step in played.steps]
    model = Counted([{"steps": steps}, played.answer])
    return ReWOO("reader", tools=[search, lookup], model=model, examples=examples)


async def usage(runtime, agent, played):
    observations = {}
    for step in played.steps:
        observations.setdefault((step["tool"], *step["args"].values()), []).append(step["result"])
    result = await runtime.run(agent, played.task, deps=observations)
    assert result.output == played.answer.strip(), result
    assert len(result.evidence) == len(played.steps), result
    return result.usage.input_tokens + result.usage.output_tokens, result.usage.model_calls


async def measure(recordings, shots, solver_shots=True):
    """For each recording: its tool calls, then ReAct's and ReWOO's tokens and model calls."""
    examples = list(map(as_example, recordings))
    figures = []
    async with open_runtime() as runtime:
        for at, played in enumerate(examples):
            others = (e for e in examples[at:] + examples[:at] if e.task != played.task)
            shown = list(itertools.islice(others, shots))
            plans = shown if solver_shots else [Example(e.task, e.steps) for e in shown]
            explorer = react(played, recordings[at]["steps"][-1]["thought"], shown)
            planner = rewoo(played, plans)
            spent = [await usage(runtime, agent, played) for agent in (explorer, planner)]
            figures.append((len(played.steps), *spent[0], *spent[1]))
    return figures


def line(title, figures):
    calls, react, turns, rewoo, _ = (sum(c) / len(figures) for c in zip(*figures, strict=True))
    return (
        f"| {title} | {len(figures)} | {calls:.1f} | {turns:.1f} | {react:,.0f} | {rewoo:,.0f} "
        f"| {react / rewoo:.1f} |"
    )


if __name__ == "__main__":
    correct = [r for r in rows("data/recorded/trajectories.jsonl") if r["outcome"] == "correct"]
    print("| Prompts | Runs | Tool calls | ReAct turns | ReAct tokens | ReWOO tokens | Ratio |")
    print("|---" * 7 + "|")
    print(line("No examples", trio.run(measure, correct, 0)))
    print(line("Six examples in every prompt", trio.run(measure, correct, 6)))
    figures = trio.run(measure, correct, 6, False)
    print(line("Six examples, none for the solver", figures))
    print(line("The same, runs of four calls or more", [f for f in figures if f[0] >= 4]))
