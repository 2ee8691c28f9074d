PYTHON ?= python3
MODEL ?= $(or $(SUPERVISOR_MODEL),local:HuggingFaceTB/SmolLM2-135M-Instruct)
BIN := .venv/bin
LOCK := .ci/requirements.txt
BIOME := .ci/node_modules/.bin/biome
BIOME_CHECK := $(BIOME) check --config-path .ci/biome.jsonc --error-on-warnings telemetry/dashboard/static

.PHONY: demo quick test versions lint format reference lock bench programs

demo: .venv/demo
	$(BIN)/supervisor run examples/contract_review.py "Review this contract." \
		--input document=examples/sample_contract.txt --model $(MODEL)
	@echo "To see this run in a browser: $(BIN)/supervisor dashboard"

# Every test that tests/conftest.py does not mark as slow. It needs only the Python packages.
quick: .venv/dev
	@$(BIN)/python -m compileall -q supervisor subagents telemetry
	$(BIN)/pytest -n 2 -q -m "not slow" --timeout 120 $(ARGS)

test: .venv/dev programs
	@$(BIN)/python -m compileall -q supervisor subagents telemetry
	$(BIN)/pytest -n 2 -q -rs

# The tests on the oldest Python with the lowest bounds, and on the newest with the latest versions.
versions: .venv/dev programs
	bash .ci/versions $(ARGS)

lint: .venv/dev $(BIOME)
	$(BIN)/python .ci/check_lock.py
	$(BIN)/python .ci/reference.py --check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIOME_CHECK)

# Sorts imports and formats the Python, JavaScript and CSS.
format: .venv/dev $(BIOME)
	$(BIN)/ruff check --select I --fix-only .
	$(BIN)/ruff format .
	$(BIOME_CHECK) --write --linter-enabled=false

reference: .venv/dev
	$(BIN)/python .ci/reference.py

# Keeps each locked version that pyproject.toml still allows. ARGS=--upgrade takes the newest ones.
lock: | $(BIN)/python
	$(BIN)/python -m pip install -q "uv>=0.13"
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 \
		--custom-compile-command "make lock" -o $(LOCK) $(ARGS)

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

.venv/dev: pyproject.toml $(LOCK) | $(BIN)/python
	$(BIN)/python -m pip install -q --no-deps -r $(LOCK)
	$(BIN)/python -m pip install -q --no-deps -e .
	@touch $@ .venv/demo

$(BIOME): .ci/package.json .ci/package-lock.json
	@command -v npm >/dev/null || { echo "npm is missing. Install Node.js, and run this again."; exit 1; }
	npm ci --prefix .ci --no-audit --no-fund --loglevel error
	@touch $@
