"""Checking an agent's inputs against its `input` type, whoever gave them."""

from subagents._core.events import AgentFinished, AgentStarted, Failure
from subagents._values import Misfit, plain, snapshot
from supervisor._engine.calls import AgentCall, NextAgent


async def check_inputs(call: AgentCall, proceed: NextAgent) -> AgentFinished:
    """Inputs stay as they were given. Only the defaults of absent fields are added to them."""
    shape, inputs = call.agent._input, call.inputs
    if shape is not None and call.run.state.get(AgentStarted, call.path) is None:
        fields = shape.schema["properties"]
        try:
            record = snapshot(shape.load(plain({k: inputs[k] for k in fields if k in inputs})))
            call.add_inputs({k: record[k] for k in fields if k in record and k not in inputs})
        except (Misfit, TypeError) as error:
            cause = f"The inputs of {call.agent.name} do not fit its input type: {error}."
            call.refusal = Failure("invalid_input", cause)
    return await proceed(call)
