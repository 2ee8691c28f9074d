PYTHON ?= python3
MODEL ?= $(or $(SUPERVISOR_MODEL),local:HuggingFaceTB/SmolLM2-135M-Instruct)
BIN := .venv/bin

.PHONY: demo test lint bench programs

demo: .venv/demo
	$(BIN)/supervisor run examples/contract_review.py "Review this contract." \
		--input document=examples/sample_contract.txt --model $(MODEL)
	@echo "To see this run in a browser: $(BIN)/supervisor dashboard"

test: .venv/dev programs
	@$(BIN)/python -m compileall -q supervisor subagents telemetry
	$(BIN)/pytest -n 2 -q -rs

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Beside five other frameworks, installed under .tools/peers/. ARGS=--write updates the docs.
bench: .venv/demo
	$(BIN)/python -m benchmarks.peers $(ARGS)

# Real servers that some tests run against. Without one, its tests are skipped and say why.
programs:
	@bash .ci/programs

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[all]"
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	@touch $@ .venv/demo
