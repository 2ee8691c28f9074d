"""Plain values: JSON data, Python types as schemas, amounts, and the comparing of them.

The names below are the only ones that `supervisor` may import from here. Code in
`subagents` imports from the modules themselves.
"""

from subagents._values.amounts import read_amount
from subagents._values.compare import currencies_agree, same
from subagents._values.edits import as_given
from subagents._values.errors import describe, message_of
from subagents._values.json import (
    Json,
    JsonObject,
    as_text,
    call_text,
    canonical,
    dumps,
    encode,
    is_deeper,
    loads,
    plain,
    shorten,
    storable,
)
from subagents._values.quotes import occurs, texts
from subagents._values.results import result_data
from subagents._values.schemas import json_types
from subagents._values.shapes import Misfit, Shape
from subagents._values.snapshots import MASK, differences, part_at, snapshot

__all__ = [
    "MASK",
    "Json",
    "JsonObject",
    "Misfit",
    "Shape",
    "as_given",
    "as_text",
    "call_text",
    "canonical",
    "currencies_agree",
    "describe",
    "differences",
    "dumps",
    "encode",
    "is_deeper",
    "json_types",
    "loads",
    "message_of",
    "occurs",
    "part_at",
    "plain",
    "read_amount",
    "result_data",
    "same",
    "shorten",
    "snapshot",
    "storable",
    "texts",
]
