PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: bench demo docs install lint quick-tests test

demo: install
	@$(BIN)/seqbench run quickstart --airflow --out results/quickstart

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(BIN)/python -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Side by side, as mypy would leave a core idle for minutes.
test: install
	@$(MAKE) --no-print-directory --jobs 2 --output-sync lint quick-tests

quick-tests: install
	$(BIN)/pytest --quiet --numprocesses 2

bench: install
	$(BIN)/python -m tests.speed $(SUITES)

docs: install
	$(BIN)/python -m tests.settings_page
