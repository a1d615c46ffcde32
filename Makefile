PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint wheel-check

install: .venv/installed

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(INSTALL) --editable ".[exam,onnx,studio]"
	touch $@

.venv/developed: .venv/installed
	$(INSTALL) --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/phosight train --data print

test: .venv/developed
	$(BIN)/pytest --numprocesses 2

lint: .venv/developed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the wheel alone into a scratch folder, and trains and encodes from there, away from the checkout.
wheel-check: .venv/developed
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(BIN)/python -m build --wheel --outdir "$$scratch" . >/dev/null && \
	$(INSTALL) --no-deps --target "$$scratch/site" "$$scratch"/*.whl && \
	cd "$$scratch" && export PYTHONPATH="$$scratch/site" && \
	"$(CURDIR)/$(BIN)/python" -c 'import phosight, os; assert phosight.__file__.startswith(os.environ["PYTHONPATH"])' && \
	"$(CURDIR)/$(BIN)/python" -m phosight train --steps 5 --set size=32 --map grid:8x8 && test -s runs/letters/report.html && \
	"$(CURDIR)/$(BIN)/python" -m phosight encode search "$(CURDIR)/docs/sign.png" --out sign && test -s sign/stimulation.csv
