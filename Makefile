PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: setup.cfg .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/quasr build dataset_builders/demo
	$(BIN)/accelerate launch recipes/train.py --variant AQ --dataset dataset_builders/demo --evaluate-untuned
	$(BIN)/quasr report dataset_builders/demo --out dataset_builders/demo/report.html --run "$$(ls -dt runs/demo-AQ* | head -n 1)"

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
