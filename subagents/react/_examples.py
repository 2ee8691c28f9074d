"""The worked runs that a constrained model is shown when its agent has none of its own.

They are about dragons so that they overlap with no real agent's work. The model cannot call their
tools, since those are not in its schema.
"""

from subagents._core.agent import Example

_ELSEWHERE = "(An example, with other tools.)"

ACTING = [
    Example(
        f"{_ELSEWHERE} Feed Ashwing all it can eat, provided that it is grumpy.",
        [
            {
                "why": "I must look up its mood and its appetite.",
                "tool": "get_dragon",
                "args": {"name": "Ashwing"},
                "result": {"name": "Ashwing", "mood": "grumpy", "appetite": 7},
            },
            {
                "why": "It is grumpy, so the condition holds.",
                "tool": "feed",
                "args": {"name": "Ashwing", "sheep": 7},
                "result": "Fed.",
            },
        ],
        "Ashwing was grumpy, so I fed it 7 sheep.",
    ),
    Example(
        f"{_ELSEWHERE} Wake Cinder if it is sleepy.",
        [
            {
                "why": "I must look up its mood.",
                "tool": "get_dragon",
                "args": {"name": "Cinder"},
                "result": {"name": "Cinder", "mood": "playful", "appetite": 3},
            }
        ],
        "Cinder is playful, not sleepy, so I did not wake it.",
    ),
]

DISPATCHING = [
    Example(
        f"{_ELSEWHERE} Wake Cinder if it is sleepy, and tell me how tall the east tower is.",
        [
            {
                "why": "Dragons are for stable.",
                "tool": "stable",
                "args": {"task": "Wake Cinder if it is sleepy."},
                "result": "Cinder is playful, so it was not woken.",
            },
            {
                "why": "Towers are for mason.",
                "tool": "mason",
                "args": {"task": "Tell me how tall the east tower is."},
                "error": "E1 measure failed: There is no east tower. (step_failed)",
            },
        ],
        "Cinder is playful, so it was not woken. There is no east tower, so I have no height for "
        "it.",
    )
]
