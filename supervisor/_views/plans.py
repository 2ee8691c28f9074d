"""Each agent's plans as graphs, and what each replan changed."""

from subagents._core.events import ModelReply, PlanEdited, PlanLoaded, Replanned
from subagents._plans import Step, written
from subagents._values import JsonObject
from supervisor._views.tree import Node


def plans_of(names: dict[Node, str]) -> list[JsonObject]:
    """For each agent that planned or replanned, those stages in order."""
    found = []
    for agent, name in names.items():
        own = [child for child in agent.children if child.kind in ("plan", "replan")]
        stages = []
        for before, node, after in zip([None, *own], own, [*own[1:], None], strict=False):
            if node.kind == "plan":
                steps = [
                    {"id": names[step], "needs": [names[need] for need in step.needs]}
                    for step in node.children
                ]
                stages.append({"kind": "plan", "id": names[node], "steps": steps})
            elif isinstance(replan := node.events[0], Replanned):
                cause = {"trigger": replan.trigger, "detail": replan.detail}
                changes = _changes(before, after) if before and after else []
                stages.append({"kind": "replan", "id": names[node], "changes": changes} | cause)
        if stages:
            found.append({"id": name, "stages": stages})
    return found


def steps_of(plan: Node) -> list[JsonObject]:
    """Return a plan's steps as last written, by the planner, a saved plan or a person's edit."""
    for event in reversed(plan.events):
        match event:
            case ModelReply():
                return list(event.parsed["steps"])
            case PlanLoaded() | PlanEdited():
                return list(event.steps)
    return []


def _written(data: JsonObject) -> tuple[str, str]:
    """A step's tool and the rest of it, placeholders and all, whatever its id."""
    step = Step.from_json(data)
    return step.tool, written(step).removeprefix(step.tool)


def _changes(before: Node, after: Node) -> list[JsonObject]:
    """Return the steps that a replan dropped, changed or added."""
    if before.kind != "plan" or after.kind != "plan":
        return []
    old, new = ([_written(step) for step in steps_of(plan)] for plan in (before, after))
    # A finished step need not be planned again, so its absence is no change.
    gone = [
        step
        for step, node in zip(old, before.children, strict=True)
        if step not in new and node.state not in ("done", "reused")
    ]
    changes = []
    for tool, text in (step for step in new if step not in old):
        change = {"change": "added", "tool": tool, "now": text}
        if like := next((step for step in gone if step[0] == tool), None):
            gone.remove(like)
            change |= {"change": "changed", "was": like[1]}
        changes.append(change)
    return [{"change": "dropped", "tool": tool, "was": text} for tool, text in gone] + changes
