PYTHON ?= python3
BIN := .venv/bin
FUZZ_SECONDS ?= 600
PYTEST := $(BIN)/pytest -n auto --dist worksteal

.PHONY: demo test test-fast test-corpus test-gpu bench lint fuzz test-tools clean

demo: .venv/.base
	@scripts/demo

test: lint
	$(PYTEST)

# The code that decides, in under a minute and with no download or compiler. Many tests start archsplit anew, so its
# bytecode is written first, whatever the environment says.
test-fast: .venv/.fast
	@$(BIN)/python -m compileall -q splitter
	$(PYTEST) -m fast

# The multi-gigabyte packages, those from sid, and the longest tests. Needs about 25 GB of disk.
test-corpus: test-tools
	$(BIN)/pytest -m corpus

# For a machine with an NVIDIA GPU. Downloads PyTorch, and needs about 20 GB of disk.
test-gpu: .venv/.base
	$(BIN)/python -m tests.on_gpu.run

# BENCH="library dlopen" runs only those groups.
bench: test-tools
	@$(BIN)/python -m tests.bench.run $(BENCH)

lint: test-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python scripts/generate-select | shellcheck -
	shellcheck scripts/demo nix/*.sh tests/features/nix/*.sh samples/farm/*-piece*
	for cc in gcc clang-19 aarch64-linux-gnu-gcc; do \
		$$cc -std=gnu11 -O2 -Wall -Wextra -Werror -shared -fPIC -o /dev/null splitter/loader/*.c || exit; done

fuzz: test-tools .venv/.fuzz
	$(BIN)/python -m tests.fuzz.run $(FUZZ_SECONDS)

test-tools: .venv/.test
	@scripts/install-packages $$(cat tests/packages.txt)

.venv/.base: pyproject.toml hatch_build.py $(wildcard splitter/loader/*.[ch])
	@scripts/install-packages ca-certificates python3-venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.test .venv/.fast .venv/.fuzz: .venv/.%: .venv/.base
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@

clean:
	rm -rf .venv .cache build dist
