PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
# Without cached bytecode, every process that a test starts would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint compile test-lowest test-gpu format docs tutorials bench

demo: .venv/.core
	$(BIN)/unbraid demo

test: .venv/.dev
	$(MAKE) --no-print-directory --jobs 2 lint compile
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Importing the tests caches their bytecode and the kernels, which each worker would compile for itself.
compile: .venv/.dev
	$(BIN)/pytest -qqq --collect-only

# With the oldest release of each library that pyproject.toml allows. TORCH=2.13.0 overrules that one.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	sed -n '/^dependencies/,/^dev /p' pyproject.toml | grep -oE '"[a-z0-9-]+>=[0-9.]+"' | tr -d '"' \
		| sed -e 's/>=/==/' $(if $(TORCH),-e 's/^torch==.*/torch==$(TORCH)/') > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/lowest.txt --editable '.[dev]'
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest -q --numprocesses auto --maxprocesses 4 $(TESTS)

# Needs a CUDA build of torch in .venv. It ends within 8 minutes, with its figures in gpu-results/.
test-gpu: .venv/.dev
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU.')"
	mkdir -p gpu-results
	timeout 200 $(BIN)/pytest -q -k "cuda or triton" > gpu-results/tests.txt; passed=$$?; \
	timeout 270 $(BIN)/python benchmarks/losses.py --device cuda > gpu-results/losses.md; timed=$$?; \
	cat gpu-results/*; [ $$passed$$timed = 00 ]

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# The manual, in site/. It runs no tutorial and no experiment, and needs no network once installed.
docs: .venv/.docs
	$(BIN)/python docs/tables.py
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet --doctree-dir build/doctrees docs site

# Runs them on the example data, which is downloaded, and keeps their output in docs/tutorials.
tutorials: .venv/.docs
	$(BIN)/python docs/run_tutorials.py

# make bench DATA=folder adds the real recordings. torch-mist pins NumPy below 2, but runs.
bench: .venv/.bench
	$(PIP) --no-deps torch-mist
	$(BIN)/python benchmarks/losses.py
	$(BIN)/python benchmarks/recovery.py
	$(BIN)/python benchmarks/lifelike.py
	$(BIN)/python benchmarks/holes.py
	$(BIN)/python benchmarks/alarms.py $(DATA)
	$(BIN)/python benchmarks/trust.py $(DATA)
	$(BIN)/python benchmarks/uses.py $(DATA)
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python benchmarks/waiting.py
	$(BIN)/python benchmarks/race.py
	$(BIN)/python benchmarks/ablation.py $(DATA)
	$(BIN)/python benchmarks/information.py --not-gaussian --peers KSG
	$(BIN)/python benchmarks/information.py
	$(if $(DATA),$(BIN)/python benchmarks/blinks.py $(DATA))
	$(if $(DATA),$(BIN)/python benchmarks/recordings.py $(DATA))

.venv/.core: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.dev .venv/.docs .venv/.bench: .venv/.%: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[$*]'
	touch $@ .venv/.core
