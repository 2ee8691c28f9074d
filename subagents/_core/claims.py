"""Noticing an answer that claims an effect that did not run."""

import re
from collections.abc import Iterable, Sequence

from subagents._core.context import Unreadable
from subagents._core.effects import Effect, effects_summary
from subagents._core.grounding import Source
from subagents._values.json import Json
from subagents._values.quotes import texts

# These verbs have a past participle that does not end in "ed".
_IRREGULAR = {"buy": "bought", "pay": "paid", "sell": "sold", "send": "sent", "lend": "lent"}
_IRREGULAR |= {"write": "written", "withdraw": "withdrawn", "freeze": "frozen", "give": "given"}
# A verb is not a claim if one of these words comes before it in the same clause.
_NOT_A_CLAIM = re.compile(
    r"\b(?:no|not|never|none|nothing|neither|nor|cannot|unable|if|whether|unless|once|when|would"
    r"|could|should|can|may|must|to be|fail\w*|before|previously|earlier|instead|without)\b"
    r"|n['’]t\b"
)
_CLAUSE_END = re.compile(r"[.!?;:] |\n| (?:so|but|because|therefore) ")
# This follows a tool's verb that is used as a noun, as in "the refund has been issued".
_CARRIED_OUT = r"\b.{0,60}?\b(?:was|been|is) (?:\w+ly )?(?:issued|processed|made|completed)"
_RAN = ("done", "repeat", "undone")


def refuse_false_claim(
    answer: Json, effect_names: Iterable[str], effects: Sequence[Effect], known: Json
) -> None:
    """Raise Unreadable if the answer says that an effect ran, and no call of that tool did.

    This understands only English, and goes by the verb that starts a tool's name: "refunded" claims
    `refund`. A word that occurs in `known` (the task and the results), such as a status of
    "cancelled", is not a claim.
    """
    ran = {_verb(effect.tool) for effect in effects if effect.status in _RAN}
    clauses = [clause for text in texts(answer) for clause in _CLAUSE_END.split(text.lower())]
    for name in effect_names:
        verb = _verb(name)
        stem = re.sub(r"e$|(?<=[^aeiou])y$", "", verb)
        past = _IRREGULAR.get(verb) or rf"{stem}(?:{verb[-1:]}|i)?ed"
        claim = re.compile(rf"\b(?:{past}\b|{verb}{_CARRIED_OUT})")
        found = filter(None, map(claim.search, clauses if verb and verb not in ran else ()))
        is_claimed = any(not _NOT_A_CLAIM.search(m.string, 0, m.end()) for m in found)
        if is_claimed and not re.search(rf"(?<![a-z]){past}(?![a-z])", Source(known).text):
            raise Unreadable(
                f"The answer says that {name} was carried out, and it was not. "
                f"{effects_summary(effects)} Say only what really happened."
            )


def _verb(name: str) -> str:
    """Return the first word of a tool's name, as "cancel" for `cancel_order` or `cancelOrder`."""
    first = re.match("[A-Za-z][a-z]*", name)
    return first[0].lower() if first else ""
