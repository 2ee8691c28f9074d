"""Spans, metrics, logs and the dashboard."""

from telemetry._setup import setup

__all__ = ["setup"]
