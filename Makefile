ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
OLDEST_PYTHON ?= python3.10
OLDEST_TESTS ?= tests/models tests/backends tests/onnx tests/export tests/modelarts tests/workflows/test_trainer.py
LABEL_STUDIO_VERSION ?= 1.23.2
EXTRAS := mindspore,datasets,modelarts,server,annotate,tensorboard,bert4torch,dev
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Each name>=version becomes name==version.
LOWER_BOUNDS := sed -nE 's/^ +([[:alnum:]._-]+)(\[.*\])?>=([^,;]+).*/\1==\3/p' setup.cfg

.PHONY: demo quick test test-oldest test-label-studio lower-bounds lint

demo: .venv/.base
	$(BIN)/python -m recipes.iris --optimizer adam --output-dir runs/demo-iris --overwrite
	$(BIN)/python -m recipes.ner --output-dir runs/demo-ner --overwrite
	$(BIN)/python -m recipes predict runs/demo-iris --text 5.1,3.5,1.4,0.2
	$(BIN)/python -m recipes predict runs/demo-ner --text "Ada Lovelace joined Orion Labs in Oslo."

quick: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow" --quiet

# Three for two cores, since the launchers' tests mostly wait.
test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal

test-oldest: .venv-oldest/.dev
	.venv-oldest/bin/python -m pytest $(OLDEST_TESTS)

test-label-studio: .venv/.dev
	$(PYTHON) -m venv .venv-label-studio
	.venv-label-studio/bin/python -m pip install --quiet label-studio==$(LABEL_STUDIO_VERSION)
	RECIPES_LABEL_STUDIO=.venv-label-studio/bin/label-studio $(BIN)/python -m pytest tests/inference/test_real_label_studio.py

lower-bounds:
	@$(LOWER_BOUNDS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.base: setup.cfg constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

.venv/.dev: setup.cfg constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) ".[$(EXTRAS)]"
	touch $@ .venv/.base

.venv-oldest/bin/python:
	$(OLDEST_PYTHON) -m venv .venv-oldest

.venv-oldest/.dev: setup.cfg | .venv-oldest/bin/python
	$(LOWER_BOUNDS) > .venv-oldest/constraints.txt
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/constraints.txt --editable ".[$(EXTRAS)]"
	touch $@
