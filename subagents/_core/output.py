"""An agent's answer as the type that its user asked for."""

import copy
from collections.abc import Sequence
from typing import Any

from subagents._core.context import Observation, Unreadable
from subagents._core.lenient_json import json_in, whole_json
from subagents._values.json import Json, JsonObject, as_text, canonical, plain, shorten
from subagents._values.quotes import Place, choices, occurs, quoted_fields, texts, values_at
from subagents._values.restoring import restore
from subagents._values.schemas import json_types
from subagents._values.shapes import Misfit, Shape
from subagents._values.sketches import full_sketch
from subagents._values.snapshots import snapshot


def evidence_values(observations: Sequence[Observation]) -> list[Json]:
    """Return the results that count as evidence, leaving out failures and a model's text."""
    return [seen.value for seen in observations if seen.error is None and not seen.is_model_text]


class Output:
    """An agent's `output` type, which describes, validates and loads its answers.

    Attributes:
        is_text: Whether the answer is plain text.
        shape: The type's schema and converter.
        quotes: The place and the `Quote` rule of each field that must be quoted from the evidence.
        fields: The names of the type's top-level fields.
    """

    def __init__(self, kind: Any) -> None:
        self.is_text = kind is None or kind is str
        try:
            self.shape = _TEXT if self.is_text else Shape(kind)
            self.quotes = [] if self.is_text else list(quoted_fields(kind))
        except (TypeError, NameError) as error:
            raise TypeError(
                f"{kind!r} cannot be an output ({error}). Use an attrs class, a dataclass, a "
                "TypedDict or a Pydantic model whose fields JSON can hold."
            ) from None
        self.fields = frozenset(self.shape.schema.get("properties", ()))

    @property
    def hint(self) -> str:
        """What a prompt says of the answer's form."""
        if self.is_text:
            return ""
        hint = f"The answer is JSON: {full_sketch(self.shape.schema)}."
        if self.quotes:
            names = ", ".join(".".join(place) or "it" for place, _ in self.quotes)
            hint += f" Copy {names} word for word from the evidence."
        return hint

    def schema(self, observations: Sequence[Observation], constrained: bool) -> JsonObject:
        """Return the answer's schema.

        For a constrained model, each quoted field becomes a choice among spans of the evidence.
        """
        if not (constrained and self.quotes):
            return self.shape.schema
        schema = copy.deepcopy(self.shape.schema)
        for place, quote in self.quotes:
            _narrow(schema, place, choices(place, quote, evidence_values(observations)))
        return schema

    def read(self, answer: Json, observations: Sequence[Observation]) -> JsonObject:
        """Validate an answer, and return it as plain data under the key `answer`.

        If conversion changed it, the key `typed` holds what `load` needs to avoid converting twice.
        Raises Unreadable.
        """
        if self.is_text:
            text = "" if answer is None else as_text(answer).strip()
            if not text:
                raise Unreadable("The answer is empty.")
            return {"answer": text}
        given = self._decode(answer)
        try:
            loaded = self.shape.load_whole(given)
            data = plain(loaded)
        except (Misfit, TypeError) as error:
            raise Unreadable(f"The answer does not fit: {error}. {self.hint}") from None
        # Put the fields in the order in which they were declared.
        if self.fields and isinstance(data, dict):
            data = {
                name: data[name] for name in self.shape.schema["properties"] if name in data
            } | data
        self.check_quotes(data, observations)
        if self.shape.is_plain or (converted := snapshot(loaded)) == given == data:
            return {"answer": data}
        return {"answer": data, "typed": {"given": plain(given), "converted": converted}}

    def load(self, answer: Json, typed: JsonObject | None) -> Any:
        """Convert a stored answer to its type, with the values that it first had. Raises Misfit."""
        if self.shape.is_plain:
            return self.shape.load(answer)
        given, first = (typed["given"], typed["converted"]) if typed else (answer, answer)
        return restore(lambda data: self.shape.load(plain(data)), given, first)[0]

    def _decode(self, answer: Json) -> Json:
        """Find the JSON value in a text answer. Text that holds none is returned as text."""
        if not isinstance(answer, str):
            return answer
        try:
            return whole_json(answer)
        except Unreadable:
            if not self.shape.types & {"object", "array"}:
                return answer.strip()
        found = list({canonical(value): value for value in json_in(answer)}.values())
        fitting = [value for value in found if len(found) == 1 or self._fits(value)]
        if len(fitting) > 1:
            raise Unreadable("The reply holds several JSON values. Reply with the answer alone.")
        return next(iter(fitting + found), answer)

    def _fits(self, value: Json) -> bool:
        try:
            self.shape.load_whole(value)
        except Misfit:
            return False
        return True

    def check_quotes(self, data: Json, observations: Sequence[Observation]) -> None:
        """Raises Unreadable unless each field that must be quoted occurs in the evidence."""
        evidence = list(texts(evidence_values(observations))) if self.quotes else []
        for place, quote in self.quotes:
            for span in values_at(data, place):
                if not isinstance(span, str):
                    continue
                field = f"{'.'.join(place) or 'The answer'} is {shorten(span, 80)!r}"
                if not any(occurs(span, text) for text in evidence):
                    raise Unreadable(f"{field}, which is not in the evidence. Copy it exactly.")
                if not quote._admits(span):
                    raise Unreadable(f"{field}, which does not fit {quote}. Quote only that part.")


def _narrow(schema: JsonObject, place: Place, options: list[str]) -> None:
    """Change the schema so that the field at `place` admits only `options`, or null if it did."""
    if not place:
        allowed: list[Json] = [*options, *([None] if "null" in json_types(schema) else [])]
        # With nothing to quote, the schema stays as it is, and `read` refuses the reply.
        if allowed:
            schema.clear()
            schema["enum"] = allowed
    elif "anyOf" in schema:
        for option in schema["anyOf"]:
            _narrow(option, place, options)
    else:
        inner = (
            schema.get("items") if place[0] == "*" else schema.get("properties", {}).get(place[0])
        )
        if isinstance(inner, dict):
            _narrow(inner, place[1:], options)


_TEXT = Shape(str, {"type": "string"})
