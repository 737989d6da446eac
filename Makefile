# Needs only Python 3.11+ and make, and Node.js to test the AI SDK middleware.
# Keep to what GNU make 3.81 knows: macOS ships no newer one.

# The first of these that will do is used. The newest Python often has no wheels of spaCy or PyTorch yet.
PYTHON ?= python3.13 python3.12 python3.11 python3 python3.14
BIN := .venv/bin
UV := $(BIN)/uv --system-certs
INSTALL := $(UV) pip install --python $(BIN)/python --constraints constraints.txt
READY := .venv/.installed
NPM := npm --prefix sdk/typescript
PACKAGES := sdk/typescript/node_modules/.installed
HAS_NPM := $(shell command -v npm)

# The tests start hundreds of processes, each of which would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help run test check format docs install constraints typescript

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/make \1|\2/p' Makefile | awk -F'|' '{printf "%-18s%s\n", $$1, $$2}'

run: $(READY) ## Start Everwas with a small demo, until Ctrl-C
	@exec $(BIN)/everwas serve --demo

test: $(READY) typescript ## Run the tests
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

check: $(READY) typescript ## Check style, types and import layers, changing nothing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(if $(HAS_NPM),$(NPM) run --silent check)

format: $(READY) ## Fix what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(READY) ## Write docs/reference from the descriptions in the code
	$(BIN)/python scripts/reference.py

install: $(READY) ## Only set up .venv

constraints: | $(BIN)/uv ## Pin what pyproject.toml needs; delete constraints.txt first to upgrade everything
	$(UV) pip compile pyproject.toml --all-extras --universal --python-version 3.11 --quiet \
		--no-annotate --custom-compile-command 'make constraints' --output-file constraints.txt

typescript: $(if $(HAS_NPM),$(PACKAGES))
	$(if $(HAS_NPM),,@echo "npm is not on PATH, so sdk/typescript is left out. Install Node.js 20 or newer, with npm." >&2)

$(PACKAGES): sdk/typescript/package.json sdk/typescript/package-lock.json
	$(NPM) ci --no-audit --no-fund --ignore-scripts
	@touch $@

# On Linux, PyTorch's default build brings 5 GB of GPU libraries. The CPU build has an index of its own,
# which not every network reaches, so a quick dry run asks first.
$(READY): pyproject.toml constraints.txt | $(BIN)/uv
	@backend=; \
	if [ "$$(uname)" = Linux ] && [ "$$CI" != true ] && [ -z "$$UV_TORCH_BACKEND" ]; then \
		if UV_HTTP_RETRIES=0 UV_HTTP_TIMEOUT=10 $(INSTALL) --torch-backend cpu --dry-run --no-deps \
			--reinstall torch >/dev/null 2>&1; \
		then backend='--torch-backend cpu'; \
		else echo "PyTorch's CPU build is out of reach, so its larger default build is used." >&2; fi; \
	fi; \
	$(INSTALL) $$backend --editable '.[dev]'
	@touch $@

$(BIN)/uv:
	@problem="Everwas needs Python 3.11 or newer and found none: install one, or name it as in 'make run PYTHON=/path/to/python'."; \
	for python in $(PYTHON); do \
		"$$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1 || continue; \
		if "$$python" -c 'import ensurepip, venv' >/dev/null 2>&1; then \
			echo "Making .venv with $$("$$python" --version)"; \
			exec "$$python" -m venv .venv; \
		fi; \
		problem="$$python cannot make virtual environments: on Debian or Ubuntu, run 'sudo apt install $${python##*/}-venv'."; \
	done; \
	echo "$$problem" >&2; exit 1
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'uv>=0.13'
