# Needs only Python 3.14 or later. Options for `raid serve` or pytest go in ARGS.
PYTHON ?= $(shell command -v python3.14 || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# The suite starts hundreds of processes, each of which would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint

run: .venv/requirements.installed
	@exec $(BIN)/raid serve $(ARGS)

test: .venv/requirements-dev.installed
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/requirements-dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/%.installed: %.txt pyproject.toml | $(BIN)/pip
	$(INSTALL) --requirement $<
	$(INSTALL) --no-deps --editable .
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.14 or later is needed: make PYTHON=python3.14" if sys.version_info < (3, 14) else 0)'
	$(PYTHON) -m venv .venv
