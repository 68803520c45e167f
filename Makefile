# Needs Python 3.11 or later. Each target sets up what it uses, in .venv.
PYTHON ?= python3
QUARTO ?= quarto
BIN := .venv/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1
REQUIREMENTS := settings.ini setup.py

# An experiment is a module that takes the shared command line.
RUNNABLE = $(basename $(notdir $(shell grep -l '= experiment_arguments' pbgd_lit/experiments/*.py)))
EXPERIMENTS = $(filter-out speed,$(RUNNABLE))
OPTIONS = $(if $(TASKS),--tasks $(TASKS)) $(if $(OUT),--out "$(OUT)") $(if $(filter-out 0,$(FRESH)),--fresh)
NOTEBOOKS = $(wildcard nbs/*.ipynb nbs/*/*.ipynb)

.PHONY: help demo test lint export outputs docs browse lab reproduce bench package

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' Makefile

demo: .venv/.runtime ## fit a classifier and print its certificate
	@$(BIN)/python -m pbgd_lit._demo

# The tests start hundreds of processes, which should not each compile the package.
test: .venv/.dev ## run the tests and every notebook (ARGS="-k bounds" picks some)
	$(ONE_THREAD) PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/.dev ## check style and types
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy

export: .venv/.dev ## write pbgd_lit/ and README.md from the notebooks
	$(BIN)/python .ci/export.py

outputs: export ## rerun notebooks and store their outputs (NOTEBOOKS=nbs/api.ipynb picks some)
	$(ONE_THREAD) $(BIN)/python .ci/run_notebooks.py $(NOTEBOOKS)
	$(BIN)/python .ci/export.py

docs: .venv/.dev ## build the site in _docs/ and check its links (needs Quarto and npm)
	$(BIN)/python .ci/build_site.py $(QUARTO)
	$(BIN)/python .ci/check_site.py _docs

browse: .venv/.dev ## try the built site and some reports in Chromium, on a phone and on paper
	$(BIN)/python .ci/check_browser.py _docs
	$(ONE_THREAD) $(BIN)/python .ci/check_reports.py

lab: .venv/.notebooks ## open the notebooks in JupyterLab
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab --ServerApp.root_dir=nbs $(ARGS) nbs/index.ipynb

reproduce: .venv/.experiments ## run the experiments (TASKS="Sonar P2" JOBS=2 FRESH=1 OUT=folder)
	@for name in $(EXPERIMENTS); do \
		echo "$$name"; \
		$(BIN)/python -m pbgd_lit.experiments.$$name $(OPTIONS) $(if $(JOBS),--jobs $(JOBS)) || exit; \
	done

bench: .venv/.runtime ## measure speed, one job at a time (FRESH=1 OUT=folder)
	$(BIN)/python -m pbgd_lit.experiments.speed $(OPTIONS)

package: .venv/.dev ## build dist/ and try it in a clean environment (ARGS="wheel sdist git lowest")
	$(BIN)/python .ci/check_package.py $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/.runtime: $(REQUIREMENTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.dev .venv/.experiments .venv/.notebooks: .venv/.%: $(REQUIREMENTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@ .venv/.runtime
