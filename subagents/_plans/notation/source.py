"""Finding the notation in a reply, and parsing it."""

import ast
import keyword
import re
import textwrap
import warnings

from subagents._core.context import Unreadable
from subagents._values.json import shorten

MAX_SOURCE = 100_000

_FENCE = re.compile(r"^[ \t]{0,8}+```[ \t]{0,4}+(\w{0,20}+)[ \t\r]{0,8}+$", re.MULTILINE)
# The first line that is neither blank nor a comment.
_FIRST_CODE = re.compile(r"^[ \t]*+[^#\s].*+", re.MULTILINE)
# The start of a Python statement: a keyword, a call, an assignment or a list of calls. It leaves
# out `name = tool[input]`, which may be a step in the ReWOO paper's form.
_STATEMENT = re.compile(
    r"\s*+(?:(?:for|if|while|assert|import|from|def|class|try|with)\b|pass\s*+$"
    r"|[^\W\d][\w.]*+(?:\(| ?=(?! ?[\w-]++\[[^\n]*+)|, ?\w++ ?=)|\[\s*+[^\W\d]\w*+\()"
)
# An assignment such as `x = orders[0]` is still Python, unless it assigns to a step's id.
_ASSIGNED_SUBSCRIPT = re.compile(r"\s*+(?!E\d++\b)[^\W\d]\w*+ ?= ?")


def code_in(reply: str) -> str | None:
    """Return the notation in a reply, or None if the plan is in another form.

    Raises Unreadable if its code block never closes, or if there are several.
    """
    fences = list(_FENCE.finditer(reply))
    code = reply
    if fences:
        code = reply[fences[0].end() : fences[1].start() if len(fences) > 1 else None]
    first = _FIRST_CODE.search(code)
    if first is None:
        is_code = bool(fences) and fences[0][1] in ("python", "py") and "#E" not in code
    else:
        is_code = bool(_STATEMENT.match(first[0]) or _ASSIGNED_SUBSCRIPT.match(first[0]))
    if not is_code:
        return None
    if len(fences) == 1:
        raise Unreadable("The code block never closes, so the plan may be cut off. Send it whole.")
    if len(fences) > 2:
        raise Unreadable("The reply has several code blocks. Send the whole plan in one.")
    return textwrap.dedent(code.replace("\r\n", "\n")).strip("\n")


def parse(code: str) -> list[ast.stmt]:
    if len(code) > MAX_SOURCE:
        raise Unreadable(f"The plan is over {MAX_SOURCE:,} characters. Send a shorter one.")
    try:
        with warnings.catch_warnings():
            # Python would otherwise print syntax warnings about the model's text.
            warnings.simplefilter("ignore")
            return ast.parse(code).body
    except SyntaxError as error:
        line = shorten((error.text or "").strip(), 80)
        raise Unreadable(f"Line {error.lineno} is not valid Python ({error.msg}): {line}") from None
    except (ValueError, RecursionError, MemoryError):
        raise Unreadable("The plan is nested too deeply, or is not plain text.") from None


def python_name(name: str) -> str:
    """A tool's or a parameter's name as it can be written in Python."""
    name = re.sub(r"\W|^(?=\d)", "_", name)
    return f"{name}_" if keyword.iskeyword(name) else name
