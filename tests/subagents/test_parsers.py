"""No text crashes a parser, and none makes it do more than linear work."""

import contextlib
import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from subagents._core.context import Unreadable
from subagents._core.lenient_json import MAX_DEPTH, MAX_REPLY, whole_json, without_reasoning
from subagents._plans.references import substitute
from subagents._values.json import plain
from tests.subagents.parsers import PARSERS, PIECES

QUICK = settings(max_examples=300, database=None, deadline=None)
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(-1e30, 1e30)
    | st.sampled_from(PIECES)
    | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)
KEYS = [
    "id",
    "tool",
    "args",
    "when",
    "expect",
    "after",
    "field",
    "op",
    "value",
    "action",
    "actions",
    "steps",
    "evidence",
    "thought",
    "answer",
]
shaped = st.recursive(
    values | st.sampled_from(["search", "pair", "E1", "finish", "exists"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=12,
)


@pytest.mark.parametrize("name", PARSERS)
@seed(0)
@QUICK
@given(
    text=texts
    | shaped.map(json.dumps)
    | shaped.map(
        lambda s: json.dumps({"steps": [{"tool": "now"} | s if isinstance(s, dict) else s]})
    )
)
def test_any_text_is_read_as_storable_data_or_refused(name, text):
    with contextlib.suppress(Unreadable):
        plain(PARSERS[name](text))


@seed(0)
@QUICK
@given(values, st.booleans())
def test_valid_json_reads_as_itself(value, ascii_only):
    assert whole_json(json.dumps([value], ensure_ascii=ascii_only)) == [value]


@seed(0)
@QUICK
@given(values, st.data())
def test_json_that_is_cut_anywhere_is_refused(value, data):
    text = json.dumps({"a": value})
    with pytest.raises(Unreadable):
        whole_json(text[: data.draw(st.integers(0, len(text) - 1))])


@seed(0)
@QUICK
@given(texts)
def test_evidence_is_inserted_as_it_is(evidence):
    assert substitute(["#E1", "<#E1>"], {"E1": evidence, "E2": "x"}) == [evidence, f"<{evidence}>"]


def test_input_past_the_limits_is_refused():
    with pytest.raises(Unreadable, match="characters"):
        without_reasoning("x" * (MAX_REPLY + 1))
    with pytest.raises(Unreadable, match="nested"):
        whole_json("[" * (MAX_DEPTH + 2) + "]" * (MAX_DEPTH + 2))
    with pytest.raises(Unreadable, match="over 2000 steps"):
        PARSERS["plan"]("".join(f"#E{n} = now[]\n" for n in range(5000)))


@pytest.mark.parametrize("name", PARSERS)
def test_a_reply_of_the_largest_size_is_read(name):
    """At this size quadratic work would take hours. benchmarks/parsers.py measures the growth."""
    for piece in (" ", "[", '{"', "\n", "Action:", "#E1", "{{a", "`"):
        with contextlib.suppress(Unreadable):
            assert PARSERS[name]("Action: x" + piece * (MAX_REPLY // len(piece) - 9)) != ...
