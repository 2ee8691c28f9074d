"""Fail unless the lock file holds exactly what the `dev` extra of pyproject.toml needs.

It needs no network: what each package requires is read from the installed copy, so run it with
the Python of an environment that was installed from the lock. `make lint` does that.
"""

import sys
import tomllib
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent
LOCK = ".ci/requirements.txt"
RENEW = f"Run `make lock`, and commit {LOCK}."
REINSTALL = "Run `rm .venv/dev`, and then this again, to install from the lock."


def applicable(lines: Iterable[str], extra: str = "") -> list[Requirement]:
    """The requirements whose markers hold on this machine."""
    requirements = map(Requirement, lines)
    return [r for r in requirements if not r.marker or r.marker.evaluate({"extra": extra})]


def locked_versions() -> dict[str, str]:
    lines = (line.partition("#")[0].strip() for line in (ROOT / LOCK).read_text().splitlines())
    pins = applicable(filter(None, lines))
    return {canonicalize_name(pin.name): str(pin.specifier).removeprefix("==") for pin in pins}


def installed_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def mismatches(locked: dict[str, str]) -> Iterator[str]:
    """Follow every requirement from the `dev` extra down, and compare each with the lock."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    own_name = canonicalize_name(project["name"])
    own_lists = {"": project["dependencies"], **project["optional-dependencies"]}
    pending = [(own_name, ""), (own_name, "dev")]
    visited = set()
    while pending:
        parent, extra = pending.pop()
        if (parent, extra) in visited:
            continue
        visited.add((parent, extra))
        lines = own_lists[extra] if parent == own_name else metadata.requires(parent) or []
        source = f"{parent}[{extra}]" if extra else parent
        for wanted in applicable(lines, extra):
            name = canonicalize_name(wanted.name)
            need = f"{source} needs {name}{wanted.specifier}"
            if name != own_name:
                if name not in locked:
                    yield f"{need}, which is not in the lock."
                    continue
                if not wanted.specifier.contains(locked[name], prereleases=True):
                    yield f"{need}, but the lock has {locked[name]}."
            pending += [(name, each) for each in ("", *wanted.extras)]
    # A leftover package would let the tests pass on an import that users do not have.
    for name in locked.keys() - {name for name, _ in visited}:
        yield f"{name} is in the lock, but nothing needs it."


def stop_on(problems: Iterable[str], heading: str, remedy: str) -> None:
    if lines := sorted(f"  {problem}" for problem in set(problems)):
        sys.exit("\n".join([heading, *lines, remedy]))


def main() -> None:
    locked = locked_versions()
    drifted = (
        f"{name} is {found or 'missing'}, but the lock has {version}."
        for name, version in locked.items()
        if (found := installed_version(name)) != version
    )
    stop_on(drifted, f"The installed packages differ from {LOCK}:", REINSTALL)
    stop_on(mismatches(locked), f"{LOCK} does not match pyproject.toml:", RENEW)


if __name__ == "__main__":
    main()
