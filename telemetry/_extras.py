"""The command that installs an extra, for the message that says that one is missing.

It names the extra's own packages, and so works however this one was installed. A test compares the
lists with pyproject.toml.
"""

EXTRAS = {
    "dashboard": ["hypercorn[trio]>=0.17", "starlette>=0.46"],
    "documents": [
        "liteparse>=2.18",
        "lxml>=5.3",
        "pypdfium2>=5.0",
        "python-calamine>=0.12",
        "python-docx>=1.1",
        "striprtf>=0.0.35",
    ],
    "local": [
        "xllamacpp>=2026.10",
        "gguf>=0.18",
        "huggingface-hub>=1.0",
        "numpy>=1.26",
        "tqdm>=4.42.1",
    ],
    "mcp": ["mcp>=2.4,<3"],
    "otlp": ["opentelemetry-exporter-otlp-proto-http>=1.30"],
    "postgres": ["psycopg[binary]>=3.2.1"],
    "prices": ["genai-prices>=0.4"],
    "testing": ["hypothesis>=6.130"],
}


def install_command(extra: str) -> str:
    # Double quotes are the only kind that every shell understands.
    return " ".join(["pip install", *(f'"{package}"' for package in EXTRAS[extra])])
