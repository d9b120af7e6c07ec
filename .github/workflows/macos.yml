# Builds on a Mac and runs what can run there. The tests that start an agent CLI need Linux's
# namespaces, and are left to tests/run.sh.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: macos-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install Rust and tmux
        run: |
          rustup toolchain install 1.96.0 --profile minimal --component clippy
          rustup default 1.96.0
          brew install tmux

      - name: Lint
        run: cargo clippy --locked -- -D warnings

      - name: Test the rules and the readers
        run: cargo test --locked --lib

      - name: Test the guard on the real tmux, and the facts about processes
        if: ${{ !cancelled() }}
        run: |
          cargo test --locked --test it -- macos::guard:: macos::processes:: launchd:: subprocess::

      - name: Run the service under the real launchd
        if: ${{ !cancelled() }}
        run: |
          cargo install --locked --debug --path . --target-dir target
          daemon() { fleet-atc service status --json | jq -er 'select(.running) | .unit.pid'; }
          fleet-atc service install
          fleet-atc doctor

          # The watchdog's own timer has to replace a daemon that hangs.
          frozen=$(daemon)
          kill -STOP "$frozen"
          for _ in {1..40}; do
            successor=$(daemon) && break
            sleep 2
          done
          [[ -n $successor && $successor != "$frozen" ]] || exit 1
          fleet-atc service uninstall

      - name: Show the service's log
        if: ${{ failure() }}
        run: tail -n 100 ~/Library/Logs/fleet-atc.log
