"""The `supervisor` command."""

from supervisor.cli._main import main

__all__ = ["main"]
