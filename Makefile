# Each target does its own set-up, in .venv.
PYTHON ?= python3
TORCH ?= torch==2.13.0
# Processes that share the tests; 0 runs them in one.
WORKERS ?= auto

BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -n $(WORKERS) --maxprocesses 8 --dist worksteal
NATIVE := $(shell find csrc tests/native -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test test-fast lint bench sanitize-gpu

demo: .venv/installed
	$(BIN)/python -m examples.demo

# Each worker keeps its threads, so that the parallel kernels are tested, but must not spin on them.
test: lint
	OMP_WAIT_POLICY=passive $(PYTEST)

# Without what takes seconds, and without the tests that compile C++.
test-fast: .venv/installed
	OMP_NUM_THREADS=1 $(PYTEST) -m 'not slow' \
		-k 'not (host_threads or test_core or test_install or test_sanitizers)'

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

bench: .venv/installed
	$(BIN)/python -m benchmarks

# Needs a GPU.
sanitize-gpu: .venv/installed
	$(BIN)/python -m benchmarks.gpu_report --parts memcheck racecheck --minutes 60 --out runs/gpu_report

.venv/installed: pyproject.toml setup.py $(shell find csrc -type f)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install '$(TORCH)'
	$(BIN)/pip install -e '.[dev,faiss-cpu]'
	touch $@
