PYTHON ?= python3
BIN := .venv/bin
QUESTION ?= In which town was the designer of the Harrowgate Light born?

.PHONY: demo test lint install

demo: .venv/local
	$(BIN)/bethink ask "$(QUESTION)" --docs demo --model local 2>&1

test: lint
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/local

.venv/local: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[local,pdf]"
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[local,pdf,dev]"
	@touch $@ .venv/local

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("bethink needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }
