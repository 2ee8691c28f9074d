"""The package installs as the docs and the messages say, and works outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from telemetry._extras import EXTRAS
from tests.model_server import ModelServer
from tests.support import ROOT, plan, step
from tests.test_docs import PAGES, code_of

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
DECLARED = PROJECT["optional-dependencies"]
PACKAGES = ("supervisor", "subagents", "telemetry")


def test_a_message_names_what_its_extra_installs():
    assert {name: DECLARED[name] for name in DECLARED.keys() - {"all", "dev"}} == EXTRAS


def test_no_install_command_names_this_package_or_an_extra_that_it_lacks():
    sources = [file for name in (*PACKAGES, "examples") for file in (ROOT / name).rglob("*.py")]
    text = "\n".join(file.read_text("utf-8") for file in [ROOT / "README.md", *PAGES, *sources])
    assert re.findall(r"trio-supervisor\[|install\W+trio-supervisor", text) == []
    extras = set(",".join(re.findall(r'pip install "\.\[([\w,]+)\]"', text)).split(","))
    assert {"all"} <= extras <= DECLARED.keys()


def run(*command, cwd, status=0, **env):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | env
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_with_no_extras_it_runs_the_readmes_example(tmp_path, source):
    uv, copy = (sys.executable, "-m", "uv"), tmp_path / "copy"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(*uv, "build", "--wheel", cwd=copy)
        [target] = copy.glob("dist/*.whl")
    else:
        for words in ("init", "add .", "-c user.name=test -c user.email=t@example.com commit -m a"):
            run("git", *words.split(), cwd=copy)
        target = f"git+{copy.as_uri()}"
    run(*uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run(*uv, "pip", "install", "--python", "env", target, cwd=tmp_path)
    shutil.rmtree(copy)

    (tmp_path / "desk.py").write_text(code_of(ROOT / "README.md").partition("result =")[0], "utf-8")
    dispatch = '<tool_call>{"name": "billing", "arguments": {"task": "Refund 17."}}</tool_call>'
    steps = plan(step("E1", "refund", {"number": "17", "amount": 89}))
    command = tmp_path / "env" / "bin" / "supervisor"
    with ModelServer(dispatch, steps, "Refunded 89.") as server:
        place = {"cwd": tmp_path, "OPENAI_BASE_URL": server.url}
        asked = run(command, "run", "desk.py:desk", "Refund 89 on order 17.", status=3, **place)
        approval = re.findall(r"supervisor (approve .*)", asked)[0].split()
        assert "Refunded 89." in run(command, *approval, **place)
    assert list(tmp_path.glob("env/lib/*/site-packages/telemetry/dashboard/static/*.html"))
