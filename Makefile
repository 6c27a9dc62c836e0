# Each target does its own set-up. PYTHON must be 3.11 or newer, and `lint` needs Node.js 20 or newer.
PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test test-slow lint docs check-wheel

demo: $(VENV)/.installed
	$(VENV)/bin/raterseg demo

test: $(VENV)/.installed-dev
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: $(VENV)/.installed-dev
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 -m slow

lint: $(VENV)/.installed-dev node_modules/.package-lock.json
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	npx eslint --no-error-on-unmatched-pattern src eslint.config.js
	npx tsc --checkJs

docs: $(VENV)/.installed-dev
	$(VENV)/bin/python .ci/gather_docs.py
	$(VENV)/bin/zensical build --strict --clean

check-wheel: $(VENV)/.installed-dev
	$(VENV)/bin/python .ci/check_install.py

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --editable ".[dev]"
	$(VENV)/bin/pip install --no-deps monailabel==0.8.5  # the tests need its client alone
	touch $@ $(VENV)/.installed
