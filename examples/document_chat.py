"""Follow-up questions over a folder of documents.

    python examples/document_chat.py examples/library "Who built it?" "And when?"

Each question is a run of one conversation, so it sees the earlier questions and their answers.
`supervisor chat FOLDER` does the same at a prompt. The model is SUPERVISOR_MODEL, or the local one.
"""

import sys

import trio

from subagents import ReAct
from subagents.tools import lookup, search
from supervisor import open_runtime

reader = ReAct(
    "reader",
    "Answers questions from a folder of documents.",
    instructions="Search first. Answer in a sentence, or say that the documents do not tell.",
    tools=[search, lookup],
)


async def chat(folder, questions, model=None):
    async with open_runtime(model=model) as runtime:
        for question in questions:
            result = await runtime.run(
                reader, question, inputs={"folder": folder}, conversation="chat"
            )
            print(f"> {question}\n{result.error.message if result.error else result.output}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    trio.run(chat, sys.argv[1], sys.argv[2:])
