"""Noticing that subagents' reports contradict each other."""

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence

import attrs

from subagents._amounts import find_amounts
from subagents._compare import folded, same
from subagents._context import AgentFailed, Context, Observation, Unreadable
from subagents._json import Json, as_text, dumps, shorten
from subagents._loose import json_in
from subagents._quotes import occurs, texts
from subagents._transcript import Transcript, result_limit, system
from subagents.react._reviews import Review
from subagents.rewoo._conditions import fault

_ADMITS = re.compile(r"conflict|disagree|contradict|differ|discrepan|inconsisten|mismatch", re.I)
_DEMAND = "Dispatch again to settle it, or state the conflict, with both values, in your answer."
_JUDGE = system(
    'Do these reports contradict each other on any fact? Reply "AGREE", or "CONFLICT: " and the '
    "two claims. Reports on different matters agree."
)


@attrs.frozen
class _Claim:
    report: Observation
    turn: str
    value: Json


def _records(value: Json) -> list[dict[str, Json]]:
    """Every object in a report, which may be JSON inside text."""
    found = []
    if isinstance(value, str):
        with contextlib.suppress(Unreadable):
            return _records(list(json_in(value)))
    elif isinstance(value, dict | list):
        found = [value] if isinstance(value, dict) else []
        for item in value.values() if isinstance(value, dict) else value:
            found += [] if isinstance(item, str) else _records(item)
    return found


def _mentions(answer: Json, value: Json) -> bool:
    return any(
        occurs(folded(as_text(value)), folded(text))
        or any(same(amount.text, value) for amount in find_amounts(text))
        for text in texts(answer)
    )


def _evidence(context: Context, report: Observation) -> str:
    results = context.results_under(report.path)[-4:]
    found = "; ".join(f"{seen.tool} gave {shorten(as_text(seen.value), 200)}" for seen in results)
    return f"- {report.tool}'s evidence: {found or 'none'}"


class Agreement(Review):
    """`fields` maps each field that must agree to the field that names its subject, or None."""

    def __init__(self, fields: Mapping[str, str | None], subagents: Collection[str]) -> None:
        self._fields = fields
        self._subagents = subagents
        self._claims: dict[str, list[_Claim]] = {}  # by what they are about
        self._open: dict[str, str] = {}

    def _take(self, turn: str, report: Observation) -> list[str]:
        topics = []
        for field, per in self._fields.items():
            records = [r for r in _records(report.value) if r.get(field) is not None]
            # Without a subject, only the outermost is the report's own figure.
            for record in records if per else records[:1]:
                subject = record.get(per) if per else None
                topic = field if subject is None else f"{field} of {per} {folded(as_text(subject))}"
                # A subagent that is asked again takes back what it said before.
                earlier = self._claims.get(topic, [])
                kept = [
                    c
                    for c in earlier
                    if c.report.tool != report.tool or c.turn == turn or topic not in self._open
                ]
                self._claims[topic] = [*kept, _Claim(report, turn, record[field])]
                topics.append(topic)
        return topics

    async def after(self, context: Context, turn: str, seen: Sequence[Observation]) -> str | None:
        reports = [o for o in seen if o.tool in self._subagents and o.error is None]
        details, lines = [], []
        for topic in dict.fromkeys(t for report in reports for t in self._take(turn, report)):
            claims = self._claims[topic]
            backing = [sum(same(c.value, other.value) for other in claims) for c in claims]
            # Once the model has looked into it, a majority that the new report joins settles it.
            if min(backing) == len(claims) or (
                topic in self._open and 2 * backing[-1] > len(claims)
            ):
                self._claims[topic] = [c for c in claims if same(c.value, claims[-1].value)]
                self._open.pop(topic, None)
                continue
            said = ", ".join(f"{c.report.tool} says {shorten(dumps(c.value), 100)}" for c in claims)
            self._open[topic] = f"The reports disagree on {topic}: {said}."
            details.append(self._open[topic])
            lines += [self._open[topic], *(_evidence(context, claim.report) for claim in claims)]
        if not details:
            return None
        await context.record(turn, "replan", fault("contradiction", " ".join(details)))
        return "\n".join([*lines, _DEMAND])

    def object_to(self, answer: Json) -> str | None:
        if self._open and _ADMITS.search(" ".join(texts(answer))):
            return None
        for topic, detail in self._open.items():
            # A typed answer states it by leaving the field null.
            withheld = any(r.get(topic.split()[0], "") is None for r in _records(answer))
            if not withheld and not all(_mentions(answer, c.value) for c in self._claims[topic]):
                return f"{detail} {_DEMAND} In a typed answer, leave the field null."
        return None

    def conflicts(self) -> list[str]:
        return list(self._open.values())


def _verdict(text: str, _: object) -> str:
    """The conflict, or nothing."""
    found = re.match(r"\W*(agree|conflict)\W*(.*)", text, re.IGNORECASE | re.DOTALL)
    if found is None:
        raise Unreadable('Begin with "AGREE" or "CONFLICT".')
    return "" if found[1].lower() == "agree" else found[2] or "no reason given"


class Judge(Review):
    """Asks a model whether the latest reports agree: one more call for each turn with a report."""

    def __init__(self, subagents: Collection[str]) -> None:
        self._subagents = subagents
        self._latest: dict[str, list[Observation]] = {}
        self._open: list[str] = []

    async def after(self, context: Context, turn: str, seen: Sequence[Observation]) -> str | None:
        fresh = [o for o in seen if o.tool in self._subagents and o.error is None]
        self._latest |= {o.tool: [same for same in fresh if same.tool == o.tool] for o in fresh}
        reports = [report for group in self._latest.values() for report in group]
        if not fresh or len(reports) < 2:
            return None
        share = result_limit(context) // len(reports)
        shown = "\n\n".join(f"{o.tool}: {shorten(as_text(o.value), share)}" for o in reports)
        try:
            said = await Transcript(context, [_JUDGE], shown).ask(
                f"{turn}/#judge", "read", _verdict
            )
        except AgentFailed as failure:
            raise AgentFailed(failure.kind, f"The reports could not be judged. {failure}") from None
        self._open = (
            [f"A model judged that the reports disagree: {said['parsed']}"]
            if said["parsed"]
            else []
        )
        if not self._open:
            return None
        await context.record(f"{turn}/#judge", "replan", fault("contradiction", self._open[0]))
        return "\n".join([*self._open, *(_evidence(context, o) for o in reports), _DEMAND])

    def object_to(self, answer: Json) -> str | None:
        if self._open and isinstance(answer, str) and not _ADMITS.search(answer):
            return f"{self._open[0]} Dispatch again to settle it, or say that they conflict."
        return None

    def conflicts(self) -> list[str]:
        return self._open
