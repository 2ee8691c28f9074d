"""`supervisor chat`: a conversation over a folder of documents, or with any agent."""

import argparse
import os
from pathlib import Path

from subagents import Example, ReAct
from subagents._values import as_text
from supervisor._runtime import Runtime
from supervisor.cli import _options as options
from supervisor.cli._load import load_agent, source_of
from supervisor.cli._report import report
from supervisor.cli._running import follow_and_ask
from supervisor.cli._terminal import Terminal


def add_commands(commands: options.Commands) -> None:
    parser = commands.add("chat", _chat, "talk to your agent, or ask about a folder of documents")
    parser.add_argument(
        "about", metavar="FOLDER|FILE.py[:NAME]", help="documents, or your own agent"
    )
    parser.add_argument("--conversation", metavar="ID", help="carry an earlier chat on")
    options.add_inputs(parser)
    options.add_running(parser)
    options.add_budget(parser, "budget for each question")


def _librarian() -> ReAct[str]:
    """Return the built-in agent that answers questions about a folder."""
    from subagents.tools import lookup, search

    found = "[hours] The office opens at 8:30 and closes at 17:00."
    steps = [
        {
            "why": "I will search.",
            "tool": "search",
            "args": {"query": "office opens"},
            "result": found,
        }
    ]
    return ReAct(
        "librarian",
        "Answers questions from a folder of documents.",
        instructions="Search before you answer. Name the document. If it is not there, say so.",
        tools=[search, lookup],
        examples=[Example("When does the office open?", steps, "At 8:30 (hours).")],
    )


async def _chat(args: argparse.Namespace, terminal: Terminal) -> int:
    options.export_model(args.model)
    inputs, budget = options.inputs_of(args), options.budget_of(args)
    is_folder = Path(args.about).is_dir()
    if not is_folder and ".py" not in args.about:
        raise ValueError(f"{args.about} is not a folder. Give a folder of documents, or FILE.py.")
    agent = _librarian() if is_folder else load_agent(args.about)
    if is_folder:
        inputs["folder"] = str(Path(args.about).resolve())
    conversation = args.conversation or f"chat-{os.urandom(3).hex()}"
    status = 0
    async with options.engine_of(args, create=True) as engine:
        if not is_folder:
            engine.origin.source = source_of(args.about, agent)
        terminal.note(f"Ask away; Ctrl-D ends. To come back: --conversation {conversation}")
        while (
            question := await terminal.ask("\n> " if terminal.is_interactive else "")
        ) is not None:
            if question in ("exit", "quit"):
                break
            if question:
                run_id = await Runtime(engine).start(
                    agent, question, inputs=inputs or None, conversation=conversation, budget=budget
                )
                result = await follow_and_ask(engine, run_id, args, terminal)
                if result.status == "done" and not (
                    args.json or result.missing or result.conflicts
                ):
                    terminal.out(as_text(result.to_json()["output"]))
                else:
                    status = report(result, args, terminal) or status
    return status
