"""Whatever could be called or read in the first release still can be, in the same way."""

import json

import pytest

from tests.release import surface
from tests.release.scenarios import FIXTURES
from tests.release.surface import REQUIRED, UNSTATED

RELEASED = json.loads((FIXTURES / "surface.json").read_text("utf-8"))


def breaks(part, compare):
    today = getattr(surface, part)()
    return [
        f"{label}: {fault}"
        for label, old in RELEASED[part].items()
        for fault in (compare(old, today[label]) if label in today else ["it is gone"])
    ]


def lost(old, new):
    return [f"{name} is gone" for name in old if name not in new]


def call_breaks(old, new):
    if old["async"] != new["async"]:
        yield "it has changed between sync and async"
    old, new = old["parameters"], new["parameters"]
    yield from lost(old, new)
    for name, (kind, position, default) in new.items():
        if name not in old:
            if default == REQUIRED:
                yield f"{name} is new and required"
            continue
        old_kind, old_position, old_default = old[name]
        if kind not in (old_kind, "positional_or_keyword"):
            yield f"{name} was {old_kind} and is {kind}"
        if old_position not in (None, position):
            yield f"{name} has moved from position {old_position} to {position}"
        is_still_optional = old_default == UNSTATED and default != REQUIRED
        if old_default not in (REQUIRED, default) and not is_still_optional:
            yield f"the default of {name} was {old_default} and is {default}"


def command_breaks(old, new):
    yield from lost(old["flags"], new["flags"])
    for name, flag in new["flags"].items():
        before = old["flags"].get(name, flag | {"required": False})
        if flag["required"] and not before["required"]:
            yield f"{name} has become required"
        if flag["takes"] != before["takes"]:
            yield f"{name} took {before['takes']} and takes {flag['takes']}"
        if flag["choices"] and not set(before["choices"] or ["any"]) <= set(flag["choices"]):
            yield f"{name} now takes only {flag['choices']}"
    count = len(old["positionals"])
    kept, added = new["positionals"][:count], new["positionals"][count:]
    fits = len(kept) == count and all(
        now in (then, f"[{then}]") for then, now in zip(old["positionals"], kept, strict=True)
    )
    if not fits or not all(each.startswith("[") for each in added):
        yield f"it took {old['positionals']} and takes {new['positionals']}"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_name_is_still_exported_and_every_class_keeps_its_bases():
    assert breaks("names", lost) == []


def test_every_call_that_was_valid_still_is_and_has_the_same_defaults():
    assert breaks("signatures", call_breaks) == []


def test_classes_and_returned_objects_keep_their_attributes():
    assert breaks("attributes", lost) == []


def test_built_in_tools_keep_their_parameters():
    assert breaks("tools", lost) == []


def test_every_command_line_that_was_valid_still_is():
    assert breaks("commands", command_breaks) == []
