"""Saving one run as a single HTML file, which the dashboard's own scripts draw."""

import base64
import hashlib
import json
import re
from typing import Any

from telemetry.dashboard import _files


def _csp_hash(text: str) -> str:
    """Return the hash by which a content security policy allows this inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def page_of(data: dict[str, Any]) -> str:
    """Return a self-contained HTML page that shows a run's data.

    It is all ASCII, so that re-encoding by a terminal or a mail program cannot break the hashes in
    its content security policy.
    """
    script, style = _files.script("snapshot"), _files.style()
    script = re.sub(r"[^\0-\x7f]", lambda found: f"\\u{{{ord(found[0]):x}}}", script)
    style = re.sub(r"[^\0-\x7f]", lambda found: f"\\{ord(found[0]):06x}", style)
    policy = (
        f"default-src 'none'; script-src {_csp_hash(script)}; style-src {_csp_hash(style)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # Escaping "<" stops the data from closing its script element.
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
