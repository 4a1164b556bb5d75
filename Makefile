PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench calibrate fuzz

demo: .venv/.core
	$(BIN)/evalferry export examples -o out
	$(BIN)/evalferry compare out
	$(BIN)/evalferry report out -o out/report.html

test: .venv/.test
	$(BIN)/python -m pytest

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src

bench: .venv/.test
	$(BIN)/python benchmarks/speed.py

calibrate: .venv/.core
	$(BIN)/python benchmarks/calibration.py

fuzz: .venv/.test
	$(BIN)/python tests/support/fuzzing.py 300

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[$*]'
	touch $@
