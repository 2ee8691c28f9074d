"""What middleware did to a tool call, in words for a model or a person."""

from subagents._core.events import ToolResult
from subagents._values import JsonObject, call_text, shorten


def error_of(result: ToolResult) -> str | None:
    """Why there is no value to use. An effect whose value is withheld has happened all the same."""
    if result.withheld is None:
        return result.error
    return f"It was carried out, but its result is withheld. {result.withheld}"


def own_args(result: ToolResult) -> JsonObject:
    """The arguments that ran, less those that middleware added, which may be secret."""
    args = result.final_args
    return args if result.original is None else {k: args[k] for k in result.original if k in args}


def change_note(result: ToolResult) -> str:
    if result.stands_in and not result.read_only:
        return "The tool did not run. Middleware gave this result."
    original = result.original or {}
    changed = {k: v for k, v in result.args.items() if k in original and original[k] != v}
    if not changed:
        return ""
    before = shorten(call_text({name: original[name] for name in changed}), 200)
    return f"Middleware changed {before} to {shorten(call_text(changed), 200)}."
