"""Converting JSON data to a Python type, and making that type's schema.

msgspec does both. Wherever it would refuse a type or skip one of its rules, it is given a stand-in
for that part instead, which it hands to a hook here.
"""

import copy
import dataclasses
import enum
import functools
import inspect
import typing
from collections.abc import Iterator
from datetime import datetime, time
from typing import Annotated, Any, ClassVar, NotRequired

import attrs
import msgspec
from typing_extensions import ReadOnly, is_typeddict

from subagents._values.annotations import Marks
from subagents._values.json import Json, JsonObject, encode, is_written_as_text, plain
from subagents._values.records import is_union, needs_init, reachable, uses_pydantic
from subagents._values.schemas import closed, inline, recursion


def convert(value: Json, kind: Any) -> Any:
    """Convert data to a type that `readable` gave. Raises ValueError or TypeError."""
    # The strict mode is tried first, since the lax one would convert the text "null" or "007".
    try:
        return _convert_strictly(value, kind)
    except msgspec.ValidationError:
        return msgspec.convert(value, kind, strict=False, dec_hook=_decode_hook)


def _convert_strictly(value: Json, kind: Any) -> Any:
    return msgspec.convert(value, kind, dec_hook=_decode_hook, str_keys=True)


@attrs.frozen
class Describer:
    """Makes schemas.

    Attributes:
        for_result: Whether it describes what a tool returns. Records then keep their names, and an
            unknown class is any value.
        inside: The records that enclose the type.
    """

    for_result: bool = False
    inside: tuple[type, ...] = ()

    def schema(self, kind: Any) -> JsonObject:
        """Return the schema of a type. Raises TypeError or NameError."""
        schema = msgspec.json.schema(readable(kind), schema_hook=self._hook)
        return self._inlined(schema, kind)

    def _inlined(self, schema: JsonObject, kind: Any) -> JsonObject:
        """Inline a schema, after adding the names that its enums and named tuples would lose."""
        fields = [field.annotation for field in getattr(kind, "model_fields", {}).values()]
        for part in (each for whole in (kind, *fields) for each in reachable(whole)):
            definition = schema.get("$defs", {}).get(getattr(part, "__name__", None))
            if definition and (names := _names_in(part)):
                definition["description"] = f"{definition.get('description', '')} {names}".strip()
        return inline(schema, titled=self.for_result)

    def _hook(self, kind: type) -> JsonObject:
        if issubclass(kind, _StandIn):
            return kind.schema(self) or _ANY_VALUE
        if uses_pydantic(kind):
            return self.pydantic_schema(kind) or _ANY_VALUE
        if is_written_as_text(kind):
            return {"type": "string"}
        if kind is object or self.for_result:
            return _ANY_VALUE
        raise NotImplementedError

    def pydantic_schema(self, kind: Any) -> JsonObject:
        mode = "serialization" if self.for_result else "validation"
        if hasattr(kind, "model_json_schema"):
            return self._inlined(kind.model_json_schema(mode=mode), kind)
        return self._inlined(_adapter(kind).json_schema(mode=mode), kind)


_ANY_VALUE = {"description": "any value"}
# A schema's `format` would require a time zone, so the form is shown by an example.
_EXAMPLES = {datetime: "such as 2030-01-31T09:30:00", time: "such as 09:30:00"}


def _names_in(kind: Any) -> str:
    if isinstance(kind, enum.EnumType):
        members: list[enum.Enum] = list(kind)
        says_more = any(str(each.value).upper() != each.name.upper() for each in members)
        return ", ".join(f"{each.value} is {each.name}" for each in members) if says_more else ""
    return f"[{', '.join(kind._fields)}]" if hasattr(kind, "_fields") else ""


def _decode_hook(kind: Any, value: Json) -> object:
    if issubclass(kind, _StandIn):
        return kind.load(value)
    if uses_pydantic(kind):
        return _validated(kind, value)
    if is_written_as_text(kind) and isinstance(value, str):
        return kind(value)
    if kind is object:
        return value
    raise TypeError(f"Expected {kind.__name__}")


def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # The user's own type has imported it.

    return TypeAdapter(kind)


def _validated(kind: Any, value: Json) -> object:
    """Have Pydantic convert the data."""
    validate = getattr(kind, "model_validate_json", None) if isinstance(kind, type) else None
    try:
        # A strict type accepts a date as text, or a tuple as a list, only from JSON.
        return (validate or _adapter(kind).validate_json)(encode(value))
    except ValueError as error:
        faults: list[JsonObject] = getattr(error, "errors", list)()
        lines = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}".lstrip(": ") for f in faults)
        raise ValueError("; ".join(lines)) from None


