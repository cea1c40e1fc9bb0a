PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo lint pytest test quick docs reference leaderboards gpu-check lowest newest

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("ordbench needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: install
	@$(BIN)/ordbench demo

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: install
	$(PYTEST)

test: lint pytest

quick: install
	$(PYTEST) -m 'not slow'

docs: install
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site
	cp site/README.html site/index.html
	@echo Open site/index.html

reference: install
	$(BIN)/python docs/generate.py

leaderboards: install
	for track in $$(ls ordbench/benchmark/published); do \
		$(BIN)/ordbench benchmark table --track $$track --out reports/$$track --overwrite || exit; done

# It installs nothing, so that it also runs on a GPU machine without Ray or MLflow.
gpu-check:
	$(firstword $(wildcard $(BIN)/python) $(PYTHON)) -m perf.gpu_check $(FLAGS)

# The lowest, or the newest, versions that pyproject.toml permits, in an environment of their own.
# torchvision is named because its newest release, which timm would bring, needs a new torch.
lowest: RESOLUTION := lowest-direct
newest: RESOLUTION := highest
lowest newest: install
	$(BIN)/uv venv --clear --python $(BIN)/python .venv-$@
	$(BIN)/uv pip install --python .venv-$@ --resolution $(RESOLUTION) --editable '.[dicom]' \
		'torchvision>=0.20'
	$(BIN)/uv pip install --python .venv-$@ hypothesis pytest
	cd .venv-$@ && bin/ordbench demo
	.venv-$@/bin/pytest tests/cli/test_commands.py tests/bench/test_drivers.py tests/bench/test_search.py
