# Each target sets up what it needs in .venv and .tools.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)
export ORT_DISABLE_TELEMETRY := 1
# Or each of the tests' many servers would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench hospital tools

demo: .venv/has-base
	$(BIN)/triagate demo $(if $(DATA),--data "$(DATA)") $(if $(PORT),--port $(PORT))

tools:
	.ci/install-tools curl openssl strace wrk chromium chromium-headless-shell prometheus \
		dcmdump=dcmtk dciodvfy=dicom3tools \
		/usr/share/orthanc/plugins/libOrthancDicomWeb.so=orthanc-dicomweb \
		redis-server@redis-server=8 redis7-server@redis-server=7 valkey-server@valkey-server \
		weed@seaweedfs helm@kubernetes-helm docker-compose@docker-compose

test: .venv/has-test tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

bench: .venv/has-bench
	.ci/install-tools wrk redis-server@redis-server=8
	$(BIN)/python -m loadtests.benchmark --data "$(or $(DATA),../shared/data)"

hospital: .venv/has-test tools
	$(BIN)/python -m loadtests.hospital

EXTRAS_test := [test,torch]
EXTRAS_bench := [bench,torch]

# The example models are copied on install, so a change to them installs again.
.venv/has-%: pyproject.toml models/chest-xray/bundle/bundle.json | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".$(EXTRAS_$*)"
	touch $@

$(BIN)/pip:
	@command -v $(PYTHON) >/dev/null || { echo "Install $(PYTHON), or give its path as PYTHON=." >&2; exit 1; }
	$(PYTHON) -m venv .venv
