"""Noticing that subagents' reports contradict each other."""

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import attrs

from subagents._core.context import AgentFailed, EngineContext, Observation, Unreadable
from subagents._core.events import Replanned
from subagents._core.lenient_json import json_in
from subagents._core.paths import Path
from subagents._core.transcript import Transcript, result_limit, system
from subagents._values.amounts import find_amounts
from subagents._values.compare import folded, same
from subagents._values.json import Json, as_text, dumps, shorten
from subagents._values.quotes import occurs, texts
from subagents.react._reviews import Review

# Words that speak of a conflict. The group `denied` matches a negation just before them.
_ADMITS = re.compile(
    r"(?P<denied>(?:\b(?:no|not|never|without|nothing)|n['’]t)\s+(?:\w+\s+){0,2}?)?"
    r"\b(?:conflict|disagree|contradict|differ(?:s|ed)?\b|discrepan|inconsisten|mismatch)"
    r"|(?:\bnot|n['’]t) (?:agree|match)\b",
    re.IGNORECASE,
)
_DEMAND = "Dispatch again to settle it, or state the conflict, with both values, in your answer."
_JUDGE = system(
    'Do these reports contradict each other on any fact? Reply "AGREE", or "CONFLICT: " and the '
    "two claims. Reports on different matters agree."
)


@attrs.frozen
class _Claim:
    """The value that one report, in one turn, gives for a field that must agree."""

    report: Observation
    turn: str
    field: str
    value: Json


def _values(
    value: Json, field: str, per: str | None = None, subject: Json = None
) -> Iterator[tuple[Json, Json]]:
    """Yield `(subject, value)` for each occurrence of the field, outermost first.

    The subject is the value of the field `per` in the nearest enclosing object that has one.
    """
    # A text report may hold JSON.
    if isinstance(value, str):
        with contextlib.suppress(Unreadable):
            for blob in json_in(value):
                yield from () if isinstance(blob, str) else _values(blob, field, per)
    elif isinstance(value, dict | list):
        if isinstance(value, dict):
            subject = value.get(per, subject)
            if field in value:
                yield subject, value[field]
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, str):
                yield from _values(item, field, per, subject)


def _admits(answer: Json) -> bool:
    """Whether the answer speaks of a conflict. "No discrepancy" does not."""
    return any(not found["denied"] for text in texts(answer) for found in _ADMITS.finditer(text))


def _mentions(answer: Json, value: Json) -> bool:
    return any(
        occurs(folded(as_text(value)), folded(text))
        or any(same(amount.text, value) for amount in find_amounts(text))
        for text in texts(answer)
    )


def _evidence(context: EngineContext, report: Observation) -> str:
    results = context.results_under(report.path)[-4:]
    found = "; ".join(f"{seen.tool} gave {shorten(as_text(seen.value), 200)}" for seen in results)
    return f"- {report.tool}'s evidence: {found or 'none'}"


