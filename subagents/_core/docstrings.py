"""Splitting a function's docstring into its description and those of its parameters."""

import re

# The line that opens a list of parameters, with the rule that NumPy's style puts under it.
_HEADING = re.compile(
    r"^(?:Args|Arguments|Params|(?:Other )?Parameters|Keyword Arg(?:ument)?s):? *\n(?:-+ *\n)?",
    re.M,
)
_RULE = re.compile(r" *\n-{3,} *$", re.M)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """Return the description, and what is said of each parameter, each on one line.

    The style may be Google's, NumPy's, Sphinx's or Epydoc's. All that is not about a parameter,
    such as what the function returns, stays in the description.
    """
    if ":" not in text and "--" not in text:
        return _one_line(text), {}
    import docstring_parser  # Most docstrings have no sections, and are spared this import.

    # The parser knows no "Keyword Args", keeps one section of each name, and reads a heading on
    # the first line as a summary.
    usual = re.sub(r"^Keyword Arg(?:ument)?s:", "Params:", text, flags=re.M)
    entries = [
        entry
        for entry in docstring_parser.parse(f"\nSummary.\n\n{usual}").params
        if entry.args[0] not in ("attribute", "ivar", "cvar")
    ]
    notes = {
        name.strip(" *"): _one_line(f"{entry.description or ''} {_choices(entry.type_name)}")
        for entry in entries
        for name in entry.arg_name.split(",")
    }
    if entries:
        names = "|".join(re.escape(entry.arg_name) for entry in entries)
        opening = re.compile(rf"(?:[:@](?!r)\w+ [^:]*?)?(?:{names})(?: *\(.*\))? *(?::|$)")
        said = {line.strip() for each in entries for line in (each.description or "").splitlines()}
        lines = map(str.strip, _HEADING.sub("", text).splitlines())
        text = "\n".join(line for line in lines if not (line in said or opening.match(line)))
    return _one_line(_RULE.sub(":", text)), notes


def _choices(type_name: str | None) -> str:
    """What a type says beyond its name, as in NumPy's `{'a', 'b'}` and `int, from 1 to 5`."""
    said = re.sub(r",? *(?:optional|default\b.*)$", "", type_name or "")
    return f"({said})" if re.search(r"\{|\b\d", said) else ""


def _one_line(text: str) -> str:
    return " ".join(text.split())
