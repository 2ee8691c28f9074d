"""Testing agents with no network and no waiting."""

from supervisor.testing._scripted import ScriptedModel

__all__ = ["ScriptedModel"]
