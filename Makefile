PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The newest CUDA version that the driver supports; empty without a driver.
DRIVER_CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA.* Version: *\([0-9]*\).*/\1/p')
ifeq ($(DRIVER_CUDA),12)
  CUDA_EXTRA := ,cuda12
else ifneq ($(filter-out 9 10 11,$(DRIVER_CUDA)),)
  CUDA_EXTRA := ,cuda13
else
  # Enough to compile the kernels in the tests, which needs no GPU.
  COMPILER_ONLY := "cupy-cuda13x>=14.2,<15" "cuda-toolkit[nvrtc,cudart,crt]==13.0.*"
endif

CXX_SOURCES := $(shell find kernels_cu tests -name '*.cu' -o -name '*.cuh' -o -name '*.h' -o -name '*.cpp')

# Of test-gpu. With 120 examples for a property, all of them together draw over 20,000.
EXAMPLES ?= 120
SANITIZER ?= compute-sanitizer
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) $(PYTHON))

.PHONY: collect demo docs lint test test-gpu format

demo: $(VENV)/demo.installed
	$(BIN)/python examples/demo.py demo.png

docs: $(VENV)/test.installed
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env -c docs . build/site

# The workers fill the cores already, and BLAS threads that contend for them slow a reference's
# long dot products by hundreds of times.
test test-gpu: export OMP_NUM_THREADS = 1
# The install compiles no bytecode. Unless Python keeps it, each script that a test runs would
# compile SciPy and PyTorch anew.
test: export PYTHONDONTWRITEBYTECODE =

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Beside mypy, this compiles the bytecode of the tests' imports, which each worker would do again.
# The run of the tests reports any error in collecting them.
collect: $(VENV)/test.installed
	-$(BIN)/python -m pytest --collect-only > /dev/null

test: $(VENV)/test.installed
	$(MAKE) --jobs 2 --no-print-directory lint docs collect
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal

# Installs nothing, so that it works offline. FAMILY=layers narrows it to the tests of that name.
test-gpu:
	$(GPU_PYTHON) -c 'import sys; from cuconv.__main__ import gpu_problem; sys.exit(gpu_problem())'
	CUCONV_EXAMPLES=$(EXAMPLES) $(GPU_PYTHON) -m pytest -m gpu -k '$(FAMILY)' \
		-n auto --maxprocesses 16 --dist worksteal --sanitizer $(SANITIZER)

format: $(VENV)/test.installed
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CXX_SOURCES)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo.installed: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet -e ".[examples$(CUDA_EXTRA)]"
	touch $@

$(VENV)/test.installed: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -e ".[test$(CUDA_EXTRA)]" $(COMPILER_ONLY)
	touch $@
