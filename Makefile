# libtorch comes from the PyPI wheel, kept in a per-user cache. Set LIBTORCH to use your own.
TORCH_VERSION := 2.11.0
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/towerctl
TORCH_HOME := $(CACHE)/torch-$(TORCH_VERSION)
LIBTORCH ?= $(TORCH_HOME)/torch
export LIBTORCH

RELEASE := $(or $(CARGO_TARGET_DIR),target)/release
# Only the trainer has an rpath, so the unit tests of the learning code need the loader's help.
WITH_LIBTORCH := LD_LIBRARY_PATH="$(LIBTORCH)/lib$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"
NEEDS_LIBTORCH := $(if $(filter $(TORCH_HOME)/torch,$(LIBTORCH)),$(TORCH_HOME))

.PHONY: run build test lint chromium bench-data

run: build
	"$(RELEASE)/towerctl"

build: | $(NEEDS_LIBTORCH)
	cargo build --release --locked

test: chromium | $(NEEDS_LIBTORCH)
	$(WITH_LIBTORCH) cargo test --workspace --locked --no-fail-fast \
		$$(command -v chromium >/dev/null && echo --features browser)

# Only root can install it. For anyone else who lacks it, the tests go on without the browser's.
chromium:
	@command -v chromium >/dev/null || { [ "$$(id -u)" = 0 ] && apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium; } || \
		echo "No chromium on PATH, so the labelling page's test is left out."

bench-data: build
	tests/benchmarks/large_data_set.sh "$(RELEASE)/towerctl"

lint: | $(NEEDS_LIBTORCH)
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features --locked -- -D warnings

# Installed under another name first, so that an interrupted download is never mistaken for done.
$(TORCH_HOME):
	rm -rf "$@.partial"
	python3 -m pip install --no-cache-dir --no-compile --target "$@.partial" torch==$(TORCH_VERSION)
	mv "$@.partial" "$@"
