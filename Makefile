# libtorch comes from the PyPI wheel, kept in a per-user cache. Set LIBTORCH to use your own.
TORCH_VERSION := 2.11.0
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/towerctl
TORCH_HOME := $(CACHE)/torch-$(TORCH_VERSION)
LIBTORCH ?= $(TORCH_HOME)/torch
export LIBTORCH

RELEASE := $(or $(CARGO_TARGET_DIR),target)/release
PACKAGE := $(RELEASE)/python
# Only the trainer has an rpath, so the unit tests of the learning code need the loader's help.
WITH_LIBTORCH := LD_LIBRARY_PATH="$(LIBTORCH)/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"
NEEDS_LIBTORCH := $(if $(filter $(TORCH_HOME)/torch,$(LIBTORCH)),$(TORCH_HOME))

# Unity's Python and the linters, for tests/peers. Changed pins get a new folder.
PEERS := $(CACHE)/peers-$(firstword $(shell cat tests/peers/requirements*.txt | cksum))
# The peers also import torch: from the wheel that holds LIBTORCH, if one does, or else from ours.
PEERS_TORCH := $(if $(wildcard $(LIBTORCH)/serialization.py),$(abspath $(LIBTORCH)/..),$(TORCH_HOME))

# Their Python with the present NumPy, as the package's users have it.
PRESENT_PYTHON := PATH="$(PEERS)/bin:$$PATH" PYTHONPATH="$(PEERS)/present:$(PEERS_TORCH)"

MATURIN := $(shell grep -o 'maturin==[0-9.]*' pyproject.toml)
# A folder of its own, since the wheel's trainer looks for libtorch only where pip puts it.
WHEEL_TARGET ?= target/wheel

# Every target of this file whose name starts with acceptance-.
ACCEPTANCE_PARTS := $(shell sed -n 's/^\(acceptance-[a-z-]*\):.*/\1/p' Makefile)
.PHONY: run build wheel package test lint chromium peers acceptance $(ACCEPTANCE_PARTS)
.PHONY: bench bench-catalog bench-console bench-data bench-dqn bench-import bench-python

run: build
	"$(RELEASE)/towerctl"

build: | $(NEEDS_LIBTORCH)
	cargo build --release --locked

wheel: export TOWERCTL_WHEEL := 1
wheel: export CARGO_TARGET_DIR := $(WHEEL_TARGET)
wheel: | $(NEEDS_LIBTORCH)
	python3 -m venv target/maturin && target/maturin/bin/pip install --quiet $(MATURIN)
	cargo build --release --locked
	rm -rf target/wheel-data
	install -D -t target/wheel-data/scripts "$(WHEEL_TARGET)"/release/towerctl "$(WHEEL_TARGET)"/release/towerctl-train
	target/wheel-data/scripts/towerctl man target/wheel-data/data/share/man/man1
	target/maturin/bin/maturin build --release --out target/wheels

# The Python package alone, for the benchmarks.
package:
	cargo build --release --locked -p towerctl-python
	rm -rf "$(PACKAGE)" && mkdir "$(PACKAGE)" && cp -r src/python/towerctl "$(PACKAGE)"
	cp "$(RELEASE)/libtowerctl_python.so" "$(PACKAGE)/towerctl/_native.abi3.so"

test: chromium peers | $(NEEDS_LIBTORCH)
	$(WITH_LIBTORCH) cargo test --workspace --locked --no-fail-fast \
		$$(command -v chromium >/dev/null && echo --features browser) \
		$$(command -v Xvfb >/dev/null && command -v xdpyinfo >/dev/null && echo --features xvfb) \
		$$(PATH="$$PATH:/usr/sbin" command -v slurmctld >/dev/null && echo --features slurm) \
		$$(unshare --mount mount -t tmpfs tmpfs /tmp 2>/dev/null && echo --features tmpfs)

# Only root can install it. For anyone else who lacks it, the tests go on without the browser's.
chromium:
	@command -v chromium >/dev/null || { [ "$$(id -u)" = 0 ] && apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium; } || \
		echo "No chromium on PATH, so the labelling page's test is left out."

bench: build peers
	PYTHONPATH="$(PEERS_TORCH)" "$(PEERS)/bin/python" -B tests/benchmarks/speed.py "$(RELEASE)/towerctl"

