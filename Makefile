# Each target does its own set-up, in .venv.
PYTHON ?= python3
TORCH ?= torch==2.13.0

BIN := .venv/bin
NATIVE := $(shell find csrc tests/native -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test lint bench sanitize-gpu

demo: .venv/installed
	$(BIN)/python -m examples.demo

test: lint
	$(BIN)/python -m pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

bench: .venv/installed
	$(BIN)/python -m benchmarks

# Needs a GPU. Without torch's caching allocator, an overrun cannot hide inside a larger block.
sanitize-gpu: .venv/installed
	for tool in memcheck racecheck; do \
		PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $$tool --error-exitcode 1 \
			--kernel-name kns=engage $(BIN)/python -m pytest -k 'cuda and matches_reference' || exit; \
	done

.venv/installed: pyproject.toml setup.py $(shell find csrc -type f)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install '$(TORCH)'
	$(BIN)/pip install -e '.[dev,faiss-cpu]'
	touch $@
