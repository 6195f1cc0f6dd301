PYTHON ?= $(shell cat .python-version)
BIN := .venv/bin
VENVS ?= .venvs
# The path of the newest supported Python. The search starts in /, where .python-version cannot hide one from pyenv.
NEWEST_PYTHON = $(shell cd / && for name in python3.15 python3.14 python3; do \
	$$name -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)' 2>/dev/null && break; done)
UV := $(or $(shell command -v uv),$(VENVS)/tools/bin/uv)
# Tests start thousands of processes, and each would compile the engine again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-content test-system test-slow lint benchmark reference
.PHONY: test-core test-small-kits test-kits test-newest test-wine test-firefox test-libreoffice

setup: .venv/installed

# Confined processes cannot write bytecode, so it is compiled here.
.venv/installed: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --constraints constraints.txt \
		--editable ".[torch,tensorflow,mujoco,box2d,cluster,dev]"
	touch $@

$(VENVS)/tools/bin/uv:
	"$(or $(NEWEST_PYTHON),$(error Install Python 3.14 or later, or uv))" -m venv $(VENVS)/tools
	$(VENVS)/tools/bin/pip install --quiet uv

# The demo needs no extra, so it has a small environment of its own.
demo: $(VENVS)/demo/installed
	$(VENVS)/demo/bin/grade demo

$(VENVS)/demo/installed: pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --clear --python "$(or $(NEWEST_PYTHON),3.15)" $(VENVS)/demo
	$(UV) pip install --quiet --python $(VENVS)/demo --constraints constraints.txt --editable .
	touch $@

# Each test is in exactly one of these four tiers. See docs/testing.md.
PYTEST = $(BIN)/pytest -n 2 --dist loadscope --no-loadscope-reorder $(ARGS)

test: setup
	$(PYTEST) -m "not (content or system or slow)"

test-content: setup
	$(PYTEST) -m "content and not (system or slow)"

test-system: setup
	$(PYTEST) -m "system and not slow"

test-slow: setup
	$(PYTEST) --dist load -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: setup
	$(BIN)/python docs/generate_reference.py

benchmark: setup
	$(BIN)/python -m benchmarks

# Other versions and other platforms, each in an environment of its own under VENVS. See docs/testing.md.
INSTALL := UV=$(UV) tests/platforms/install.sh
EXTRAS := torch tensorflow mujoco box2d cluster
pytest_in = env -u PYTHONPATH $(VENVS)/$(1)/bin/python -m pytest $(ARGS)

# Between them these use every core dependency, and they need no framework or browser.
CORE_TESTS := tests/sandbox/rpc/test_codec.py tests/sandbox/child/test_remote_env.py \
	tests/submissions tests/lms tests/test_sheets.py tests/scoring/test_late.py tests/model/test_late.py tests/store/test_extensions_sheet.py tests/test_times.py tests/reports/test_charts.py \
	tests/platforms/test_commands.py

CLUSTER_TEST := tests/grading/test_fault_tolerance.py::test_cluster_gives_same_results_when_worker_is_killed

test-core: $(UV)
	$(INSTALL) $(VENVS)/core python3.15
	$(call pytest_in,core) $(CORE_TESTS)

test-small-kits: setup
	$(BIN)/pytest $(ARGS) tests/platforms/test_kits.py -k small_kit

test-kits: setup
	$(BIN)/pytest $(ARGS) tests/platforms/test_kits.py

test-newest: $(UV)
	$(INSTALL) $(VENVS)/newest $(PYTHON) $(EXTRAS)
	$(call pytest_in,newest) $(CLUSTER_TEST) \
		tests/platforms/test_references.py::test_training_earns_full_score

test-wine: setup $(UV)
	tests/platforms/install_wine.sh $(VENVS)/wine
	UV=$(abspath $(UV)) WINE_DIRECTORY=$(abspath $(VENVS))/wine $(BIN)/pytest $(ARGS) tests/platforms/test_wine.py

# Later releases of Playwright send a command that Firefox ESR does not know.
test-firefox: $(UV)
	$(INSTALL) $(VENVS)/firefox $(PYTHON)
	$(UV) pip install --quiet --python $(VENVS)/firefox playwright==1.60.0
	TEST_BROWSER=firefox $(call pytest_in,firefox) tests/review/test_page.py tests/review/test_views.py

test-libreoffice: setup
	$(BIN)/pytest $(ARGS) tests/platforms/test_libreoffice.py
