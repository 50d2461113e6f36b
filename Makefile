# Each target sets up what it needs in .venv. Requires Python 3.10+ and Rust 1.89+.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export VIRTUAL_ENV := $(CURDIR)/.venv
export PATH := $(BIN):$(PATH)

.PHONY: build demo test lint docs figures bench

.venv/tools:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1' 'maturin>=1.9.4,<2'
	touch $@

.venv/group-%: pyproject.toml | .venv/tools
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

build: .venv/tools
	$(BIN)/maturin develop --release --locked

demo: build
	$(BIN)/python examples/diabetes.py

test: build .venv/group-test
	cargo test --release --locked -p nestnet-core
	$(BIN)/python -m pytest

lint: build .venv/group-test .venv/group-lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --no-deps -p nestnet-core
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m mypy.stubtest nestnet._core

docs: build .venv/group-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

figures: build .venv/group-test
	$(BIN)/python -m pytest --quiet tests/test_docs.py -k walkthroughs --redraw
	$(BIN)/python examples/plots.py docs/images/assessment.png

bench: build
	$(BIN)/python benches/run.py
