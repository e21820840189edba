# Each target sets up what it needs. Only Python 3.11 or later and make have to be installed.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
INSTALL ?= $(BIN)/pip install --disable-pip-version-check --no-compile

# Packages are installed without bytecode, and compiling them anew would cost each process seconds.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: dev test firefox corpus pooler live chaos race proof obedience bench lint reference constraints

dev: $(INSTALLED)
	@$(BIN)/surecall dev $(ARGS)

# Tests also wait on timers, so three processes keep two cores busy.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

# The console's main story, in the Firefox and with the geckodriver on your PATH.
firefox: $(INSTALLED)
	$(INSTALL) --quiet --constraint constraints.txt selenium==4.51.0
	$(BIN)/pytest tests/server/console/firefox_story.py $(ARGS)

# Sends 16 requests to the real Gemini service, with your key.
live: $(INSTALLED)
	@$(BIN)/python -m tests.live.conformance

# The tests that read third-party data from SURECALL_CORPUS, on all of it. `make test` takes a fixed sample.
corpus: $(INSTALLED)
	$(BIN)/pytest --whole-corpus $(ARGS)

# The ledger's tests and the short fault run, through PgBouncer in transaction mode.
pooler: $(INSTALLED)
	$(BIN)/pytest --pgbouncer tests/activities/calls tests/store/test_ledger.py tests/chaos/test_faults.py $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos $(ARGS)

# Explores the write rules, hunts planted bugs, and simulates 100,000 faulted writes.
proof: $(INSTALLED)
	$(BIN)/python -m tests.proof $(ARGS)

# 200 refunds race for a limit that fits 37, calmly and while workers are killed.
race: $(INSTALLED)
	$(BIN)/python -m tests.chaos.race $(ARGS)

# 10,000 conversations with a model that obeys a planted instruction, and the guard's cost to honest ones.
obedience: $(INSTALLED)
	$(BIN)/python -m tests.provenance $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes docs/reference/api.md from the docstrings.
reference: $(INSTALLED)
	$(BIN)/python -m docs.api_reference

# Pins every dependency, for all supported Pythons and platforms. ARGS=--upgrade moves to the newest.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Surecall and its dependencies into $(VENV) ..." >&2
	@$(INSTALL) --quiet --constraint constraints.txt --editable ".[dev]" >&2
	@touch $@

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv==0.14.0

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Surecall needs Python 3.11 or later, and $(PYTHON) is: $$($(PYTHON) --version 2>&1)." >&2; \
		echo "Install a newer one and name it, as in: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
