PYTHON ?= python3
BIN := .venv/bin
N ?= 150
SEED ?= 0
PIP := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint codes bench calibrate mutants fuzz lowest real-server

demo: .venv/.core
	$(BIN)/evalferry export examples/guardbench examples/agentlens -o out
	$(BIN)/evalferry compare out
	$(BIN)/evalferry report out -o out/report.html

# Many tests start a process, which is quicker once the source is compiled.
test: .venv/.test
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports --no-cache

codes: .venv/.core
	$(BIN)/python tests/support/codes_page.py

bench: .venv/.bench
	$(BIN)/python benchmarks/speed.py

calibrate: .venv/.core
	$(BIN)/python benchmarks/calibration.py

mutants: .venv/.mutants
	$(BIN)/python benchmarks/mutants.py --count $(N) --seed $(SEED)

fuzz: .venv/.test
	$(BIN)/python tests/support/fuzzing.py 300

real-server: .venv/.bench
	$(BIN)/python benchmarks/real_server.py

lowest: | $(BIN)/python
	$(BIN)/python tests/support/lowest.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP) -e .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP) -e '.[$*]'
	touch $@
