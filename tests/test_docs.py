"""The code in the docs runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

from tests.model_server import ModelServer
from tests.support import ROOT, plan, step

PAGES = sorted((ROOT / "docs").glob("*.md"))


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


def run_page(page, folder, **env):
    (folder / "page.py").write_text(code_of(page), "utf-8")
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **env}
    command = [sys.executable, "page.py"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda p: p.name)
def test_a_pages_code_runs(page, tmp_path):
    run_page(page, tmp_path)


def test_the_readmes_code_runs_against_a_scripted_server(tmp_path):
    dispatch = '<tool_call>{"name": "billing", "arguments": {"task": "Refund 17."}}</tool_call>'
    steps = plan(
        step("E1", "find_order", {"number": "17"}),
        step("E2", "refund", {"number": "17", "amount": "#E1.total"}),
    )
    with ModelServer(dispatch, steps) as server:
        printed = run_page(ROOT / "README.md", tmp_path, OPENAI_BASE_URL=server.url)
    assert printed.startswith("waiting_for_human") and "'amount': 89" in printed


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text("utf-8")):
        text = (page.parent / file if file else page).read_text("utf-8").lower()
        headings = [re.sub(r"[^\w -]", "", line) for line in re.findall(r"^#+ (.*)", text, re.M)]
        assert anchor in [heading.replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_the_source_files_that_a_page_names_exist(page):
    named = r"`((?:supervisor|subagents|telemetry|tests|benchmarks)/[\w./]*)`"
    assert [f for f in re.findall(named, page.read_text("utf-8")) if not (ROOT / f).exists()] == []
