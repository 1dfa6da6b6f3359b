PYTHON ?= python3
VENV ?= .venv
LIBRARIES_VENV ?= build/libraries
PLUGINS_VENV ?= build/plugins
FUZZ_SECONDS ?= 30
SCRIPTS ?= $(firstword $(wildcard ../shared/libraries) tests/libraries/scripts)
SWEEPS ?=
SOAK_RUNS ?= 100000
BIN := $(abspath $(VENV))/bin
# Inspect leaves streams of its own unclosed, and they may be collected after the last test.
PLUGINS_PYTEST = $(PLUGINS_VENV)/bin/python -m pytest -q -rsfE -W 'ignore:Unclosed <MemoryObject' \
	-o asyncio_mode=auto -o asyncio_default_fixture_loop_scope=function
# One more than there are cores, since many tests wait.
JOBS ?= $(shell expr $$(nproc 2>/dev/null || echo 2) + 1)
# The tests start thousands of processes, each of which would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test sweeps libraries plugins lint bench bench-libraries bench-cost quality fuzz soak clean

demo: $(VENV)/.installed
	$(BIN)/python examples/first_page.py

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -rsfE -n $(JOBS) --dist loadfile -m "not sweep"

sweeps: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -rsfE -n auto -m sweep $(SWEEPS)

# In a venv of its own: with these installed, pandas and others behave differently.
libraries: $(LIBRARIES_VENV)/.installed-libraries
	$(LIBRARIES_VENV)/bin/python -m pytest -q -rsfE tests/libraries

# In a venv of its own too: Inspect holds back packages that pandas uses, and langchain-tests
# installs plug-ins of pytest that every other test would load.
# The second line has the tests of langchain-tests that only deepagents 0.6 can pass.
plugins: $(PLUGINS_VENV)/.installed-plugins
	$(PLUGINS_PYTEST) tests/plugins
	PYTHONPATH=$(PLUGINS_VENV)/older $(PLUGINS_PYTEST) tests/plugins/test_deepagents.py -k "glob or existing"

# mypy needs to see the three folders under their installed name, `capsand`.
lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typecheck/capsand
	ln -sf ../../../runtime ../../../capabilities ../../../sandbox build/typecheck/capsand/
	cd build/typecheck && $(BIN)/mypy --strict --config-file ../../pyproject.toml \
		-p capsand.runtime -p capsand.capabilities -p capsand.sandbox

bench: bench-libraries bench-cost

bench-libraries: $(LIBRARIES_VENV)/.installed-libraries
	$(LIBRARIES_VENV)/bin/python -m benchmarks.libraries $(SCRIPTS) $(filter --quick,$(BENCH_FLAGS))

bench-cost: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.cost $(BENCH_FLAGS)

quality: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.pdf_quality $(QUALITY_FLAGS)

fuzz: $(VENV)/.installed-fuzz
	$(BIN)/python -m fuzz --seconds $(FUZZ_SECONDS) $(FUZZ_FLAGS)

soak: $(VENV)/.installed-serve
	$(BIN)/python -m benchmarks.soak --runs $(SOAK_RUNS) $(SOAK_FLAGS)

clean:
	rm -rf $(VENV) build *.egg-info

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@

$(VENV)/.installed-bench: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[bench]'
	touch $@

$(VENV)/.installed-serve: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[serve]'
	touch $@

$(VENV)/.installed-fuzz: $(VENV)/.installed
	$(BIN)/python -m pip install -q -e '.[fuzz]'
	touch $@

$(LIBRARIES_VENV)/.installed-libraries: pyproject.toml
	$(PYTHON) -m venv $(LIBRARIES_VENV)
	$(LIBRARIES_VENV)/bin/python -m pip install -q -e '.[libraries]'
	touch $@

$(PLUGINS_VENV)/.installed-plugins: pyproject.toml
	$(PYTHON) -m venv $(PLUGINS_VENV)
	$(PLUGINS_VENV)/bin/python -m pip install -q -e '.[plugins]'
	$(PLUGINS_VENV)/bin/python -m pip install -q -U --no-deps -t $(PLUGINS_VENV)/older deepagents==0.6.12
	touch $@
