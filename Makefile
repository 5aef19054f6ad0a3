PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
# Without cached bytecode, every process that a test starts would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-gpu format docs bench

demo: .venv/.core
	$(BIN)/unbraid demo

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4

# Needs a CUDA build of torch in .venv.
test-gpu: .venv/.dev
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU.')"
	$(BIN)/pytest -q -k "cuda or triton"

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: .venv/.core
	$(BIN)/python docs/build.py

# make bench DATA=folder adds the real recordings. torch-mist pins NumPy below 2, but runs.
bench: .venv/.bench
	$(PIP) --no-deps torch-mist
	$(BIN)/python benchmarks/losses.py
	$(BIN)/python benchmarks/recovery.py
	$(BIN)/python benchmarks/race.py
	$(BIN)/python benchmarks/information.py
	$(if $(DATA),$(BIN)/python benchmarks/recordings.py $(DATA))

.venv/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.core
	$(PIP) --editable '.[$*]'
	touch $@
