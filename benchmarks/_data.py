"""The public data that benchmarks read, from beside the checkout."""

import json
import sys
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(relative):
    if not (SHARED / relative).exists():
        sys.exit(f"This benchmark reads ../shared/{relative}, which is absent.")
    return SHARED / relative


def rows(relative):
    return [json.loads(line) for line in shared(relative).read_text("utf-8").splitlines()]
