# Every target sets up what it needs in .venv. Choose an interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo cluster quick test lint bench parser pins

demo: .venv/installed
	$(BIN)/hitherto check examples/code_review/review.cpl examples/code_review/failure_seen.jsonl
	$(BIN)/hitherto verify examples/code_review/review.py
	@mkdir -p build
	$(BIN)/hitherto run examples/code_review/review.py --input task="fix the parser" --ledger build/demo.db

cluster: .venv/installed-cluster
	$(BIN)/hitherto cluster examples/code_review/review.py --input task="fix the parser"

quick: .venv/installed-dev
	$(BIN)/python -m pytest --quick --numprocesses 2 --dist worksteal

test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	for folder in $(sort $(dir $(wildcard examples/*/*.py))); do $(BIN)/mypy $$folder*.py || exit 1; done
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(ONLY)

# After a change to the grammar of guards.
parser: .venv/installed
	$(BIN)/python -c 'from hitherto_spec.guards import lalr; lalr.write()'

# Needs uv.
pins:
	uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements-dev.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(INSTALL) --constraint requirements-dev.txt --editable .
	@touch $@

.venv/installed-cluster: .venv/installed
	$(INSTALL) --constraint requirements-dev.txt --editable '.[postgres,temporal]'
	@touch $@

.venv/installed-dev: .venv/installed
	$(INSTALL) --requirement requirements-dev.txt
	@touch $@

.venv/installed-bench: .venv/installed-dev benchmarks/requirements.txt
	$(INSTALL) --requirement benchmarks/requirements.txt
	@touch $@
