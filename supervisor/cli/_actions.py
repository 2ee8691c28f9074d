"""What the dashboard's buttons do, as calls of the runtime's methods."""

from typing import Any

import attrs

from supervisor._history.result import Result
from supervisor._runtime import Runtime
from supervisor.cli import _options as options


@attrs.frozen
class Action:
    """A button that was pressed.

    Attributes:
        about: A request's id, a signal's name, or the path of a call to fork at.
        text: What was typed.
    """

    run: str
    about: str
    name: str
    text: str
    by: str

    def method(self) -> tuple[str, list[Any], dict[str, Any]]:
        """The runtime's method, and its arguments. Raises ValueError if the action is invalid."""
        about, text, by = self.about, self.text, {"by": self.by}
        match self.name:
            case "approve":
                return "approve", [about], by
            case "edit":
                if not isinstance(args := options.json_of(text, "An edit"), dict):
                    raise ValueError('An edit is a JSON object, such as {"amount": 50}.')
                return "approve", [about], {"args": args, **by}
            case "reject":
                return "reject", [about], {"reason": text, **by}
            case "done":
                return (
                    "resolve",
                    [about],
                    {"done": True, "result": options.json_or_text(text), **by},
                )
            case "not_done":
                return "resolve", [about], {"done": False, **by}
            case "answer":
                return "answer", [about, text], by
            case "send" if about:
                return "send", [about, options.signal_value(text)], by
            case "resume":
                return "resume", [], {}
            case "fork":
                return "fork", [about], {"model": text.strip() or None}
        raise ValueError(f"{self.name!r} is not a decision.")

    async def take(self, runtime: Runtime) -> Result[Any]:
        """Returns once it is stored. A runtime that has the run's agent carries the run on."""
        name, args, keywords = self.method()
        result: Result[Any] = await getattr(runtime, name)(self.run, *args, **keywords, wait=False)
        return result