def readable(kind: Any) -> Any:
    """Return the type for msgspec to read, with stand-ins wherever they are needed."""
    if not any(map(_needs_stand_in, reachable(kind))):
        return kind
    kind = getattr(kind, "__supertype__", kind)
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Annotated:
        return _readable_annotated(kind)
    if origin in (typing.Required, NotRequired, ReadOnly):
        return readable(parts[0])
    if _is_moment(kind):
        return Annotated[kind, msgspec.Meta(description=_EXAMPLES[kind])]
    if _is_pydantic_scalar(kind):
        return _Validated.of(kind)
    if is_union(kind):
        union: Any = typing.Union[tuple(map(readable, parts))]  # noqa: UP007
        return union if _is_accepted(union) else _Union.of(kind)
    if origin is not None:
        return origin[tuple(map(readable, parts))]
    if attrs.has(kind) or dataclasses.is_dataclass(kind) or is_typeddict(kind):
        return _Record.of(kind)
    if _is_recursive_alias(kind):
        return _Alias.of(kind)
    return readable(kind.__value__) if hasattr(kind, "__value__") else kind


def _readable_annotated(kind: Any) -> Any:
    marks, inner = Marks.of(kind), kind.__origin__
    if marks.needs_pydantic:
        inner = _Validated.of(kind)
    else:
        inner = Annotated[(inner, *marks.native)] if marks.native else inner
        if marks.limits:
            inner = _Limited.of(inner, marks=marks)
        elif any(map(_needs_stand_in, reachable(kind.__origin__))):
            inner = readable(kind.__origin__)
            inner = Annotated[(inner, *marks.native)] if marks.native else inner
    words = " ".join(marks.descriptions)
    return Annotated[inner, msgspec.Meta(description=words)] if words else inner


def _needs_stand_in(kind: Any) -> bool:
    if typing.get_origin(kind) is Annotated:
        marks = Marks.of(kind)
        return bool(marks.descriptions or marks.limits or marks.needs_pydantic)
    if _is_moment(kind) or _is_pydantic_scalar(kind) or _is_recursive_alias(kind):
        return True
    if is_union(kind):
        return any(map(_is_recursive_alias, reachable(kind))) or not _is_accepted(kind)
    return needs_init(kind) or typing.get_origin(kind) is ReadOnly


def _is_moment(kind: Any) -> bool:
    return kind is datetime or kind is time


def _is_pydantic_scalar(kind: Any) -> bool:
    """Whether this is a class such as `AwareDatetime`, whose values are not its instances."""
    return uses_pydantic(kind) and not hasattr(kind, "__pydantic_validator__")


def _is_recursive_alias(kind: Any) -> bool:
    is_alias = hasattr(kind, "__value__") and typing.get_origin(kind) is None
    return is_alias and kind in reachable(kind.__value__)


def _is_accepted(union: Any) -> bool:
    """Whether msgspec can tell the members apart, which it does by their JSON types alone."""
    try:
        msgspec.json.Decoder(union)
    except TypeError:
        return False
    return True


class _AnyInstance(type):
    """msgspec checks that a hook's value is an instance of the class that it asked about."""

    def __instancecheck__(cls, instance: object) -> bool:
        return True


class _StandIn(metaclass=_AnyInstance):
    """A class that msgspec does not know, which stands for the type `target`."""

    target: ClassVar[Any]

    @classmethod
    def of(cls, target: Any, **more: object) -> type:
        return _AnyInstance("StandIn", (cls,), {"target": target, **more})

    @classmethod
    def load(cls, value: Json) -> object:
        raise NotImplementedError

    @classmethod
    def schema(cls, describer: Describer) -> JsonObject:
        raise NotImplementedError


class _Validated(_StandIn):
    """A type with rules that only Pydantic can apply."""

    @classmethod
    def load(cls, value: Json) -> object:
        return _validated(cls.target, value)

    @classmethod
    def schema(cls, describer: Describer) -> JsonObject:
        return describer.pydantic_schema(cls.target)


class _Alias(_StandIn):
    """The alias of a `type` statement that refers to itself."""

    @classmethod
    def load(cls, value: Json) -> object:
        return convert(value, readable(cls.target.__value__))

    @classmethod
    def schema(cls, describer: Describer) -> JsonObject:
        if cls.target in describer.inside:
            return {"description": "another of the same type"}
        inner = attrs.evolve(describer, inside=(*describer.inside, cls.target))
        return inner.schema(cls.target.__value__)


class _Limited(_StandIn):
    """A type with limits, such as `Annotated[int, Field(ge=0)]`."""

    marks: ClassVar[Marks]

    @classmethod
    def load(cls, value: Json) -> object:
        loaded = convert(value, readable(cls.target))
        cls.marks.check(loaded)
        return loaded

    @classmethod
    def schema(cls, describer: Describer) -> JsonObject:
        return cls.marks.limiting(describer.schema(cls.target))


