PYTHON ?= python3
BIN := .venv/bin
QUESTION ?= In which town was the designer of the Harrowgate Light born?

# The tests start many processes, each of which would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-alfworld test-cluster test-install test-live test-slow lint install programs

demo: .venv/local
	$(BIN)/bethink ask "$(QUESTION)" --docs demo --model local --strategy auto 2>&1

# Many tests wait for a browser or a server, so even two cores have work for three processes.
test:
	@$(MAKE) --no-print-directory --jobs=2 lint programs
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# The tests of all that reads or writes a store are run again, on PostgreSQL.
STORE_TESTS := journal compat runtime/test_world.py runtime/test_durability.py \
	runtime/test_specialists.py strategies/test_lats.py strategies/test_reflexion.py \
	evals/test_evals.py train/test_export.py report cli/test_cli.py

test-cluster: .venv/dev programs
	@sh tests/install_servers.sh
	$(BIN)/pytest --postgres -m "not sqlite" --numprocesses 2 --dist loadfile \
		tests/cluster $(STORE_TESTS:%=tests/%)

test-slow: .venv/dev
	$(BIN)/pytest tests/slow --ignore tests/slow/test_alfworld.py --ignore tests/slow/test_install.py

test-install: .venv/dev
	$(BIN)/pytest tests/slow/test_install.py

test-alfworld: .venv/dev
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[alfworld]"
	$(BIN)/pytest tests/slow/test_alfworld.py

test-live: .venv/dev
	@test -n "$(MODELS)" || { echo 'Name the models, as in: make test-live MODELS="openai:NAME"'; exit 2; }
	BETHINK_LIVE="$(MODELS)" $(BIN)/pytest tests/live

docs: .venv-docs/installed
	.venv-docs/bin/python docs/site/build.py
	@echo "To read it: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/manual/site"

programs:
	@sh tests/install_programs.sh

lint: .venv/dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/local

.venv/local: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --editable ".[local,pdf]"
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check --editable ".[local,pdf,dev]"
	@touch $@ .venv/local

.venv-docs/installed: pyproject.toml
	$(PYTHON) -m venv .venv-docs
	.venv-docs/bin/python -m pip install --quiet --no-compile --disable-pip-version-check --editable ".[docs]"
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("bethink needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }
