# DGL has wheels for Python 3.11 and 3.12 only. Name another interpreter with PYTHON=...
IS_SUPPORTED := -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null
PYTHON ?= $(shell for p in python3.11 python3.12 python3; do \
	$$p $(IS_SUPPORTED) && echo $$p && break; done)
BIN := .venv/bin

.PHONY: install demo test lint bench check-venv

install: .venv/installed

# An environment outlives its interpreter, and its scripts hold the path at which it was made.
check-venv:
	@test ! -e .venv || { $(BIN)/python $(IS_SUPPORTED) && test "$$($(BIN)/pip --version 2>/dev/null)"; } \
	|| { echo ".venv has no working Python 3.11 or 3.12 with pip. Delete it, and try again." >&2; exit 1; }

.venv/installed: pyproject.toml | check-venv
	@test -e .venv || $(or $(PYTHON),false) $(IS_SUPPORTED) || { echo "Mithridate needs Python 3.11 or 3.12," \
	"$(if $(PYTHON),which $(PYTHON) is not,and found neither). Name one with PYTHON=/path/to/python." >&2; exit 1; }
	test -e .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 --editable '.[dev,hf]'
	$(BIN)/python -m compileall -q mithridate
	touch $@

demo: install
	$(BIN)/mithridate demo

# The cluster's tests mostly wait, so they start first and the others run beside them.
# Torch's idle threads must not spin.
test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks $(ARGS)
