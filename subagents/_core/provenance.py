"""Where the arguments of a call came from, so that no invented value reaches an effect."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from subagents._core.context import EngineContext, Observation, Unreadable
from subagents._core.grounding import MONTHS, Source, unnumbered
from subagents._core.model import Model
from subagents._core.tool import UNLISTED, Tool
from subagents._values.amounts import find_amounts
from subagents._values.json import Json, JsonObject, as_text, shorten
from subagents._values.quotes import texts
from subagents._values.schemas import json_types

NOWHERE = "nowhere"
# A word, or an identifier with punctuation inside it, such as an email address or a URL.
_TOKEN = re.compile(r"\w(?:[\w@.:/+-]{0,300}\w)?")
# An ISO date, a time, or both. The groups are the year, month, day, hour and minute.
_MOMENT = re.compile(
    r"(?:(\d{4})-(0[1-9]|1[0-2])-(\d\d)T?)?(?:(\d\d?):(\d\d)(?::00)?(?:Z|[+-]00:00)?)?"
)


def grounded_arguments(tool: Tool, model: Model) -> Sequence[str]:
    """The arguments of the tool that must trace to a source, when this model writes them."""
    every = (*tool.shapes, UNLISTED) if tool._others else tuple(tool.shapes)
    if tool.grounded is None:
        return every if tool.effect and model.constrained else ()
    if isinstance(tool.grounded, bool):
        return every if tool.grounded else ()
    return tool.grounded


def facts(context: EngineContext, observations: Sequence[Observation]) -> list[Json]:
    """Return what tools and people have said, leaving out any text that a model wrote.

    A subagent's report is written by a model, so the results behind it are used in its place.
    """
    found: list[Json] = []
    for seen in observations:
        if seen.is_report:
            found += facts(context, context.results_under(seen.path))
        elif seen.error is not None:
            # An error may name the right id, but more often it repeats the wrong one that the call
            # was given. So the call's own arguments are removed from it.
            own = set(_TOKEN.findall(" ".join(texts(seen.args))))
            found.append(" ".join(word for word in _TOKEN.findall(seen.error) if word not in own))
        elif not seen.is_model_text:
            found.append(seen.value)
    return found


def given_names(tool: Tool, args: JsonObject, names: Sequence[str]) -> list[str]:
    """The names of those arguments of a call that `names` stands for."""
    return [
        name for name in args if name in names or (UNLISTED in names and name not in tool.shapes)
    ]


def refuse_invented(tool: Tool, args: JsonObject, names: Sequence[str], known: Source) -> None:
    """Raises Unreadable if a figure or an identifier in the named arguments has no source."""
    for name in given_names(tool, args, names):
        if name in tool.defaults and tool.defaults[name] == args[name]:
            continue
        shape = tool._shape_of(name)
        schema = shape.schema if shape else {}
        refuse_unsourced(f"The {name} of {tool.name}", args[name], schema, known)


def refuse_unsourced(what: str, value: Json, schema: JsonObject, known: Source) -> None:
    """Raise Unreadable if `known` lacks a figure or an identifier in the value, named `what`."""
    if unsourced := list(dict.fromkeys(_unsourced(value, schema, known))):
        listed = ", ".join(shorten(claim, 60) for claim in unsourced[:8])
        raise Unreadable(
            f"{what} holds {listed}, which is not in the task or in any result. Use only values "
            "that were given, or look the value up first."
        )


def _unsourced(value: Json, schema: JsonObject, known: Source) -> Iterator[str]:
    """Yield the figures and identifiers that neither `known` nor an enum of the schema has."""
    options = [schema, *schema.get("anyOf", ())]
    if any(value in option.get("enum", ()) for option in options):
        return
    if isinstance(value, list):
        items: JsonObject = next(
            (o["items"] for o in options if isinstance(o.get("items"), dict)), {}
        )
        for item in value:
            yield from _unsourced(item, items, known)
    elif isinstance(value, dict):
        fields: JsonObject = next((o["properties"] for o in options if "properties" in o), {})
        for key, item in value.items():
            yield from _unsourced(item, fields.get(key, {}), known)
    elif isinstance(value, str):
        yield from _unsourced_in_text(value, known)
    elif type(value) in (int, float):
        # "Book a seat" and "clear the stock" give a count without writing it.
        is_implied = value in (0, 1) and json_types(schema) - {"null"} == {"integer"}
        if not is_implied and not known.backs(abs(Decimal(str(value)))):
            yield as_text(value)


def _unsourced_in_text(text: str, known: Source) -> Iterator[str]:
    """Yield the amounts and identifiers in the text that `known` does not have."""
    if known.backs(text):
        return
    text, at = unnumbered(text), 0
    rest = []
    for amount in find_amounts(text):
        rest.append(text[at : amount.start])
        at = amount.end
        if not (known.backs(abs(amount.value)) or known.backs(amount.text)):
            yield amount.text
    for token in _TOKEN.findall(" ".join([*rest, text[at:]])):
        is_identifier = re.search(r"[\d@]|://", token) or ("_" in token and token == text)
        is_known = known.backs(token) or known.backs(token.replace("_", " "))
        if is_identifier and not is_known and not _is_known_moment(token, known):
            yield token


def _is_known_moment(token: str, known: Source) -> bool:
    """Whether an ISO date or time was given in other words, such as "5 March 2026 at 2 pm"."""
    if not (moment := _MOMENT.fullmatch(token)):
        return False
    year, month, day, hour, minute = (int(part or 0) for part in moment.groups())
    name = MONTHS[month - 1]
    forms: list[list[str | Decimal]] = [[Decimal(part)] for part in (year, day, minute) if part]
    forms += [[Decimal(month), name, name[:3]]] if month else []
    forms += [[Decimal(hour), Decimal(hour % 12 or 12)]] if hour else []
    return all(any(map(known.backs, either)) for either in forms)


def origins(args: JsonObject, sources: Mapping[str, Json]) -> dict[str, str]:
    """For each argument, the names of the first sources that hold its values, or NOWHERE."""
    read: dict[str, Source] = {}

    def origin(text: str) -> str:
        amounts = find_amounts(text)
        is_figure = len(amounts) == 1 and amounts[0].text == text
        for name, value in sources.items():
            source = read.get(name) or read.setdefault(name, Source(value))
            if source.backs(text) or (is_figure and source.backs(abs(amounts[0].value))):
                return name
        return NOWHERE

    return {
        name: " and ".join(dict.fromkeys(map(origin, texts(value)))) or NOWHERE
        for name, value in args.items()
    }
