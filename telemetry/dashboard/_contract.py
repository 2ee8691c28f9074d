"""What the dashboard needs of its host."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

# A view by its name and query. None means that the page already has it.
View = Callable[[str, Mapping[str, str]], Awaitable[dict[str, Any] | None]]
# A run, a request, an action and the text that goes with it. Returns what happens next.
Decide = Callable[[str, str, str, str], Awaitable[str]]


class Refused(Exception):
    """Its message is shown to the person who asked."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status
