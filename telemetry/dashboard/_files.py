"""The page's static files, which are bundled as they are read.

A saved page must be one file, and a live one opens sooner with two requests than with twenty.
"""

import re
from importlib import resources

_STYLES = ("theme.css", "layout.css", "run.css", "groups.css")
# The only forms of import and export that the modules use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.M)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.M)


def read(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text("utf-8")


def style() -> str:
    return "".join(map(read, _STYLES))


def script(entry: str) -> str:
    """Bundle a JavaScript module and everything that it imports into one script.

    Each module has a scope of its own, and comes after the modules that it imports.
    """
    linked: dict[str, str] = {}

    def link(name: str) -> None:
        source = read(f"{name}.js")
        for _, needed in _IMPORT.findall(source):
            if needed not in linked:
                link(needed)
        exports = ", ".join(export for _, export in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = $\2;", source))
        linked[name] = f"const ${name} = (() => {{\n{body}return {{ {exports} }};\n}})();\n"

    link(entry)
    return "".join(linked.values())
