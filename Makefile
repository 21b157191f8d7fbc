PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION) python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal
IS_SUPPORTED := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")'
INTERPRETER = $(firstword $(foreach name,$(PYTHON),$(shell $(name) $(IS_SUPPORTED) 2> /dev/null && echo $(name))))
CHECK_VENV = $(if $(shell $(BIN)/python $(IS_SUPPORTED) || echo outdated),$(error $(VENV) does not use Python $(PYTHON_VERSION); run make clean))
DEMO := runs/demo
WEIGHTS := runs/weights

# The development install skips minutes of byte-compiling, and relies on Python's own cache.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo docs notebooks test test-quick test-compile test-export test-gpu verify-gpu lint lock bench weights wheel-test clean

help:  ## List the targets
	@grep -E '^[a-z-]+:.*##' Makefile | sed -E 's/:.*## /\t/' | expand -t 14

install: $(VENV)/.base  ## Create .venv, with pointmend and the locked versions of its dependencies

demo: $(VENV)/.base  ## Train a small SFA on generated shapes, and score it on held-out ones
	rm -rf $(DEMO)
	$(BIN)/pointmend train size=small run_dir=$(DEMO)
	$(BIN)/pointmend evaluate ckpt=$(DEMO)/checkpoints/best.ckpt run_dir=$(DEMO)/test
	@echo "The picture is $(DEMO)/samples.png"

docs: $(VENV)/.dev  ## Build the manual and the API reference, in build/site
	$(BIN)/mkdocs build --strict

notebooks: $(VENV)/.dev  ## Run the notebooks, and store their results in them
	$(BIN)/python -m scripts.notebooks notebooks/*.ipynb

test: lint  ## Lint, type-check and run every test that this machine can
	$(PYTEST)

test-quick: $(VENV)/.dev  ## Run the tests without a marker, on the backend that needs no compilation
	POINTMEND_BACKEND=scipy $(PYTEST) -m 'not (slow or gpu or distributed)'

test-compile: $(VENV)/.dev  ## Compile every model with Inductor, and compare it with eager mode
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.compilation --quick $(ARGS)

test-export: $(VENV)/.dev  ## Export every model to ONNX and torch.export, time that, and check the files
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.exports $(ARGS)

test-gpu: $(VENV)/.dev  ## Run the operator and model tests on a CUDA device
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch sees no CUDA device")'
	$(BIN)/pytest --numprocesses 4 tests/ops -k triton
	$(BIN)/pytest --numprocesses 4 -m gpu

verify-gpu: $(VENV)/.bench  ## Check and time every model on one GPU, and write the tables of docs/gpu.md
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.gpu --docs docs/gpu.md $(ARGS)

lint: $(VENV)/.dev  ## ruff on everything, mypy on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2

lock: | $(BIN)/python  ## Resolve the latest versions for Linux, macOS and Windows, into constraints.txt
	$(BIN)/python -m pip install --quiet --upgrade uv
	$(BIN)/uv pip compile --quiet --upgrade --universal --all-extras --no-annotate --python-version $(PYTHON_VERSION) \
		--custom-compile-command 'make lock' --output-file constraints.txt pyproject.toml

bench: $(VENV)/.bench  ## Time whole steps, operators and commands, on a GPU if there is one
	$(BIN)/python -m benchmarks

weights: $(VENV)/.base  ## Train the shipped model on MESHES=DIRECTORY; run it again to resume
	$(if $(MESHES),,$(error name a directory of meshes, as in make weights MESHES=DIRECTORY))
	$(BIN)/pointmend train experiment=mend_shipped run_dir=$(WEIGHTS)/points
	test -f $(WEIGHTS)/wide.safetensors || $(BIN)/python -m scripts.widen $(WEIGHTS)/points/checkpoints/best.ckpt $(WEIGHTS)/wide.safetensors
	$(BIN)/pointmend train experiment=mend_solid init=$(WEIGHTS)/wide.safetensors data.parts.meshes.root=$(MESHES) run_dir=$(WEIGHTS)/solid \
		loss.weights.box_occupancy=0 loss.weights.thin_coverage=0
	$(BIN)/python -m scripts.calibrate $(WEIGHTS)/solid/checkpoints/last.ckpt $(MESHES) $(WEIGHTS)/default.safetensors
	$(BIN)/python -m scripts.fit_volume_range $(WEIGHTS)/default.safetensors $(MESHES) $(WEIGHTS)/volume_range.json
	@echo "If benchmarks.accuracy and benchmarks.solids find it better, replace the files of these two names in src"

wheel-test: $(VENV)/.dev  ## Train from a built wheel, outside the checkout
	bash .ci/wheel $(BIN)/python

clean:  ## Remove the environment and build outputs; runs stay
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/python:
	$(if $(INTERPRETER),,$(error Python $(PYTHON_VERSION) was not found; install it, or pass PYTHON=PATH))
	$(INTERPRETER) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(CHECK_VENV)
	$(PIP_INSTALL) --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(CHECK_VENV)
	$(PIP_INSTALL) --no-compile --editable '.[$*]'
	@touch $@ $(VENV)/.base
