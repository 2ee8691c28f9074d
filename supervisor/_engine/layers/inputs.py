"""Checking an agent's inputs against its `input` type, whoever gave them."""

from subagents._core.events import AgentFinished, AgentStarted, Failure
from subagents._values import Json, Misfit, plain, same, snapshot
from supervisor._engine.calls import AgentCall, NextAgent


async def check_inputs(call: AgentCall, proceed: NextAgent) -> AgentFinished:
    """The inputs gain the defaults of absent fields, and their fields' JSON types."""
    shape, inputs = call.agent._input, call.inputs
    if shape is not None and call.run.state.get(AgentStarted, call.path) is None:
        fields = shape.schema["properties"]
        try:
            record = snapshot(shape.load(plain({k: inputs[k] for k in fields if k in inputs})))
            typed = {k: _retyped(inputs.get(k, v), v) for k, v in record.items() if k in fields}
            call.add_inputs(typed)
        except (Misfit, TypeError) as error:
            cause = f"The inputs of {call.agent.name} do not fit its input type: {error}."
            call.refusal = Failure("invalid_input", cause)
    return await proceed(call)


def _retyped(given: Json, converted: Json) -> Json:
    """Make "2" a number where the type does. Any other conversion would be made twice if kept."""
    if isinstance(given, dict) and isinstance(converted, dict):
        return {key: _retyped(part, converted.get(key, part)) for key, part in given.items()}
    if isinstance(given, list) and isinstance(converted, list) and len(given) == len(converted):
        return list(map(_retyped, given, converted))
    is_flag = isinstance(converted, bool) and given in ("0", "1")
    is_retyped = type(given) is not type(converted) and (is_flag or same(given, converted))
    return converted if is_retyped else given
