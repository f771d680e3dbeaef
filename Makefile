PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
DATA ?= $(RETINA_TEST_DATA)
START ?= runs/first-release/models
LEAFLET := 1.9.4
SWAGGER_UI := 5.36.0

BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check -c constraints.txt

.PHONY: help run install test lint format models bench constraints vendor

help: ## List these tasks
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

run: .venv/.serving ## Install what serving needs, and serve on HOST and PORT
	@exec $(BIN)/retina-screen serve --host $(HOST) --port $(PORT)

install: .venv/.everything ## Install everything, torch included

test: install ## Run the tests; those on real images need RETINA_TEST_DATA
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: install ## Check format, style, types (also for Windows) and the direction of imports
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 app
	$(BIN)/lint-imports

format: install ## Format, fix what can be fixed, then lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	@$(MAKE) --no-print-directory lint

models: install $(START) ## Rebuild models/ and its card's figures from the public sets in DATA
	$(BIN)/retina-lab train shipped --data '$(DATA)' --models '$(START)' --out runs/models
	$(BIN)/retina-lab measure --data '$(DATA)' --models runs/models --start '$(START)' \
	  --card models/MODEL_CARD.md
	rm -f models/*.onnx models/*.safetensors
	cp runs/models/* models/

runs/first-release/models:
	mkdir -p $(@D)
	git archive fa0211a models | tar -x -C $(@D)

bench: install ## Time the service beside its rival, on the public sets in DATA
	$(INSTALL) --quiet -e '.[bench]'
	$(BIN)/python -m benchmarks --data '$(DATA)' $(ARGS)

constraints: ## Pin the versions that .venv holds
	{ echo '# Tested versions, written by `make constraints`. Listing a package does not install it.'; \
	  $(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia-|cuda-|triton)' | sed 's/+.*//'; \
	} > constraints.txt

vendor: ## Copy the pinned Leaflet and Swagger UI from their makers' npm packages
	$(call copy-from-npm,leaflet@$(LEAFLET),leaflet,LICENSE dist/leaflet.js dist/leaflet.css)
	$(call copy-from-npm,swagger-ui-dist@$(SWAGGER_UI),swagger-ui,LICENSE NOTICE swagger-ui.css swagger-ui-bundle.js.LICENSE.txt swagger-ui-bundle.js)

# The package, its folder in app/web/vendor, and the files to keep. No script of the package runs.
copy-from-npm = set -e; to="$(CURDIR)/app/web/vendor/$(2)"; from="$$(mktemp -d)"; cd "$$from"; \
	tar -xzf "$$(npm pack --silent $(1))"; cd package; rm -rf "$$to"; mkdir -p "$$to"; \
	cp $(3) "$$to"; echo $(1) > "$$to/VERSION"; rm -rf "$$from"

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo 'Python 3.11 or later is needed. Name one: make run PYTHON=python3.12'; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.serving: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --quiet -e .
	@touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) -e '.[train,dev]'
	@touch $@ .venv/.serving
