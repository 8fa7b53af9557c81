PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo dev test lint

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev,benchmarks,ray]'
	touch $@

setup: .venv/.installed

demo: setup
	$(BIN)/covey demo

dev: setup
	DAGSTER_HOME="$$($(BIN)/python -c 'from covey.pipelines.instance import dagster_home; print(dagster_home())')" \
		$(BIN)/dagster dev --workspace workspace.yaml

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