class _Union(_StandIn):
    """A union whose members have the same JSON type, such as two records.

    An object goes to the first member that it fits, among those that know the most of its keys.
    Any other would silently drop a part of it.
    """

    @classmethod
    def load(cls, value: Json) -> object:
        members = [(member, cls._known_keys(value, member)) for member in cls._members()]
        most = max(known for _, known in members)
        faults = {}
        for attempt in (_convert_strictly, convert):
            for (kind, read, _), known in members:
                try:
                    if known == most:
                        return attempt(value, read)
                except (ValueError, TypeError) as error:
                    faults[getattr(kind, "__name__", str(kind))] = error
        raise ValueError("; ".join(f"as {name}, {error}" for name, error in faults.items()))

    @classmethod
    def schema(cls, describer: Describer) -> JsonObject:
        return {"anyOf": [describer.schema(member) for member in typing.get_args(cls.target)]}

    @classmethod
    def _members(cls) -> list[tuple[Any, Any, JsonObject]]:
        """Each member with its readable form and its schema, worked out on first use."""
        if "_found" not in vars(cls):
            members = typing.get_args(cls.target)
            cls._found = [(each, readable(each), Describer().schema(each)) for each in members]
        return cls._found

    _found: ClassVar[list[tuple[Any, Any, JsonObject]]]

    @staticmethod
    def _known_keys(value: Json, member: tuple[Any, Any, JsonObject]) -> int:
        schema = member[2]
        options = [each for each in schema.get("anyOf", [schema]) if each.get("type") == "object"]
        if not isinstance(value, dict) or not options:
            return 0
        return max(len(value.keys() & each.get("properties", value).keys()) for each in options)


class _Record(_StandIn):
    """A record that has to be made by its own `__init__`, or has a stand-in among its fields.

    msgspec sets a record's fields directly, which would skip the converters of an attrs class and
    the validators of a Pydantic dataclass.
    """

    @classmethod
    def load(cls, value: Json) -> object:
        """Call the target with the converted fields.

        An attrs converter is given the value as the field's own type. One that rejects that type is
        taken to be a parser, and is given the field's data instead.
        """
        fields = convert(value, _fields_as_dict(cls.target))
        for field in attrs.fields(cls.target) if attrs.has(cls.target) else ():
            if field.name in fields and callable(field.converter):
                try:
                    field.converter(copy.deepcopy(fields[field.name]))
                except (TypeError, AttributeError):
                    fields[field.name] = value[field.name]
        parameters = {field.name: field.parameter for field in _fields(cls.target)}
        return cls.target(**{parameters[name]: part for name, part in fields.items()})

    @classmethod
    def schema(cls, describer: Describer) -> JsonObject:
        target, fields = cls.target, [*_fields(cls.target)]
        if hasattr(target, "__pydantic_validator__"):
            return describer.pydantic_schema(target)
        if target in describer.inside:
            return recursion(target.__name__)
        inner = attrs.evolve(describer, inside=(*describer.inside, target))
        schema = closed(
            {field.name: inner.schema(field.kind) | field.shown_default for field in fields},
            [field.name for field in fields if field.is_required],
        )
        # A dataclass with no docstring is given its signature as one.
        words = inspect.cleandoc(vars(target).get("__doc__") or "")
        is_written = words and not words.startswith(f"{target.__name__}(")
        return schema | {"title": target.__name__} | ({"description": words} if is_written else {})


@attrs.frozen
class _Field:
    name: str
    parameter: str  # This is the parameter of `__init__` that sets it.
    kind: Any
    is_required: bool
    default: Any = None

    @property
    def shown_default(self) -> JsonObject:
        return (
            {"default": plain(self.default)} if isinstance(self.default, str | int | float) else {}
        )


def _fields(record: Any) -> Iterator[_Field]:
    hints = typing.get_type_hints(record, include_extras=True)
    if is_typeddict(record):
        for name, kind in hints.items():
            # With postponed annotations, `__required_keys__` overlooks these two marks.
            mark = typing.get_origin(kind)
            is_marked = mark in (typing.Required, NotRequired)
            is_required = mark is typing.Required if is_marked else name in record.__required_keys__
            yield _Field(name, name, kind.__args__[0] if is_marked else kind, is_required)
        return
    if attrs.has(record):
        for own in filter(lambda own: own.init, attrs.fields(record)):
            kind, is_required = hints.get(own.name, Any), own.default is attrs.NOTHING
            yield _Field(own.name, own.alias, kind, is_required, own.default)
        return
    for each in filter(lambda each: each.init, dataclasses.fields(record)):
        is_required = each.default is each.default_factory is dataclasses.MISSING
        yield _Field(each.name, each.name, hints[each.name], is_required, each.default)


@functools.lru_cache(maxsize=256)
def _fields_as_dict(record: Any) -> Any:
    """A TypedDict of the record's fields, for msgspec to convert."""
    fields = {
        field.name: readable(field.kind) if field.is_required else NotRequired[readable(field.kind)]
        for field in _fields(record)
    }
    return typing.TypedDict(record.__name__, fields)  # type: ignore[operator]
