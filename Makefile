# Each target makes what it needs in .venv. Choose an interpreter with `make PYTHON=python3.13 VENV=.venv313 ...`.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-all lint docs bench gpu-compile gpu-check

demo: $(VENV)/has-demo
	$(BIN)/python examples/demo.py

# The workers fill the cores, and the threads of BLAS would only spin beside them. Half of the time goes on
# compiling, so everything is compiled at the solver's own level of optimisation.
test test-all: export OPENBLAS_NUM_THREADS = 1
test test-all: export XLA_FLAGS += --xla_backend_optimization_level=1
PYTEST = $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

test: $(VENV)/has-test
	$(PYTEST) -m "not slow" $(ARGS)

test-all: $(VENV)/has-test
	$(PYTEST) $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env docs build/docs

bench: $(VENV)/has-bench
	$(BIN)/python -m bench $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

.PRECIOUS: $(VENV)/has-%
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

# Needs Python 3.12 or later and about 6 GB for the CUDA libraries, but no GPU.
gpu-compile: $(VENV)/has-cuda
	$(BIN)/python -m bench.gpu_compile $(ARGS)

# Installs nothing: it uses the JAX that $(PYTHON) already has, so it runs with no network.
gpu-check:
	$(PYTHON) -m bench.gpu_check $(ARGS)
