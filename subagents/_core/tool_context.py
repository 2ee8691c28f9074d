"""What a tool, a rule or an instructions function is told of its run."""

from collections.abc import Mapping
from typing import Any

import attrs


@attrs.frozen
class ToolContext:
    """What a tool may know of its run. A parameter of this type is hidden from the model.

    Attributes:
        inputs: The run's inputs, with any that were added for the agent, as JSON data.
        deps: The object that the run was given for its tools. It is never stored or shown.
        idempotency_key: For an effect, a key that is the same for every attempt at it. It is None
            for any other call.
        run_id: The id of the run.
        conversation: The id of the run's conversation, if it has one.
    """

    inputs: Mapping[str, Any] = attrs.field(factory=dict)
    deps: Any = attrs.field(default=None, repr=False)
    idempotency_key: str | None = None
    run_id: str = ""
    conversation: str | None = attrs.field(default=None, kw_only=True)
