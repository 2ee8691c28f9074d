"""The tools of an MCP server."""

import atexit
import hashlib
import os
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Self

from subagents._core.tool import Tool, ToolError
from subagents._values.json import Json, as_text
from subagents._values.json_schema import SchemaShape, parameters_of
from subagents._values.schemas import inline
from subagents.tools._mcp_content import returned_schema, value_of
from telemetry._extras import install_command

_LONGEST_NAME = 64


def _words(command: str) -> list[str]:
    """Split a command as a shell would, except that a Windows path keeps its backslashes."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if os.name == "nt" or re.search(r"""(?:^|[\s"'=])(?:[A-Za-z]:|\.\.?|\\)\\""", command):
        words.escape = ""
    return list(words)


def _tool_names(listed: Collection[str], prefix: str) -> dict[str, str]:
    """Give each of the server's tools a name that providers accept, and that no other one gets.

    Names that would clash each end in a hash of the server's name, so that they do not depend on
    the order in which it lists them.
    """
    names = {n: re.sub(r"[^A-Za-z0-9_-]", "_", prefix + n)[:_LONGEST_NAME] or "_" for n in listed}
    counts = Counter(names.values())
    for given, name in names.items():
        if counts[name] > 1 and name != prefix + given:
            digest = hashlib.sha256(given.encode(errors="replace")).hexdigest()[:6]
            whole = re.sub(r"[^A-Za-z0-9_-]", "_", prefix + given)
            # The end of a long name is usually what tells it from the others.
            short = whole if len(whole) <= 57 else f"{whole[:28]}_{whole[-28:]}"
            names[given] = f"{short}_{digest}"
    return names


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
                f"MCP tools need the mcp extra. Run: {install_command('mcp')}"
            ) from None
        target: str | list[str]
        if isinstance(server, str):
            target = server if re.match("https?://", server) else _words(server)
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
        names = _tool_names([name for name in listed if only is None or name in only], prefix)
        for name, each in listed.items():
            reads = name in read_only or (each.annotations and each.annotations.read_only_hint)
            effect = name in effects or not reads
            if name in names:
                asks = name in gated or (approval is True and effect)
                self._tools.append(
                    self._tool(each, names[name], effect=effect, approval=asks, timeout=timeout)
                )

    def _tool(self, listed: Any, name: str, **rules: Any) -> Tool:
        from subagents.tools._mcp_link import Unreachable

        async def function(**args: Json) -> Json:
            try:
                result = await self._link.call(listed.name, args, rules["effect"])
            except Unreachable as error:
                raise ToolError(str(error)) from None
            if result.is_error:
                # A ToolError says that nothing happened. Any other error leaves an effect in doubt.
                unsure = self._errors_in_doubt and rules["effect"]
                raise (RuntimeError if unsure else ToolError)(as_text(value_of(result)))
            return value_of(result, is_typed=bool(listed.output_schema))

        schema = listed.input_schema
        return Tool(
            name,
            " ".join((listed.description or listed.title or "").split()),
            function,
            **parameters_of(inline(schema, closes=False), schema.get("$schema")),
            whole=SchemaShape(schema),
            returns=returned_schema(listed.output_schema or {}),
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
