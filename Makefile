PYTHON ?= python3
SEED ?= 0
BIN := .venv/bin
INTERFACES := $(wildcard msg/* srv/* action/* interfaces/*/*/* cmake/*) CMakeLists.txt

.PHONY: demo test lint setup

demo: setup
	@$(BIN)/cr-ros demo seed:=$(SEED)

test: setup
	@scripts/system-packages test
	scripts/isolated $(BIN)/pytest $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/installed
	@scripts/system-packages run
	@$(BIN)/cr-ros data furniture > /dev/null
	@$(BIN)/cr-ros data model > /dev/null

.venv/installed: pyproject.toml setup.py constraints.txt $(wildcard requirements*.txt) $(INTERFACES)
	@PYTHON=$(PYTHON) scripts/system-packages build
	@echo "Installing into .venv and generating the ROS messages. This takes a few minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	@touch $@
