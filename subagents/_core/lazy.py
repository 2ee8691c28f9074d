"""Public names that are imported on first use, so that a program pays only for what it uses."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def lazy_exports(
    package: str, **modules: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Make a package's `__getattr__`, and the `__dir__` that completion and `help` read.

    Each keyword maps a name to the module that defines it.
    """

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{modules[name]}"), name)

    return find, lambda: sorted({*vars(sys.modules[package]), *modules})
