PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow lint bench dist

demo: $(VENV)/.installed-test
	@$(BIN)/igspark score examples/loans.csv --label approved --rank-by info_gain

test: $(VENV)/.installed-test
	$(BIN)/pytest

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -m slow

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(CASES)

# A zip, because Spark puts no wheel on the path of its Python workers.
dist:
	mkdir -p dist
	rm -f dist/igspark.zip
	$(PYTHON) -m zipfile -c dist/igspark.zip igspark
	cp jobs/*.py dist/

$(VENV)/.installed-%: pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
