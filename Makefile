# Each target sets up what it needs in .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: demo test bench

demo: .venv/has-base
	$(BIN)/triagate demo $(if $(DATA),--data "$(DATA)") $(if $(PORT),--port $(PORT))

test: .venv/has-test
	.ci/install-tools redis-server curl chromium prometheus dcmdump=dcmtk dciodvfy=dicom3tools \
		/usr/share/orthanc/plugins/libOrthancDicomWeb.so=orthanc-dicomweb
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

bench: .venv/has-bench
	.ci/install-tools redis-server wrk
	$(BIN)/python -m loadtests.benchmark --data "$(or $(DATA),../shared/data/blood.npz)"

EXTRAS_test := [test,torch]
EXTRAS_bench := [bench]

# The example models are copied on install, so a change to them installs again.
.venv/has-%: pyproject.toml models/chest-xray/bundle/bundle.json | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".$(EXTRAS_$*)"
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Triagate needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
