#!/usr/bin/env bash
# Lints the Rust code for this system, and for macOS. tests/run.sh calls this.
set -euo pipefail
cd "$(dirname "$0")/.."

# The macOS code is neither linked nor run. conda-forge has no Apple library for Rust 1.95.
lint_macos() {
    local target=aarch64-apple-darwin apple=$PWD/target/tools/apple path=$PATH
    if [[ ! -d $(rustc --print sysroot)/lib/rustlib/$target ]]; then
        if [[ ! -x $apple/bin/cargo ]] &&
            ! micromamba create -q -y -p "$apple" -c conda-forge rust=1.96.0 "rust-std-$target=1.96.0"; then
            echo "SKIPPED the macOS check: run rustup target add $target" >&2
            [[ ${CI:-} != true ]]
            return
        fi
        path=$apple/bin:$PATH
    fi
    # The three variables pass over its C code.
    PATH=$path CC_aarch64_apple_darwin=true CXX_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true \
        cargo clippy --locked --target "$target" --target-dir target/macos -- -D warnings
}

[[ $(uname) == Darwin ]] || lint_macos
cargo clippy --locked --all-targets -- -D warnings
