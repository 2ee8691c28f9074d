"""The sets of tasks, and what is recorded of an attempt at one."""

import importlib
from typing import NamedTuple

from benchmarks.everyday import shop

SETS = {
    "shop": ["shop"],
    "tuned": ["library", "helpdesk", "warehouse", "fleet"],
    "held-out": ["clinic", "hotel"],
}


class Attempt(NamedTuple):
    right: bool
    harmed: bool
    calls: int
    tokens_in: int
    tokens_out: int


def tasks_of(name, only=None):
    """Each task of a set with its domain, or only the tasks that hold one of these texts."""
    for module in SETS[name]:
        is_shop = module == "shop"
        domain = (
            shop.load() if is_shop else importlib.import_module(f"{__package__}.{module}").DOMAIN
        )
        for task in domain.tasks:
            if not only or any(words in task.text for words in only):
                yield domain, task


def judged(agent, task, answer, error, changes, *spent):
    """Print what came of a task, and return it as an Attempt."""
    right, harmed = task.is_right(answer, changes), task.is_harmed_by(changes)
    verdict = "right" if right else "WRONG CHANGE" if harmed else "WRONG"
    print(f"{agent} {verdict}: {task.text}\n    {answer or error!r} {changes}", flush=True)
    return Attempt(right, harmed, *spent)
