"""Changing a request that a server has refused, in the way that its refusal asks for.

Servers that share an API differ in what they require, and a model's name does not tell which one is
behind a URL. So a request is first sent as the API's maker defines it. A refused one costs nothing.
"""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import attrs

from subagents._core.model import ModelError
from subagents._values.json import JsonObject, encode

Change = Callable[[JsonObject], JsonObject]
# How servers say that they do not support something at all.
UNSUPPORTED = "unknown|unrecognized|unsupported|not support|unavailable|not permitted|not allowed"
# The most sets of tools and schemas for which a refusal is remembered.
_MOST_REMEMBERED = 256


@attrs.frozen(eq=False)
class Adaptation:
    """One change to a request's body.

    Attributes:
        refusal: A regular expression for what the server says, in lower case.
        change: Returns a changed copy of the body, or an equal one if it does not apply.
        scope: Which later requests are changed too: "all", "none", or "schemas" for those with the
            same tools and schema, or for all if the server does not support the feature at all.
    """

    refusal: str
    change: Change
    scope: Literal["all", "schemas", "none"] = "all"


def without(field: str, refusal: str) -> Adaptation:
    """The adaptation that leaves out an optional field."""
    return Adaptation(refusal, lambda body: omit(body, field), "schemas")


def omit(data: JsonObject, *fields: str) -> JsonObject:
    return {name: value for name, value in data.items() if name not in fields}


def each_of(field: str, change: Change) -> Change:
    """The change that applies another to each item of a list in the body."""
    return lambda body: body | {field: [*map(change, body[field])]} if field in body else body


def _schemas_in(body: JsonObject) -> int:
    fields = ("tools", "response_format", "text", "output_config", "format")
    return hash(encode([body.get(field) for field in fields]))


class Adapter:
    """What one model's server has been found to need."""

    def __init__(self, known: Sequence[Adaptation]) -> None:
        self._known = known
        self._for_all: list[Adaptation] = []
        self._for_schemas: dict[int, list[Adaptation]] = {}

    def prepared(self, body: JsonObject) -> JsonObject:
        """Return the body with the changes that earlier requests have shown to be needed."""
        particular = self._for_schemas.get(_schemas_in(body), ()) if self._for_schemas else ()
        for adaptation in (*self._for_all, *particular):
            body = adaptation.change(body)
        return body

    def find(self, body: JsonObject, error: ModelError, said: str) -> Adaptation | None:
        """Return an adaptation that answers this refusal and would change the body."""
        if error.code not in ("bad_request", "server", "not_found"):
            return None
        asked = (each for each in self._known if re.search(each.refusal, said))
        return next((each for each in asked if each.change(body) != body), None)

    def remember(self, body: JsonObject, adaptation: Adaptation, said: str) -> None:
        """Note an adaptation after which the request for this body was answered."""
        is_general = re.search(UNSUPPORTED, said) and not re.search("invalid schema|grammar", said)
        if adaptation.scope == "all" or (adaptation.scope == "schemas" and is_general):
            kept = self._for_all
        elif adaptation.scope == "schemas":
            if len(self._for_schemas) >= _MOST_REMEMBERED:
                self._for_schemas.clear()
            kept = self._for_schemas.setdefault(_schemas_in(body), [])
        else:
            return
        if adaptation not in kept:
            kept.append(adaptation)
