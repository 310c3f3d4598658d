PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow test-deployed lint bench dist

demo: $(VENV)/.installed-test
	@$(BIN)/igspark score examples/loans.csv --label approved --rank-by info_gain

test: $(VENV)/.installed-test
	$(BIN)/pytest

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -m slow

# Iceberg, Delta, S3, HDFS and YARN, on each Spark that Iceberg and Delta are built for.
test-deployed: .venv-spark3.5/.installed .venv-spark4.1/.installed
	.venv-spark3.5/bin/pytest -m slow tests/deployed
	.venv-spark4.1/bin/pytest -m slow tests/deployed

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench .venv-spark4.1/.installed
	$(BIN)/python -m benchmarks $(CASES)

# A zip, because Spark puts no wheel on the path of its Python workers.
dist:
	mkdir -p dist
	rm -f dist/igspark.zip
	$(PYTHON) -m zipfile -c dist/igspark.zip igspark
	cp jobs/*.py dist/

.venv-spark%/.installed: pyproject.toml
	test -d $(@D) || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet 'pyspark==$*.*' --editable '.[test]'
	touch $@

$(VENV)/.installed-%: pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
