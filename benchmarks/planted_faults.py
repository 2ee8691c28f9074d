"""Plants faults in a copy of the runtime, one at a time, and shows that the kit catches each.

Only the kit's own tests of the framework are run, so no hand-written case does the catching.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENGINE = "supervisor/_engine"
LAYERS = f"{ENGINE}/layers"

# What is wrong, the file, and the text to replace there.
FAULTS = [
    (
        "the intent is not written",
        f"{LAYERS}/effects.py",
        "intent = await run.write(attempt.path, ours)",
        "intent = replace(ours, run_id=run.id, path=attempt.path)",
    ),
    (
        "effects are not deduplicated",
        f"{ENGINE}/effect_identity.py",
        'place = str(call.path) if tool.repeatable else ""',
        "place = str(call.path)",
    ),
    (
        "an effect in doubt is run again",
        f"{LAYERS}/effects.py",
        "if call.tool.idempotent and run.state",
        "if run.state",
    ),
    (
        "an effect is retried",
        f"{LAYERS}/tool.py",
        "if tool.idempotent or not tool.effect else 0",
        "if True else 0",
    ),
    (
        "paths are numbered by arrival",
        f"{ENGINE}/context.py",
        "        call = ToolCall(",
        '        self.arrived = getattr(self, "arrived", 0) + 1\n'
        '        path = self.path / f"call{self.arrived}"\n'
        "        call = ToolCall(",
    ),
    (
        "a nested approval is ignored",
        f"{LAYERS}/approval.py",
        "rule = call.tool.approval",
        "rule = call.caller.is_top and call.tool.approval",
    ),
    (
        "a rejection counts as an approval",
        f"{LAYERS}/approval.py",
        'if decision.verdict == "rejected":',
        "if False:",
    ),
    (
        "a replay asks the model again",
        f"{LAYERS}/replay.py",
        "if (stored := call.run.state.get(ModelReply, call.path)) is None:",
        "if (stored := None) is None:",
    ),
    (
        "a step runs after a failed one",
        "subagents/rewoo/_execution.py",
        'if parent.state in ("broken", "blocked"):',
        "if False:",
    ),
    (
        "the budget misses calls in flight",
        f"{LAYERS}/budget.py",
        "before = run.calls_begun.get(limit, _journaled(run, limit))",
        "before = _journaled(run, limit)",
    ),
    (
        "a run parks with a decision unread",
        "supervisor/journal/_memory.py",
        "if signals not in (None, run.signals):",
        "if False:",
    ),
    (
        "a resume starts a new trace",
        f"{LAYERS}/tracing.py",
        "parent if call.is_top else None",
        "None",
    ),
]


def kit(folder):
    """What the kit complains of, or None."""
    command = [sys.executable, "-m", "pytest", "-xq", "tests/supervisor/testing/test_framework.py"]
    environment = {**os.environ, "PYTHONPATH": str(folder), "RECOVERY_EXAMPLES": "1500"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode == 0:
        return None
    found = re.search(r"^E +((?:AssertionError|assert).*)", done.stdout, re.MULTILINE)
    if found is None:
        sys.exit(f"The tests broke, which is not a catch:\n{done.stdout[-3000:]}")
    return found[1][:150]


def main():
    missed = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in ("supervisor", "subagents", "telemetry", "tests"):
            shutil.copytree(ROOT / part, folder / part)
        shutil.copy(ROOT / "pyproject.toml", folder)
        if complaint := kit(folder):
            sys.exit(f"The kit complains with no fault planted: {complaint}")
        for what, file, old, new in FAULTS:
            source = (folder / file).read_text("utf-8")
            if source.count(old) != 1:
                sys.exit(f"{file} has changed; find a new place to plant: {what}.")
            (folder / file).write_text(source.replace(old, new), "utf-8")
            complaint = kit(folder)
            (folder / file).write_text(source, "utf-8")
            missed += complaint is None
            print(f"{what}: {complaint or 'MISSED'}", flush=True)
    print(f"{len(FAULTS) - missed} of {len(FAULTS)} caught")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
