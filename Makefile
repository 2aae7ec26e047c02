PYTHON ?= python3
BIN := .venv/bin
# The oldest and the newest supported Python.
PYTHONS ?= python3.11 python3.14
INSTALLS ?= build/installs

.PHONY: demo test lint format docs installs

# Trains for a minute, then solves an example file with those weights and no search.
demo: .venv/installed
	$(BIN)/rl4co-like train env=tsp trainer.max_time=00:00:01:00 seed=1 output_dir=runs/demo overwrite=true
	$(BIN)/rl4co-like solve data/examples/towns60.tsp --policy runs/demo --time-limit 0 --out runs/demo --plot

# One thread for each test process: spinning OpenMP threads would starve one another.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# The manual as a site: open build/site/index.html.
docs: .venv/installed
	$(BIN)/mkdocs build --strict

# On each of PYTHONS, installs the wheel and then the last commit by its git URL, and trains, solves and compares with each.
# It downloads torch, so CI leaves it out.
installs: .venv/installed
	rm -rf $(INSTALLS)
	$(BIN)/python -m build --wheel --outdir $(INSTALLS)
	cp data/examples/deliveries41.vrp $(INSTALLS)
	set -e; cd $(INSTALLS); unset PYTHONPATH; for python in $(PYTHONS); do \
		$$python -m venv venv; \
		venv/bin/python --version; \
		for package in *.whl "git+file://$(CURDIR)"; do \
			venv/bin/pip install --quiet "$$package"; \
			venv/bin/rl4co-like train -m env=cvrp seed=1,2 trainer.max_steps=5 output_dir=run/sweep; \
			venv/bin/rl4co-like solve deliveries41.vrp --policy run/sweep/0 --time-limit 1; \
			venv/bin/rl4co-like generate cvrp20 --count 8 --reference 0.1 --out run/cvrp20.npz; \
			venv/bin/rl4co-like compare run/cvrp20.npz --problem cvrp --policy run/sweep cvrp \
				--baseline random rule search --out run/table.tex --plot run/curves.png; \
			venv/bin/pip uninstall --quiet --yes rl4co-like; \
			rm -rf run; \
		done; \
		rm -rf venv; \
	done

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
