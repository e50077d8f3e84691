# Each target first installs what it needs beyond Rust and Node.js.

TARGET := $(or $(CARGO_TARGET_DIR),target)
RELEASE := $(TARGET)/release
PINNED_T3 := tests/contract/node_modules/.installed
# This builds the programs that the suites with a real T3 run, as `make test` builds them.
PROGRAMS := cargo test --locked --workspace --no-run --test usage --test sim

.PHONY: run test test-t3 test-agents faults demo bench screenshots build deb dmg ui js lint setup

run: build ## Start the engine, in the menu-bar app if there is a desktop, and show your threads
	$(RELEASE)/t3threads overview

test: ui js $(PINNED_T3)
	npm --prefix ui test
	cargo test --locked --workspace -- --test-threads 4

test-t3: ui ## Linux only. The contract suite against another T3: T3=latest, T3=0.0.42 or T3=path/to/t3
	$(PROGRAMS)
	T3THREADS_T3=$$(tests/contract/locate-t3 "$(or $(T3),$(error Name a T3, as in T3=latest))") && export T3THREADS_T3 && \
		cargo test --locked --workspace --test contract -- --test-threads 4 real::

test-agents: ui $(PINNED_T3) tests/agents/node_modules/.package-lock.json ## Linux only. The real Codex and Claude Code under the real T3
	$(PROGRAMS)
	cargo test --locked --workspace --test agents -- --ignored --test-threads 2

faults: setup ## The fault tests at full size. SEEDS takes a count, or a range such as 7-7
	cargo build --locked -p t3threads -p t3-sim
	T3THREADS_FAULTS=full T3THREADS_FAULT_SEEDS=$(or $(SEEDS),1) \
		cargo test --locked -p t3threads-e2e --test e2e faults:: -- --nocapture --test-threads 1

demo: ui ## Open a shell with three simulated machines
	cargo build --locked --workspace
	$(TARGET)/debug/demo

BENCHES := "bench" "bench --large" "bench --distant" "bench-find" "bench-app" "bench-app --large"

bench: ui ## Every benchmark, or one as ONLY="bench --large". The app's need Linux
	cargo build --locked --release --workspace $(addprefix --bin ,t3threads t3threads-app t3-sim stand-in-model bench bench-find bench-app)
	@for run in $(if $(ONLY),"$(ONLY)",$(BENCHES)); do echo "$$run"; $(RELEASE)/$$run || missed=1; done; [ -z "$$missed" ]

screenshots: ui ## Linux only. Every view goes to target/screenshots, and the README's to docs/pictures
	@packaging/install-dependencies imagemagick fonts-inter fonts-jetbrains-mono
	cargo build --locked --workspace
	$(TARGET)/debug/screenshots $(TARGET)/screenshots
	$(TARGET)/debug/screenshots $(TARGET)/screenshots/crowded --crowded
	docs/pictures/compose $(TARGET)/screenshots

build: ui
	cargo build --locked --release -p t3threads -p t3threads-app

deb: build ## Linux only. The package goes to target/packages
	packaging/linux/make-deb $(RELEASE) $(TARGET)/packages

dmg: ui ## macOS only. The universal app, its disk image and the cask go to target/packages
	packaging/macos/make-dmg $(TARGET)/packages

js: packaging/npm/dist/index.js

packaging/npm/dist/index.js: packaging/npm/node_modules/.package-lock.json $(wildcard packaging/npm/*.ts)
	npm --prefix packaging/npm run build

packaging/npm/node_modules/.package-lock.json: packaging/npm/package-lock.json | setup
	npm --prefix packaging/npm ci --no-audit --no-fund

ui: ui/dist/panel.html

ui/dist/panel.html: ui/node_modules/.package-lock.json $(filter-out %.gen.ts,$(wildcard ui/*.html ui/*.ts ui/src/*.* ui/src/*/*)) | setup
	npm --prefix ui run build

ui/node_modules/.package-lock.json: ui/package-lock.json | setup
	npm --prefix ui ci --no-audit --no-fund

# The package bundles all that it needs, for one platform only, and npm cannot install that from a lock file.
$(PINNED_T3): tests/contract/package.json | setup
	npm --prefix tests/contract install --ignore-scripts --no-audit --no-fund
	mkdir -p $(@D) && touch $@

tests/agents/node_modules/.package-lock.json: tests/agents/package-lock.json | setup
	npm --prefix tests/agents ci --ignore-scripts --no-audit --no-fund

lint: ui
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	npm --prefix ui run lint

setup:
	@packaging/install-dependencies
