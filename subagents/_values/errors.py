"""Describing what a user's code raised, so that it fails one call and nothing else."""

import math
import re

import trio

from subagents._values.json import plain, shorten
from telemetry._causes import causes

_MAX_MESSAGE_CHARS = 4000
# The "user:password@" part of a URL.
_PASSWORD = re.compile(r"(?<=://)[^\s/@]{1,500}@")
# A query parameter. The group holds everything before its value.
_PARAMETER = re.compile(r"([?&][\w.%\[\]-]{1,80}=)[^\s&'\"<>)]+")
_SECRET_NAME = re.compile(r"key|token|secret|sig|pass|auth|credential|appid|code", re.IGNORECASE)
_URL_PATH = re.compile(r"(://[^\s/]{1,300})(/[^\s?'\"<>]*)")
# A long path segment with a digit and a capital in it, as the token of a webhook has.
_TOKEN = re.compile(r"(?<=/)(?=[^/]*\d)(?=[^/]*[A-Z])[\w:-]{20,}")


def describe(error: BaseException) -> str:
    """Return the error's type and message, without the secrets of any URL in it.

    Use it under `except BaseException`. It re-raises a Ctrl-C or a cancellation of the current
    task. Anything else, even SystemExit or another library's cancellation, is an ordinary failure.
    """
    inner = causes(error)
    for cause in inner:
        is_cancellation = isinstance(cause, trio.Cancelled) and _is_cancelled()
        if is_cancellation or isinstance(cause, KeyboardInterrupt):
            raise cause
    lines = (f"{type(cause).__name__}: {message_of(cause)}" for cause in inner)
    return shorten("; ".join(dict.fromkeys(lines)), _MAX_MESSAGE_CHARS)


def message_of(error: BaseException, is_users_text: bool = False) -> str:
    """Return the error's message, with its URLs made safe to show and store.

    Any parameter of a URL may be a key, and so may a long part of its path, so these are hidden
    along with any login. With `is_users_text`, for text that a user wrote for the model, only the
    login and the parameters that are named like secrets are hidden.
    """
    try:
        text: str = plain(shorten(str(error), _MAX_MESSAGE_CHARS))
    except Exception:
        return "its message cannot be shown"

    def hide(found: re.Match[str]) -> str:
        return found[0] if is_users_text and not _SECRET_NAME.search(found[1]) else f"{found[1]}…"

    text = _PARAMETER.sub(hide, _PASSWORD.sub("…@", text))
    if is_users_text:
        return text
    return _URL_PATH.sub(lambda found: found[1] + _TOKEN.sub("…", found[2]), text)


def _is_cancelled() -> bool:
    return trio.lowlevel.in_trio_task() and trio.current_effective_deadline() == -math.inf
