"""What the dashboard needs of its host."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

# A function that returns a view's data, given its name and query. It returns None if the page
# already has that data.
View = Callable[[str, Mapping[str, str]], Awaitable[dict[str, Any] | None]]
# A function that takes a run's id, a request's id, an action and the text that goes with it. It
# returns `next`, a sentence that tells the person what happens next, and the `run` that goes on.
Decide = Callable[[str, str, str, str], Awaitable[dict[str, Any]]]


class Refused(Exception):
    """A request cannot be served. The person sees the message, and `status` is the HTTP status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status
