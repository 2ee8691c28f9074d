"""Who gets the aids for tiny models.

Enforcing a schema keeps any model to the tools and fields that exist. The aids go further, and
decide things for a model that cannot: they fix a plan's shape, cap its length and withhold tools.
They would hold a capable model back.
"""

from subagents._core.model import Model


def gets_aids(model: Model) -> bool:
    return model.constrained and model.aids
