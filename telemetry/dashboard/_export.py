"""One run as a single file, drawn by the dashboard's own modules."""

import base64
import hashlib
import json
import re
from typing import Any

from telemetry.dashboard._files import STYLES, static_files

# The only forms of import and export that the modules use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.M)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|const|class) (\w+))", re.M)


def _link(name: str, files: dict[str, str], linked: dict[str, str]) -> dict[str, str]:
    """Each module in a scope of its own, after those that it imports."""
    if name not in linked:
        source = files[f"{name}.js"]
        for _, needed in _IMPORT.findall(source):
            _link(needed, files, linked)
        exports = ", ".join(export for _, export in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = $\2;", source))
        linked[name] = f"const ${name} = (() => {{\n{body}return {{ {exports} }};\n}})();\n"
    return linked


def _allowed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def page_of(data: dict[str, Any]) -> str:
    """All in ASCII, so that no terminal's or mailer's encoding can break its hashes."""
    files = static_files()
    script = "".join(_link("snapshot", files, {}).values())
    script = re.sub(r"[^\0-\x7f]", lambda found: f"\\u{{{ord(found[0]):x}}}", script)
    style = "".join(files[name] for name in STYLES)
    style = re.sub(r"[^\0-\x7f]", lambda found: f"\\{ord(found[0]):06x}", style)
    policy = (
        f"default-src 'none'; script-src {_allowed(script)}; style-src {_allowed(style)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    inert = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>trio-supervisor</title>
<style>{style}</style>
</head>
<body>
<main id="page"><noscript>This page needs JavaScript to draw the run.</noscript></main>
<script type="application/json" id="data">{inert}</script>
<script type="module">{script}</script>
</body>
</html>
"""
