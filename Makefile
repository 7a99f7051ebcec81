PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint

demo: .venv/.base
	$(BIN)/python -m recipes.iris --optimizer adam --output-dir runs/demo-iris --overwrite
	$(BIN)/python -m recipes.ner --output-dir runs/demo-ner --overwrite
	$(BIN)/python -m recipes predict runs/demo-iris --text 5.1,3.5,1.4,0.2
	$(BIN)/python -m recipes predict runs/demo-ner --text "Ada Lovelace joined Orion Labs in Oslo."

# Three for two cores, since the launchers' tests mostly wait.
test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) ".[mindspore,datasets,modelarts,tensorboard,bert4torch,dev]"
	touch $@ .venv/.base
