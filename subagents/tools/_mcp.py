"""The tools of an MCP server."""

import atexit
import contextlib
import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

from subagents._core.tool import Tool, ToolError
from subagents._values.json import Json, JsonObject, as_text, loads
from subagents._values.json_schema import parameters_of
from subagents._values.shapes import inline


def _value(result: Any) -> Json:
    """Return a call's result as JSON data where possible, so that a plan can use its fields."""
    data = result.structured_content
    if data is not None:
        return data["result"] if isinstance(data, dict) and data.keys() == {"result"} else data
    text = "\n".join(
        getattr(getattr(part, "resource", part), "text", None)
        or f"[{part.type} content is left out]"
        for part in result.content
    )
    if text.startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            return loads(text)
    return text


def _returns(declared: JsonObject) -> JsonObject:
    """The schema of what `_value` gives for a tool that declares this output."""
    schema = inline(declared, titled=True)
    fields = schema.get("properties", {})
    return fields["result"] if fields.keys() == {"result"} else schema


class MCPTools:
    """The tools of an MCP server. Pass it as `tools=`, or unpack it beside other tools.

    It connects at once, and stays connected until `close`, the end of a `with` block or the end of
    the program. A tool that the server does not mark as read-only is treated as an effect.

    Args:
        server: A command to start, as text or a list, or the URL of a server that speaks streamable
            HTTP.
        only: The names of the tools to take. By default all are taken.
        read_only: Tools to treat as read-only, although the server does not mark them so.
        effects: Tools to treat as effects, although the server marks them as read-only.
        approval: True if a person must approve every effect, or the names of the tools that need
            it.
        errors_in_doubt: Whether an effect may have happened when the server reports an error, so
            that a person must be asked. By default such an error means that nothing happened.
        prefix: Text to put before each tool's name. The other arguments use names without it.
        timeout: The most seconds that a call may take, or None for no limit.
        env: Environment variables for the command.
        headers: HTTP headers for the URL.

    Raises:
        ImportError: The `mcp` extra is not installed.
        ConnectionError: The server cannot be reached, or does not list its tools.
        ValueError: `server` is empty, or an argument names a tool that the server does not have.
    """

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        *,
        only: Collection[str] | None = None,
        read_only: Collection[str] = (),
        effects: Collection[str] = (),
        approval: bool | Collection[str] = False,
        errors_in_doubt: bool = False,
        prefix: str = "",
        timeout: float | None = 120,
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        try:
            from subagents.tools._mcp_link import Link
        except ImportError:
            raise ImportError(
                'MCP tools need an extra: pip install "trio-supervisor[mcp]"'
            ) from None
        target: str | list[str]
        if isinstance(server, str):
            target = server if re.match("https?://", server) else shlex.split(server)
        else:
            target = [os.fspath(part) for part in server]
        if not target:
            raise ValueError("Give an MCP server's command or its URL.")
        self._link = Link(target, env or {}, headers or {})
        self._errors_in_doubt = errors_in_doubt
        atexit.register(self.close)
        try:
            listed = {each.name: each for each in self._link.tools()}
            gated = () if isinstance(approval, bool) else approval
            # A misspelt name would leave a tool unguarded.
            if unknown := {*(only or ()), *read_only, *effects, *gated} - listed.keys():
                raise ValueError(
                    f"The MCP server has no tool {min(unknown)!r}; it has {', '.join(listed)}."
                )
        except BaseException:
            self.close()
            raise
        self._tools = []
        for name, each in listed.items():
            reads = name in read_only or (each.annotations and each.annotations.read_only_hint)
            effect = name in effects or not reads
            if only is None or name in only:
                asks = name in gated or (approval is True and effect)
                self._tools.append(
                    self._tool(each, prefix, effect=effect, approval=asks, timeout=timeout)
                )

    def _tool(self, listed: Any, prefix: str, **rules: Any) -> Tool:
        from subagents.tools._mcp_link import Unreachable

        async def function(**args: Json) -> Json:
            try:
                result = await self._link.call(listed.name, args, rules["effect"])
            except Unreachable as error:
                raise ToolError(str(error)) from None
            if result.is_error:
                # A ToolError says that nothing happened. Any other error leaves an effect in doubt.
                unsure = self._errors_in_doubt and rules["effect"]
                raise (RuntimeError if unsure else ToolError)(as_text(_value(result)))
            return _value(result)

        return Tool(
            re.sub(r"[^A-Za-z0-9_-]", "_", prefix + listed.name)[:64],
            " ".join((listed.description or "").split()),
            function,
            *parameters_of(inline(listed.input_schema)),
            returns=_returns(listed.output_schema or {}),
            **rules,
        )

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def close(self) -> None:
        """Disconnect, and stop the server if it was started here. Later calls of its tools fail."""
        atexit.unregister(self.close)
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
