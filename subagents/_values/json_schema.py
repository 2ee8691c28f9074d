"""Parameters that have a JSON schema and no Python type."""

import contextlib
import functools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from subagents._values.json import Json, JsonObject, as_text, loads
from subagents._values.shapes import Misfit, Shape


class SchemaShape(Shape):
    """It imports jsonschema on first use, since that takes a tenth of a second.

    `dialect` is the `$schema` of the schema that this one is a part of.
    """

    def __init__(self, schema: JsonObject, dialect: Json = None) -> None:
        super().__init__(Any, schema)
        self._dialect = schema.get("$schema", dialect)

    @functools.cached_property
    def _validator(self) -> Any:
        import jsonschema
        import referencing

        # Before draft 2020-12, a tuple was written as a list of `items`.
        is_older = '"items": [' in as_text(self.schema)
        usual = jsonschema.Draft7Validator if is_older else jsonschema.Draft202012Validator
        kind = jsonschema.validators.validator_for({"$schema": str(self._dialect)}, usual)
        kind = jsonschema.validators.extend(kind, {"multipleOf": _multiple_of})
        # With a registry of its own, a validator fetches no reference from the network.
        return kind(self.schema, registry=referencing.Registry())

    def check_schema(self) -> None:
        """Raises ValueError unless the schema is itself valid, and Python can read its patterns."""
        import jsonschema

        patterns = jsonschema.FormatChecker(["regex"])
        meta = type(self._validator)(self._validator.META_SCHEMA, format_checker=patterns)
        for error in meta.iter_errors(self.schema):
            raise ValueError(f"at {error.json_path}, {error.message[:300]}")

    def load(self, value: Json) -> Any:
        if self.is_text and type(value) in (int, float):
            value = as_text(value)
        elif isinstance(value, str) and self.types and "string" not in self.types:
            with contextlib.suppress(ValueError):
                value = loads(value)
        try:
            fault = next(self._validator.iter_errors(value), None)
        except Exception:
            # A server's schema may have a pattern that Python cannot read, a reference to another
            # document, or a mistake. The server is then the only judge of its arguments.
            return value
        if fault is not None:
            raise Misfit(fault.message[:300])
        return value


def _multiple_of(validator: Any, step: Json, value: Json, schema: Json) -> Iterator[Exception]:
    """jsonschema divides binary floats, and so finds that 19.99 is no multiple of 0.01."""
    import jsonschema

    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def parameters_of(schema: JsonObject, dialect: Json = None) -> JsonObject:
    """The `shapes`, `required`, `defaults` and `others` of a tool, from its inlined schema.

    If the arguments have several forms, every form's properties are listed.
    """
    parts = _properties(schema)
    forms = [_properties(form) for form in schema.get("anyOf", ()) if isinstance(form, dict)]
    for name in dict.fromkeys(name for form in forms for name in form):
        options = list({as_text(form[name]): form[name] for form in forms if name in form}.values())
        parts.setdefault(name, options[0] if len(options) == 1 else {"anyOf": options})
    required = tuple(schema.get("required", ()))
    parts |= {name: {} for name in required if name not in parts}
    others = schema.get("additionalProperties", not parts) or bool(schema.get("patternProperties"))
    is_open = others or schema.get("additionalProperties") == {}
    each_other = others if isinstance(others, dict) and "patternProperties" not in schema else {}
    return {
        "shapes": {name: SchemaShape(part, dialect) for name, part in parts.items()},
        "required": required,
        "defaults": {name: part["default"] for name, part in parts.items() if "default" in part},
        "others": SchemaShape(each_other, dialect) if is_open else None,
    }


def _properties(schema: JsonObject) -> JsonObject:
    return {k: v if isinstance(v, dict) else {} for k, v in schema.get("properties", {}).items()}
