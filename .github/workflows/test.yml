name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      - if: runner.os == 'Linux'
        name: Allow a private network namespace, and demand the real T3
        run: |
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          echo T3THREADS_REQUIRE_T3=1 >> "$GITHUB_ENV"
      - run: make test
      - run: make lint
      - if: runner.os == 'Linux'
        run: |
          go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.7
          PATH="$(go env GOPATH)/bin:$PATH" .ci/check-packaging
