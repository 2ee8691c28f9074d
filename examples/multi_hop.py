"""Answer a question that takes more than one document, with `search`, `lookup` and `finish`.

    supervisor run examples/multi_hop.py "Where was the author of The Salt Orchard born?" \
        --input folder=examples/library

The library and the worked examples are made up. `grounded=True` sends back any answer whose
names and figures are in no passage that the agent read.
"""

from subagents import Example, ReAct
from subagents.tools import lookup, search

two_searches = Example(
    "In which city did the designer of the Wren Bridge die?",
    [
        {
            "why": "I need the designer of the Wren Bridge.",
            "tool": "search",
            "args": {"query": "Wren Bridge"},
            "result": "Wren Bridge (page 1): The Wren Bridge was designed by Tomas Ilves in 1902.",
        },
        {
            "why": "Now I need where Tomas Ilves died.",
            "tool": "search",
            "args": {"query": "Tomas Ilves"},
            "result": "Tomas Ilves (page 1): Tomas Ilves was an engineer. He died in Marlow Bay.",
        },
    ],
    "Marlow Bay",
)
search_then_lookup = Example(
    "In what year was the band that recorded Paper Tides formed?",
    [
        {
            "why": "I need the band that recorded Paper Tides.",
            "tool": "search",
            "args": {"query": "Paper Tides"},
            "result": "Paper Tides (page 1): Paper Tides is an album by the Low Lanterns.",
        },
        {
            "why": "Now I need when the Low Lanterns formed.",
            "tool": "lookup",
            "args": {"keyword": "Low Lanterns"},
            "result": "1. Low Lanterns (page 1): The Low Lanterns formed in 1987.\nNo more.",
        },
    ],
    "1987",
)

researcher = ReAct(
    "researcher",
    "Answers questions from a folder of documents.",
    instructions="Find one fact at a time. Answer in a few words.",
    tools=[search, lookup],
    examples=[two_searches, search_then_lookup],
    grounded=True,
    max_steps=7,
)
