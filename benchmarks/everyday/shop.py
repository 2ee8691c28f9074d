"""The eight tasks of ../shared/cases/shop.py, judged by that file's own rule."""

import functools
import runpy
from dataclasses import dataclass

from benchmarks._data import shared
from benchmarks.everyday.task import Domain, Task
from subagents import ToolError


def load():
    shop = runpy.run_path(str(shared("cases/shop.py")))

    @dataclass(frozen=True)
    class ShopTask(Task):
        def is_right(self, answer, changes):
            return shop["right"]((self.text, self.says, self.changes), answer, changes)

    tasks = [ShopTask("shop", text, tuple(done), words) for text, words, done in shop["TASKS"]]
    world = functools.partial(shop["world"], ToolError)
    return Domain("shop", "Handles orders and customers.", world, tasks)
