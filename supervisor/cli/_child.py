"""The process in which the dashboard has a run carried on.

Standard input has the store and the action, as JSON, since a command line could not hold all that a
person may type. Once the action is stored, standard output gets the id of the run that goes on.
"""

import argparse
import json
import os
import sys

from supervisor._runtime import Runtime
from supervisor.cli import _options as options
from supervisor.cli._actions import Action
from supervisor.cli._main import execute
from supervisor.cli._report import report
from supervisor.cli._running import adopt
from supervisor.cli._terminal import Terminal


async def _carry_on(args: argparse.Namespace, terminal: Terminal) -> int:
    async with options.engine_of(args) as engine:
        action, runtime = Action(**args.action), Runtime(engine)
        await adopt(engine, action.run, to_fork=action.name == "fork")
        result = await action.take(runtime)
        terminal.out(result.run_id)
        if engine.is_executing(result.run_id):
            result = await runtime.wait(result.run_id)
        return report(result, args, terminal)


if __name__ == "__main__":
    given = json.load(sys.stdin)
    model = given["action"]["text"].strip() if given["action"]["name"] == "fork" else None
    log = os.environ.get("SUPERVISOR_LOG")
    sys.exit(
        execute(argparse.Namespace(command=_carry_on, json=False, model=model, log=log, **given))
    )
