"""Regular expressions that are compiled on first use, so that large ones do not slow imports."""

import re
from typing import Any, cast


class _LazyPattern:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self.pattern), name)
        setattr(self, name, found)  # Later uses find it without coming here.
        return found


def lazy_pattern(pattern: str) -> re.Pattern[str]:
    """Return an object with the methods of the compiled pattern. It is not a real `re.Pattern`."""
    return cast("re.Pattern[str]", _LazyPattern(pattern))
