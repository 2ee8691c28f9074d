"""A learned plan's file: reading it, knowing whether a person has edited it, and writing it."""

import hashlib
import os
from pathlib import Path

from subagents._files import decode
from subagents._plans import read_plan_file
from subagents._values import JsonObject, canonical, dumps
from supervisor._errors import SupervisorError


def checksum(plan: JsonObject) -> str:
    body = {key: value for key, value in plan.items() if key != "learned"}
    return hashlib.sha256(canonical(body)).hexdigest()[:16]


def record_of(plan: JsonObject) -> JsonObject:
    """What `learn` noted in the plan, if it wrote it."""
    learned = plan.get("learned")
    return learned if isinstance(learned, dict) else {}


def is_edited(plan: JsonObject) -> bool:
    return record_of(plan).get("checksum") != checksum(plan)


def read(path: Path) -> JsonObject:
    """Return the file's JSON object, or an empty one if it holds none."""
    try:
        data = read_plan_file(path)
    except (OSError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}


def _could_be_a_plan(path: Path) -> bool:
    """Whether a file looks like a plan, even a broken one, rather than the samples or the like."""
    try:
        text = decode(path.read_bytes())
    except (OSError, ValueError):
        return False
    return not text.strip() or '"steps"' in text or '"tool"' in text


def refuse_overwrite(path: Path, force: bool) -> None:
    """Raise SupervisorError unless a plan may be written here. `force` overrides hand edits."""
    if path.is_dir() or not path.parent.is_dir():
        raise SupervisorError(f"The plan cannot be written to {path}. Name a file in a folder.")
    if path.exists() and not _could_be_a_plan(path):
        raise SupervisorError(f"{path} is not a plan, so it is left as it is. Name another file.")
    if path.exists() and not force and is_edited(read(path)):
        raise SupervisorError(
            f"{path} was written or edited by hand, so it is left as it is. Pass --force to write "
            f"to it, or --plan {path} --out NEW.json to build on a copy."
        )


def _lines(plan: JsonObject) -> str:
    """Format the plan with one line for each key of a step, so that it reads and diffs well."""
    steps = [
        "    {" + ",\n     ".join(f"{dumps(key)}: {dumps(v)}" for key, v in step.items()) + "}"
        for step in plan["steps"]
    ]
    parts = {key: dumps(v) for key, v in plan.items()} | {
        "steps": "[\n" + ",\n".join(steps) + "\n  ]"
    }
    return "{\n" + ",\n".join(f"  {dumps(key)}: {text}" for key, text in parts.items()) + "\n}\n"


def write(path: Path, plan: JsonObject) -> None:
    """Replace the file atomically, since a batch may be reading it."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(_lines(plan), "utf-8")
        draft.replace(path)
    except OSError as error:
        raise SupervisorError(
            f"{path} cannot be written: {error.strerror}. Choose another."
        ) from None
