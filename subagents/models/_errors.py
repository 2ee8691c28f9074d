"""Turning a server's error into a `ModelError` with a code and a remedy."""

import contextlib
import math
import re
import time
from collections.abc import Callable, Mapping

from subagents._core.model import ModelError
from subagents._values.json import Json, JsonObject, as_text, loads, shorten

# How servers say that a request does not fit the model's window.
_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|request_too_large|too_many_prompt_tokens"
    r"|(prompt|input)(.is)?.too.long|too many input tokens|max(imum)? (context|prompt|model) length"
    r"|exceed(s|ed)? (the )?(model's |available )?context"
    r"|exceeds the maximum (number of tokens|allowed input)"
    r"|(longer|greater) than the (model's )?context|context.window.(exceeded|limit)"
    r"|reduce the length of the messages|current length is \d+ while limit"
    r"|tokens in the prompt cannot exceed|max_new_tokens. must be <=|exceeded model token limit"
    r"|(input|prompt) tokens? (count of \d+ )?exceeds? the"
    r"|range of input length|context length of only"
)
# A request that is larger than a minute's whole allowance can never pass, however long one waits.
_OVER_ALLOWANCE = r"request too large for .* per min"
# How Groq says that the model wrote a malformed call or reply.
_BAD_GENERATION = "tool_use_failed|json_validate_failed|output_parse_failed"
# How servers say that the account has no credit left.
_QUOTA = (
    r"insufficient_quota|billing_not_active|billing_error|credit.balance"
    r"|_spend_limit_(exceeded|reached)"
)
# An error inside a 200 response has no status of its own, but its name may imply one.
_STATUSES = {
    "authentication_error|invalid_api_key": 401,
    "permission_error": 403,
    "not_found": 404,
    "rate_limit": 429,
    "invalid_|_policy": 400,
}


def error_in(event: JsonObject) -> Json:
    """The error that a body or a stream event carries, if any."""
    if isinstance(event.get("response"), dict):
        event = event["response"]
    if event.get("error"):
        return event["error"]
    failed = "error" in (event.get("type"), event.get("object")) or event.get("status") == "failed"
    return event if failed else None


def diagnose(
    error: Json,
    status: int | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    who: str,
    key_remedy: str = "",
    name_remedy: str = "",
    redact: Callable[[str], str] = str,
) -> ModelError:
    """Classify a server's error, and return a `ModelError` that quotes it and gives a remedy.

    Args:
        error: The error as the server sent it.
        status: The HTTP status, or None if the error came inside a successful response.
        headers: The response's headers, which may say whether and when to retry.
        who: How the message names the model.
        key_remedy: The advice to give if the key was refused.
        name_remedy: The advice to give if the model or the URL was not found.
        redact: Removes secrets from the server's text.
    """
    headers, whole = headers or {}, as_text(error).lower()
    heading = f"{who} answered {status}" if status else f"{who} failed"
    status = status or _implied_status(error, whole)
    retryable = status in (408, 409, 429) or status >= 500
    if status == 402 or re.search(_QUOTA, whole):
        code, remedy, retryable = "quota", "Add credit or raise the spending limit.", False
    elif re.search(_BAD_GENERATION, whole):
        code, remedy, retryable = "bad_reply", "Try again, or use a more capable model.", True
    elif status == 413 or re.search(_OVER_ALLOWANCE if status == 429 else _OVERFLOW, whole):
        code, remedy, retryable = "overflow", "Send less, or correct the model's window.", False
    elif status in (401, 403):
        code, remedy = "auth", key_remedy
    elif status in (404, 405) or status < 400:
        code, remedy = "not_found", name_remedy
    elif status == 429:
        code, remedy = "rate_limit", "Try again later, or lower the model's concurrency."
    elif retryable:
        code, remedy = "server", "Try again later."
    else:
        code, remedy = "bad_request", "Check the model's settings, and that it can do this."
    words = shorten(" ".join(redact(_reason(error)).split()), 500).rstrip(".") or "no reason given"
    return ModelError(
        f"{heading}: {words}. {remedy}".strip(),
        code=code,
        retryable={"true": True, "false": False}.get(headers.get("x-should-retry", ""), retryable)
        and code not in ("quota", "overflow"),
        retry_after=_retry_after(headers),
    )


def _reason(error: Json) -> str:
    """The server's message, followed by that of the provider behind it, if it passes that on."""
    if isinstance(error, str) and error.startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            error = loads(error)
    if isinstance(error, list) and len(error) == 1:
        error = error[0]
    if not isinstance(error, dict):
        return as_text(error)
    if isinstance(error.get("error"), dict):
        error = error["error"]
    words = as_text(error.get("message") or error.get("detail") or error)
    upstream = error.get("metadata") if isinstance(error.get("metadata"), dict) else None
    if upstream and upstream.get("raw"):
        name = upstream.get("provider_name") or "upstream"
        return f"{words.rstrip('.')} ({name}: {_reason(upstream['raw'])})"
    return words


def _implied_status(error: Json, whole: str) -> int:
    code = error.get("code") if isinstance(error, dict) else None
    if isinstance(code, int) and 400 <= code < 600:
        return code
    return next((status for name, status in _STATUSES.items() if re.search(name, whole)), 500)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the server asks to wait, which it may give as a number or a date."""
    from email.utils import mktime_tz, parsedate_tz

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        text = headers.get(name, "")
        try:
            seconds = float(text) * unit
        except ValueError:
            date = parsedate_tz(text)
            seconds = mktime_tz(date) - time.time() if date else math.nan
        if seconds >= 0:
            return seconds
    return None
