# Needs Rust, Node.js 20 and Python 3. All else is installed on first use.

TOOLS := tests/tools
BIN := $(CURDIR)/.tools/bin
NEED := $(TOOLS)/need.sh
export PATH := $(BIN):$(PATH)

ANVIL := @foundry-rs/anvil@1.7.1
SLIM := 3.4.6
LIBCLANG := /usr/lib/llvm-*/lib/libclang.so /Library/Developer/CommandLineTools/usr/lib/libclang.dylib
VECTORS := insumer_verify-1.10.0
INSTALL_RELEASE := cargo install --locked --path . --root .tools/release
BENCH_RELEASE := TEST_BINARY=$(CURDIR)/.tools/release/bin/anteroom cargo bench --locked

.PHONY: demo demo-channel sandbox test test-long test-slimctl bench bench-watch bench-channels lint generated tools slim-tools anteroom

demo: anteroom $(BIN)/anvil
	$(BIN)/anteroom demo

demo-channel: slim-tools $(BIN)/anvil
	cargo run --locked --features slim --example encrypted_room

sandbox: anteroom $(BIN)/anvil
	$(BIN)/anteroom sandbox

test: tools
	cargo test --locked
	TEST_REDIS=cluster cargo test --locked --test it api::
	cargo test --locked --features slim -- channels --test-threads 6

test-long: export SIMULATED_CALLS ?= 100000
test-long: export FAULT_CALLS ?= 20000
test-long: export FAULT_KILLS ?= 50
test-long: tools
	cargo test --locked --profile bench --test it -- simulation:: faults:: overload:: \
		--include-ignored --nocapture --test-threads 1

test-slimctl: tools $(BIN)/slimctl
	cargo test --locked --features slim --test it slimctl -- --ignored

# PARTS="reads idle" runs only those. It reads /proc, so it needs Linux.
bench: tools benches/baseline/node_modules/.installed
	$(INSTALL_RELEASE)
	$(BENCH_RELEASE) --bench speed -- $(PARTS)

bench-watch: $(BIN)/anvil
	cargo bench --locked --bench watch

bench-channels: $(BIN)/channel-manager
	$(INSTALL_RELEASE) --features slim
	$(BENCH_RELEASE) --features slim --bench channels

lint: tools
	$(NEED) shellcheck shellcheck shellcheck
	cargo fmt --check
	cargo clippy --locked --all-targets --all-features -- --deny warnings
	$(TOOLS)/node_modules/.bin/eslint --config $(TOOLS)/eslint.config.js .
	$(TOOLS)/node_modules/.bin/tsc --noEmit --strict --allowJs --checkJs --module es2022 --target es2022 src/http/pages/room.js
	$(TOOLS)/.venv/bin/ruff check . && $(TOOLS)/.venv/bin/ruff format --check .
	shellcheck .ci/run $(TOOLS)/*.sh examples/curl/*.sh

# Rewrites the files that are made from the source and committed. `make test` fails if one is stale.
generated: $(TOOLS)/node_modules/.installed
	node $(TOOLS)/compile.js
	UPDATE_OPENAPI=1 cargo test --locked --test it the_committed_openapi_document

# After this, a plain `cargo test` works.
tools: slim-tools $(BIN)/anvil $(BIN)/nginx $(TOOLS)/node_modules/.installed $(TOOLS)/.venv/.installed $(TOOLS)/vectors
	$(NEED) redis-server redis-server redis
	$(NEED) curl curl curl
	$(NEED) jq jq jq
	$(NEED) chromium chromium chromium
	$(NEED) openssl openssl openssl
	node $(TOOLS)/compile.js --check

# For the feature `slim`.
slim-tools:
	$(NEED) cmake cmake cmake
	$(NEED) "$(firstword $(wildcard $(LIBCLANG)) libclang)" libclang-dev llvm

anteroom:
	cargo build --locked
	mkdir -p $(BIN)
	ln -sf $(abspath $(or $(CARGO_TARGET_DIR),target))/debug/anteroom $(BIN)/anteroom

$(BIN)/anvil:
	$(NEED) npm npm node
	npm install --prefix .tools --no-save --ignore-scripts --no-audit --no-fund $(ANVIL)
	mkdir -p $(BIN)
	cd $(BIN) && ln -sf ../node_modules/@foundry-rs/anvil-*/bin/anvil anvil

$(BIN)/slimctl: | slim-tools
	cargo install --locked --root .tools agntcy-slimctl@$(SLIM)

$(BIN)/channel-manager: | slim-tools
	cargo install --locked --root .tools agntcy-slim-channel-manager@$(SLIM)

# Debian puts it outside an ordinary user's PATH.
$(BIN)/nginx: export PATH := $(PATH):/usr/sbin
$(BIN)/nginx:
	$(NEED) nginx nginx-light nginx
	mkdir -p $(BIN)
	ln -sf "$$(command -v nginx)" $@

%/node_modules/.installed: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund
	touch $@

$(TOOLS)/.venv/.installed: $(TOOLS)/requirements.txt
	python3 -m venv $(TOOLS)/.venv
	$(TOOLS)/.venv/bin/pip install --quiet --requirement $<
	touch $@

# InsumerAPI's published test vectors ship only in the source distribution.
$(TOOLS)/vectors: | $(TOOLS)/.venv/.installed
	$(TOOLS)/.venv/bin/pip download --quiet --no-deps --no-binary insumer-verify \
		--dest $(TOOLS)/.venv $(subst -,==,$(VECTORS))
	tar -xzf $(TOOLS)/.venv/$(VECTORS).tar.gz -C $(TOOLS)/.venv
	mv $(TOOLS)/.venv/$(VECTORS)/tests/fixtures $@
