"""The stuck detector on 200 recorded ReAct runs, replayed through a real agent.

A scripted model makes each recorded call, and the tool gives the recorded observation. A warning
counts only if it came before the run's last step, so that the model could have acted on it.
"""

import time
from collections import Counter

import trio

from benchmarks._data import rows
from subagents import ReAct
from subagents.react._stuck import StuckDetector
from supervisor import run
from supervisor.testing import ScriptedModel


async def replay(steps):
    """Whether the run was warned in time, and whether it was stopped."""
    calls = [step for step in steps if step["action"] != "Finish" or step is not steps[-1]]
    observations = (step["observation"] for step in calls)
    warned = False

    async def act(action: str | None, argument: str | None) -> str:
        return next(observations)

    def script(request):
        nonlocal warned
        if request.turn < len(steps):
            warned |= "Warning: you seem stuck" in request.messages[-1]["content"]
        if request.turn == len(calls):
            return "The recording ends here."
        step = calls[request.turn]
        return {"tool": "act", "args": {key: step[key] for key in ("action", "argument")}}

    agent = ReAct("replayer", tools=[act], model=ScriptedModel(script), max_steps=len(steps) + 1)
    result = await run(agent, "Replay.")
    assert result.error is None or result.error.kind == "stuck", result.error
    return warned, result.error is not None


async def measure(recordings):
    runs, warned, stopped = Counter(), Counter(), Counter()
    for recording in recordings:
        was_warned, was_stopped = await replay(recording["steps"])
        runs[recording["outcome"]] += 1
        warned[recording["outcome"]] += was_warned
        stopped[recording["outcome"]] += was_stopped
    return runs, warned, stopped


def microseconds_a_step(count):
    texts = [f"Row {number}. " * 40 for number in range(count)]
    turns = [[(b"%d" % number, text, text, False)] for number, text in enumerate(texts)]
    detector, began = StuckDetector(), time.process_time()
    for turn in turns:
        detector.see(turn)
    return (time.process_time() - began) / count * 1e6


if __name__ == "__main__":
    runs, warned, stopped = trio.run(measure, rows("data/recorded/trajectories.jsonl"))
    for outcome in ("halted", "correct", "incorrect"):
        print(
            f"{outcome}: {runs[outcome]} runs, {warned[outcome]} warned, {stopped[outcome]} stopped"
        )
    for count in (1_000, 100_000):
        print(f"{microseconds_a_step(count):.1f} µs of CPU a step over {count:,} steps")
