PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
CYTHON := $(shell find src -name '*.pyx' -o -name '*.pxd')
COMPILED := pyproject.toml setup.py $(CYTHON)

.PHONY: demo test test-slow lint docs benchmark clean

demo: .venv/installed
	$(BIN)/xcore demo --out demo --overwrite

test: .venv/has-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

test-slow: .venv/has-test
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(CYTHON)
	$(BIN)/mypy

docs: .venv/has-docs
	$(BIN)/mkdocs build --strict --quiet

benchmark: .venv/has-peers
	mkdir -p build
	$(BIN)/pytest benchmarks --benchmark-json=build/benchmarks.json

clean:
	rm -rf .venv build demo site src/*.egg-info src/xcore/kernels/_avx*
	find src -name '*.so' -delete

.venv/installed: $(COMPILED)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# Extras go on top of that install, without compiling again.
.venv/has-%: .venv/installed
	$(BIN)/python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['$*'], sep='\n')" > .venv/$*.txt
	$(BIN)/pip install --quiet --requirement .venv/$*.txt
	touch $@