bench-dqn: build peers
	$(PRESENT_PYTHON) python -B tests/benchmarks/dqn_speed.py "$(RELEASE)/towerctl"

bench-python: package peers
	$(PRESENT_PYTHON):"$(PACKAGE)" python -B tests/benchmarks/python_speed.py

bench-import: build peers
	"$(PEERS)/bin/python" -B tests/benchmarks/import_speed.py "$(RELEASE)/towerctl"

bench-data: build
	tests/benchmarks/large_data_set.sh "$(RELEASE)/towerctl"

bench-catalog: | $(NEEDS_LIBTORCH)
	cargo bench --locked --bench catalog

bench-console: | $(NEEDS_LIBTORCH)
	cargo bench --locked --bench console

# One after another even under -j, since some of them measure. None of these needs a GPU.
acceptance:
	$(MAKE) -j1 --keep-going $(filter-out acceptance-gpu,$(ACCEPTANCE_PARTS))

acceptance-quick: build
	python3 -B tests/benchmarks/learning.py "$(RELEASE)/towerctl" quick frozen baselines ppo shortcuts

acceptance-seeds: build
	python3 -B tests/benchmarks/learning.py "$(RELEASE)/towerctl" seeds

acceptance-summit: build
	python3 -B tests/benchmarks/learning.py "$(RELEASE)/towerctl" summit

acceptance-cpu: build
	python3 -B tests/benchmarks/learning.py "$(RELEASE)/towerctl" cpu phases

# Each part takes under ten minutes, as in `make acceptance-gpu GPU_PARTS=floors`.
GPU_PARTS ?= checks speeds floors
acceptance-gpu: build
	python3 -B tests/benchmarks/gpu.py "$(RELEASE)/towerctl" $(GPU_PARTS)

acceptance-dqn: build
	tests/benchmarks/dqn_learning.sh "$(RELEASE)/towerctl" dqn

acceptance-gym: build peers
	$(PRESENT_PYTHON) tests/benchmarks/dqn_learning.sh "$(RELEASE)/towerctl" gym

acceptance-export: build package peers
	$(PRESENT_PYTHON):"$(PACKAGE)" python -B tests/benchmarks/exported_agent.py "$(RELEASE)/towerctl"

acceptance-decision-focused: build
	python3 -B tests/benchmarks/decision_focused.py "$(RELEASE)/towerctl" gridworld snare ablations tb

acceptance-install: | $(NEEDS_LIBTORCH)
	tests/install.sh

acceptance-crash: | $(NEEDS_LIBTORCH)
	CRASH_ROUNDS=$${CRASH_ROUNDS:-500} cargo test --release --locked --test end_to_end -- \
		crash:: --nocapture --test-threads 1

acceptance-soak: | $(NEEDS_LIBTORCH)
	cargo bench --locked --bench soak

lint: | $(NEEDS_LIBTORCH) $(PEERS)/installed
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features --locked -- -D warnings
	"$(PEERS)/bin/ruff" format --no-cache --check src tests
	"$(PEERS)/bin/ruff" check --no-cache src tests
	"$(PEERS)/bin/mypy" --cache-dir "$(PEERS)/mypy" tests/peers
	PYTHONPATH="$(PEERS)/present" "$(PEERS)/bin/mypy" --cache-dir "$(PEERS)/mypy-present" \
		src/python/towerctl src/kinds/problems/gym tests/python tests/benchmarks

# Prints the two folders, which is how the tests find them.
peers: | $(PEERS)/installed $(PEERS_TORCH)
	@printf '%s\n' "$(PEERS)" "$(PEERS_TORCH)"

# A virtual environment cannot be moved, so a last file marks it as done.
$(PEERS)/installed:
	python3 -m venv --clear "$(PEERS)"
	"$(PEERS)/bin/pip" install --no-deps -r tests/peers/requirements.txt
	"$(PEERS)/bin/pip" install --no-deps --target "$(PEERS)/v3" -r tests/peers/requirements-v3.txt
	"$(PEERS)/bin/pip" install --no-deps --target "$(PEERS)/present" -r tests/peers/requirements-present.txt
	touch "$@"

# Installed under another name first, so that an interrupted download is never mistaken for done.
$(TORCH_HOME):
	rm -rf "$@.partial"
	python3 -m pip install --no-cache-dir --no-compile --target "$@.partial" torch==$(TORCH_VERSION)
	mv "$@.partial" "$@"