class Agreement(Review):
    """Compares fields across reports, and refuses an answer that ignores a disagreement.

    `fields` maps each field that must agree to the field that names its subject, or to None. A
    topic is a field together with its subject, such as the total of one invoice.
    """

    def __init__(self, fields: Mapping[str, str | None], subagents: Collection[str]) -> None:
        self._fields = fields
        self._subagents = subagents
        # These hold the claims on each topic, and a description of each unsettled disagreement.
        self._claims: dict[str, list[_Claim]] = {}
        self._open: dict[str, str] = {}

    def _take(self, turn: str, report: Observation) -> list[str]:
        """Record a report's claims, and return their topics."""
        claims: dict[str, _Claim] = {}
        for field, per in self._fields.items():
            for subject, value in _values(report.value, field, per):
                topic = field if subject is None else f"{field} of {per} {folded(as_text(subject))}"
                # Only the outermost is the report's own figure: the rest are line items.
                if value is not None:
                    claims.setdefault(topic, _Claim(report, turn, field, value))
        for topic, claim in claims.items():
            # On a disputed topic, a subagent's new claim replaces those of its earlier turns.
            kept = [
                c
                for c in self._claims.get(topic, [])
                if c.report.tool != report.tool or c.turn == turn or topic not in self._open
            ]
            self._claims[topic] = [*kept, claim]
        return list(claims)

    async def after(
        self, context: EngineContext, turn: Path, seen: Sequence[Observation]
    ) -> str | None:
        reports = [o for o in seen if o.tool in self._subagents and o.error is None]
        details, lines = [], []
        for topic in dict.fromkeys(t for report in reports for t in self._take(turn, report)):
            claims = self._claims[topic]
            backers = [c.report.tool for c in claims if same(c.value, claims[-1].value)]
            against = len(claims) - len(backers)
            # A disagreement that the model has already been shown is settled once the newest report
            # is in the majority. A subagent that is asked twice has one vote.
            if not against or (topic in self._open and len(set(backers)) > against):
                self._claims[topic] = [c for c in claims if same(c.value, claims[-1].value)]
                self._open.pop(topic, None)
                continue
            said = ", ".join(f"{c.report.tool} says {shorten(dumps(c.value), 100)}" for c in claims)
            self._open[topic] = f"The reports disagree on {topic}: {said}."
            details.append(self._open[topic])
            lines += [self._open[topic], *(_evidence(context, claim.report) for claim in claims)]
        if not details:
            return None
        await context.record(turn, Replanned(context.agent, "contradiction", " ".join(details)))
        return "\n".join([*lines, _DEMAND])

    def object_to(self, answer: Json) -> str | None:
        if self._open and _admits(answer):
            return None
        for topic, detail in self._open.items():
            # A typed answer states the conflict by leaving the field null.
            claims = self._claims[topic]
            withheld = any(value is None for _, value in _values(answer, claims[0].field))
            if not withheld and not all(_mentions(answer, c.value) for c in claims):
                return f"{detail} {_DEMAND} In a typed answer, leave the field null."
        return None

    def conflicts(self) -> list[str]:
        return list(self._open.values())


def _verdict(text: str, _: object) -> str:
    """Return the conflict that the judge's reply describes, or "" if the reports agree."""
    found = re.match(r"(?is)\W*(agree(?=d?\b)|conflict)\w*[\s:*.,—–-]*(.*)", text)
    if found is None:
        raise Unreadable('Begin with "AGREE" or "CONFLICT".')
    return "" if found[1].lower() == "agree" else found[2] or "no reason given"


class Judge(Review):
    """Asks a model whether the latest reports agree: one more call for each turn with a report."""

    def __init__(self, subagents: Collection[str]) -> None:
        self._subagents = subagents
        self._latest: dict[str, list[Observation]] = {}
        self._open: list[str] = []

    async def after(
        self, context: EngineContext, turn: Path, seen: Sequence[Observation]
    ) -> str | None:
        fresh = [o for o in seen if o.tool in self._subagents and o.error is None]
        self._latest |= {o.tool: [r for r in fresh if r.tool == o.tool] for o in fresh}
        reports = [report for group in self._latest.values() for report in group]
        if not fresh or len(reports) < 2:
            return None
        place = turn / "#judge"
        share = result_limit(context) // len(reports)
        shown = "\n\n".join(f"{o.tool}: {shorten(as_text(o.value), share)}" for o in reports)
        try:
            transcript = Transcript(context, [_JUDGE], shown, history=())
            said = await transcript.ask(place, "read", _verdict)
        except AgentFailed as failure:
            raise AgentFailed(failure.kind, f"The reports could not be judged. {failure}") from None
        self._open = (
            [f"A model judged that the reports disagree: {said.parsed}"] if said.parsed else []
        )
        if not self._open:
            return None
        await context.record(place, Replanned(context.agent, "contradiction", self._open[0]))
        return "\n".join([*self._open, *(_evidence(context, o) for o in reports), _DEMAND])

    def object_to(self, answer: Json) -> str | None:
        if self._open and isinstance(answer, str) and not _admits(answer):
            return f"{self._open[0]} Dispatch again to settle it, or say that they conflict."
        return None

    def conflicts(self) -> list[str]:
        return self._open
