PYTHON ?= python3
# The demo needs only the library; the tests need the tools and the extras too.
DEMO := .venv-demo
DEV := .venv
PYTEST := $(DEV)/bin/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow check

demo: $(DEMO)/installed
	$(DEMO)/bin/zsl train --out runs/demo --overwrite
	$(DEMO)/bin/zsl report runs/demo --out runs/demo/report.html --overwrite

test: $(DEV)/installed
	$(PYTEST) -m "not slow"

test-slow: $(DEV)/installed
	$(PYTEST) -m slow

check: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

$(DEMO)/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/pip install --quiet --editable .
	touch $@

$(DEV)/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/pip install --quiet --editable ".[dev,embed,sklearn]" $(EXTRA)
	touch $@
