"""One module a framework, imported only in that framework's environment.

Each has `LOOP`, which is "trio" or "asyncio", and `opened(setup)`, an async context manager that
builds the agents once and yields an async function from a task to its answer.
"""
