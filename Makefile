# Each target first installs what it needs beyond Rust.

RELEASE := $(or $(CARGO_TARGET_DIR),target)/release

.PHONY: run test demo bench build lint setup

run: build ## Start the engine, in the menu-bar app if there is a desktop, and show your threads
	$(RELEASE)/t3threads overview

test: setup
	cargo test --locked --workspace -- --test-threads 4

demo: setup ## Open a shell with three simulated machines
	cargo build --locked --workspace
	$(or $(CARGO_TARGET_DIR),target)/debug/demo

bench: setup ## ARGS takes --size large, --t3-home PATH or --seed N
	cargo build --locked --release -p t3threads -p t3-sim -p t3threads-e2e
	$(RELEASE)/bench $(ARGS)

build: setup
	cargo build --locked --release -p t3threads -p t3threads-app

lint: setup
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

setup:
	@packaging/install-dependencies
