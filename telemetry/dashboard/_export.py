"""One run as a single file, drawn by the dashboard's own modules."""

import base64
import hashlib
import json
import re
from typing import Any

from telemetry.dashboard import _files


def _allowed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def page_of(data: dict[str, Any]) -> str:
    """All in ASCII, so that no terminal's or mailer's encoding can break its hashes."""
    script, style = _files.script("snapshot"), _files.style()
    script = re.sub(r"[^\0-\x7f]", lambda found: f"\\u{{{ord(found[0]):x}}}", script)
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
