PYTHON ?= python$(shell cat .python-version)
GPU_PYTHON ?= python3
VENV ?= .venv
ATLAS_DIR ?= $(if $(MDD_KEDRO_TEST_DATA),$(MDD_KEDRO_TEST_DATA)/atlases)
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: install demo test lint bench gpu-check

install: $(READY)

# The .pth file turns telemetry off in this environment's other commands too, such as `mlflow ui`.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "Python 3.14 or newer is needed: make PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	echo 'import os; os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", KEDRO_DISABLE_TELEMETRY="true")' \
		> "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/no_telemetry.pth"
	touch $@

demo: $(READY)
	$(BIN)/kedro run

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks.speed $(if $(ATLAS_DIR),--atlas-dir $(ATLAS_DIR))
	$(if $(MDD_KEDRO_TEST_DATA),$(BIN)/python -m benchmarks.commands $(MDD_KEDRO_TEST_DATA))

# For a bare GPU node: it installs nothing, and needs PyTorch, PyG, SciPy, pandas, psutil and pytest.
gpu-check:
	$(GPU_PYTHON) -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch sees no GPU.")'
	PYTHONPATH=src $(GPU_PYTHON) -m pytest --noconftest tests/gpu/test_training_on_a_gpu.py
	PYTHONPATH=src $(GPU_PYTHON) -m benchmarks.speed --device cuda --atlases spheres \
		--cases patch_embedding vit_step fusion_step
