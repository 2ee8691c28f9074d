"""Parameters that have a JSON schema and no Python type."""

import contextlib
import functools
from typing import Any

from subagents._values.json import Json, JsonObject, as_text, loads
from subagents._values.shapes import Misfit, Shape


class SchemaShape(Shape):
    """It imports jsonschema on first use, since that takes a tenth of a second."""

    def __init__(self, schema: JsonObject) -> None:
        super().__init__(Any, schema)

    @functools.cached_property
    def _validator(self) -> Any:
        import jsonschema

        # Before draft 2020-12, a tuple was written as a list of `items`.
        is_older = '"items": [' in as_text(self.schema)
        return (jsonschema.Draft7Validator if is_older else jsonschema.Draft202012Validator)(
            self.schema
        )

    def check_schema(self) -> None:
        """Raises ValueError unless the schema is itself valid."""
        meta = type(self._validator)(self._validator.META_SCHEMA)
        for error in meta.iter_errors(self.schema):
            raise ValueError(f"at {error.json_path}, {error.message[:300]}")

    def load(self, value: Json) -> Any:
        if self.is_text and type(value) in (int, float):
            value = as_text(value)
        elif isinstance(value, str) and self.types and "string" not in self.types:
            with contextlib.suppress(ValueError):
                value = loads(value)
        for error in self._validator.iter_errors(value):
            raise Misfit(error.message[:300])
        return value


def parameters_of(schema: JsonObject) -> tuple[dict[str, Shape], tuple[str, ...], JsonObject]:
    """The shapes, the required names and the defaults of an object's schema with no references."""
    parts = {k: v if isinstance(v, dict) else {} for k, v in schema.get("properties", {}).items()}
    return (
        {name: SchemaShape(part) for name, part in parts.items()},
        tuple(name for name in schema.get("required", ()) if name in parts),
        {name: part["default"] for name, part in parts.items() if "default" in part},
    )
