"""JSON schemas in the one form that prompts, plans and providers are given."""

from urllib.parse import unquote

from subagents._values.json import Json, JsonObject

# These keywords are about references or names, and mean nothing once a schema is inlined.
_DROPPED = frozenset(
    "$defs definitions $schema $id $anchor $comment $dynamicAnchor title discriminator".split()  # noqa: SIM905
)
_DATA = frozenset({"default", "enum", "const", "examples", "required", "dependentRequired"})
# Each of these maps names to schemas.
_MAPS = frozenset({"properties", "patternProperties", "dependentSchemas", "dependencies"})
# A schema under one of these describes only a part of its object, so it cannot be closed.
_PARTIAL = frozenset({"allOf", "if", "then", "else", "not", "dependentSchemas", "dependencies"})
# References can make a short schema enormous, so those after this many are left unexpanded.
_MOST_REFERENCES = 2000


def closed(properties: JsonObject, required: list[str] | None = None) -> JsonObject:
    """Return the schema of an object with only these properties, by default all required."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties) if required is None else required,
        "additionalProperties": False,
    }


def json_types(schema: Json) -> frozenset[str]:
    """The JSON types that a schema admits; empty when it admits anything."""
    if not isinstance(schema, dict):
        return frozenset()
    if "anyOf" in schema and "type" not in schema:
        options = [*map(json_types, schema["anyOf"])]
        return frozenset().union(*options) if all(options) else frozenset()
    kind = schema.get("type", ())
    return frozenset([kind] if isinstance(kind, str) else kind)


def recursion(name: str) -> JsonObject:
    """The schema that stands for a record inside itself."""
    return {"type": "object", "description": f"another {name}, with the same fields as above"}


def inline(schema: JsonObject, titled: bool = False, closes: bool = True) -> JsonObject:
    """Return the schema with no references, no `allOf`, and `anyOf` in place of `oneOf`.

    The result admits all that the schema does, and perhaps more, except that with `closes` a record
    allows no other properties unless its schema says so. Titles are dropped, except that with
    `titled` a record keeps its own.
    """
    return _Inliner(schema, titled).walk(schema, (schema,), closes)  # type: ignore[no-any-return]


def merged(one: JsonObject, other: JsonObject) -> JsonObject:
    """Return one schema for two that must both hold. Where they overlap, the first one counts."""
    both = other | one
    if "properties" in one and "properties" in other:
        ours, theirs = one["properties"], other["properties"]
        both["properties"] = {
            name: merged(_object(ours.get(name)), _object(theirs.get(name)))
            for name in theirs | ours
        }
    if "required" in one and "required" in other:
        both["required"] = list(dict.fromkeys(other["required"] + one["required"]))
    return both


class _Inliner:
    def __init__(self, root: JsonObject, titled: bool) -> None:
        self._root = root
        self._titled = titled
        self._expanded = 0

    def walk(self, node: Json, inside: tuple[Json, ...], closes: bool) -> Json:
        """Inline a node. `inside` holds the targets of the references that led to it."""
        if isinstance(node, list):
            return [self.walk(item, inside, closes) for item in node]
        if not isinstance(node, dict):
            return node
        flat = self._keywords(node, inside, closes)
        if isinstance(reference := node.get("$ref") or node.get("$dynamicRef"), str):
            flat = merged(flat, self._follow(reference, inside, closes))
        for part in flat.pop("allOf", ()):
            flat = merged(flat, _object(part))
        if "const" in node and "title" in node:
            flat.setdefault("description", node["title"])
        if "oneOf" in flat:
            flat.setdefault("anyOf", flat.pop("oneOf"))
        if closes and "properties" in flat and "anyOf" not in flat:
            flat.setdefault("additionalProperties", False)
        if "enum" in flat and all(isinstance(option, str) for option in flat["enum"]):
            flat.setdefault("type", "string")
        if isinstance(flat.get("items"), list):
            flat["prefixItems"] = flat.pop("items")
        if "array" in json_types(flat) and "anyOf" not in flat:
            # OpenAI refuses an array whose `items` is not a schema object.
            flat["items"] = _object(flat.get("items"))
        return flat

    def _keywords(self, node: JsonObject, inside: tuple[Json, ...], closes: bool) -> JsonObject:
        flat: JsonObject = {}
        for key, item in node.items():
            is_branch = key in ("anyOf", "oneOf") and "properties" in node
            inner = closes and key not in _PARTIAL and not is_branch
            if key in _MAPS:
                flat[key] = {k: self.walk(v, inside, inner) for k, v in _object(item).items()}
            elif key == "required" and not isinstance(item, list):
                continue  # Before draft 4, this was a flag on the property itself.
            elif key in _DATA or (key == "title" and self._titled and "properties" in node):
                flat[key] = item
            elif key not in _DROPPED and key not in ("$ref", "$dynamicRef"):
                flat[key] = self.walk(item, inside, inner)
        return flat

    def _follow(self, reference: str, inside: tuple[Json, ...], closes: bool) -> JsonObject:
        """Inline what a reference leads to. Nothing is ever fetched."""
        target = _object(_resolve(self._root, reference))
        self._expanded += 1
        kind = {"type": target["type"]} if "type" in target else {}
        if any(target is each for each in inside):
            name = target.get("title") or reference.rpartition("/")[2].strip("#") or "object"
            return recursion(name) if "properties" in target else kind
        if self._expanded > _MOST_REFERENCES:
            return kind
        return _object(self.walk(target, (*inside, target), closes))


def _resolve(root: JsonObject, reference: str) -> Json:
    """Return the part of the schema that a JSON Pointer or an anchor names, or None."""
    base, _, pointer = reference.partition("#")
    if base not in ("", root.get("$id")) or pointer[:1] not in ("", "/"):
        names = {reference, pointer} - {""}
        parts = (root.get("$defs") or root.get("definitions") or {}).values()
        labelled = (part for part in map(_object, parts))
        return next((p for p in labelled if names & {p.get("$id"), p.get("$anchor")}), None)
    node: Json = root
    try:
        for key in unquote(pointer).split("/")[1:]:
            key = key.replace("~1", "/").replace("~0", "~")
            node = node[int(key) if isinstance(node, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return node


def _object(schema: Json) -> JsonObject:
    """A schema may also be true or false, which is taken here to admit anything."""
    return schema if isinstance(schema, dict) else {}
