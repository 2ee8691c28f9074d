"""A small text world: the agent thinks only now and then, and the same action may be taken again.

    supervisor run examples/text_world.py "Put a clean mug on the shelf."

`repeatable=True` makes the second "go sink" an action of its own, where an ordinary effect
would get the first one's stored result. Each run's world is a file under .supervisor/worlds, so
a resumed run finds things where it left them.
"""

import json
from pathlib import Path

from subagents import Example, ReAct, ToolContext, ToolError, tool

PLACES = ("desk", "sink", "shelf", "cupboard")
START = {"at": "shelf", "things": {"mug": "desk", "plate": "cupboard"}, "clean": []}


def _things(world: dict, place: str) -> str:
    here = [thing for thing, where in world["things"].items() if where == place]
    states = (f"a {'clean' if thing in world['clean'] else 'dirty'} {thing}" for thing in here)
    return ", ".join(states) or "nothing"


def _apply(world: dict, verb: str, noun: str) -> str:
    at, where = world["at"], world["things"].get(noun)
    if verb == "go" and noun in PLACES:
        world["at"] = noun
    elif verb == "take" and where == at:
        world["things"][noun] = "hand"
    elif verb == "put" and where == "hand":
        world["things"][noun] = at
    elif verb == "wash" and where == "hand" and at == "sink":
        world["clean"].append(noun)
    else:
        raise ToolError(f"You cannot do that at the {at}, holding {_things(world, 'hand')}.")
    at = world["at"]
    return f"At the {at} you see {_things(world, at)}. You hold {_things(world, 'hand')}."


@tool(effect=True, repeatable=True)
def act(command: str, context: ToolContext) -> str:
    """Do one of: go PLACE, take THING, wash THING (at the sink), put THING."""
    file = Path(".supervisor/worlds", f"{context.run_id}.json")
    world = json.loads(file.read_text("utf-8") if file.exists() else json.dumps(START))
    words = command.lower().strip(" .").split() or [""]
    seen = _apply(world, words[0], words[-1])
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(world), "utf-8")
    return seen


def _worked(task: str, answer: str, moves: list[tuple[str, str]]) -> Example:
    """Played in a world of its own, so that the example shows what the tool really says."""
    world = json.loads(json.dumps(START))
    steps = [
        {"why": why, "tool": "act", "args": {"command": do}, "result": _apply(world, *do.split())}
        for why, do in moves
    ]
    return Example(task, steps, answer)


housekeeper = ReAct(
    "housekeeper",
    "Does a chore in a small house.",
    instructions=f"The places are: {', '.join(PLACES)}. Take one action at a time.",
    tools=[act],
    thoughts="sparse",
    max_steps=20,
    examples=[
        _worked(
            "Put a clean plate on the desk.",
            "A clean plate is on the desk.",
            [
                ("I must find the plate, wash it, then put it on the desk.", "go cupboard"),
                ("", "take plate"),
                ("", "go sink"),
                ("", "wash plate"),
                ("It is clean. Now to the desk.", "go desk"),
                ("", "put plate"),
            ],
        )
    ],
)
