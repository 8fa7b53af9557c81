BIN := .venv/bin
# uv finds the Python that .python-version names, whatever python3 is, or else downloads it.
UV := .venv-uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode
MARKED := not slow

.PHONY: setup demo dev test test-slow pytest lint benchmarks gpu

$(UV):
	python3 -m venv .venv-uv
	.venv-uv/bin/pip install --quiet --disable-pip-version-check uv

%/.python-version: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed $*
	cp $< $@

.venv/.running: pyproject.toml .venv/.python-version
	$(INSTALL) --python .venv --editable .
	touch $@

.venv/.developing: pyproject.toml .venv/.python-version
	$(INSTALL) --python .venv --editable '.[dev,ray,s3]'
	touch $@ .venv/.running

.venv-benchmarks/.installed: pyproject.toml benchmarks/overrides.txt .venv-benchmarks/.python-version
	$(INSTALL) --python .venv-benchmarks --override benchmarks/overrides.txt --editable '.[benchmarks,dev,s3]'
	touch $@

# Only for checking the page's modules: running covey needs no Node.
node_modules/.installed: package.json
	npm install --engine-strict --no-package-lock --no-audit --no-fund
	touch $@

setup: .venv/.developing

benchmarks: .venv-benchmarks/.installed

# A GPU host's own Python will do, if it has covey and transformers: make gpu PYTHON=python3
gpu: $(if $(PYTHON),,benchmarks)
	$(or $(PYTHON),.venv-benchmarks/bin/python) -m pytest tests/test_gpu.py
	$(or $(PYTHON),.venv-benchmarks/bin/python) -m benchmarks.gpu

demo: .venv/.running
	$(BIN)/covey demo

dev: .venv/.running
	DAGSTER_HOME="$$($(BIN)/python -c 'from covey.pipelines.instance import dagster_home; print(dagster_home())')" \
		$(BIN)/dagster dev --workspace workspace.yaml

lint: setup node_modules/.installed
	npm run --silent lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Side by side: the type checker would leave a core idle for minutes.
test: setup
	$(MAKE) --jobs 2 lint pytest

test-slow:
	$(MAKE) pytest MARKED=slow

pytest: setup
	$(BIN)/python -m compileall -q src/covey ops assets pipelines
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder -m '$(MARKED)'
