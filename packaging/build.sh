#!/usr/bin/env bash
# Builds the release binary for one target, and copies it to DIR/TARGET/fleet-atc for package.sh.
set -euo pipefail

fail() {
    echo "build.sh: $*" >&2
    exit 1
}

(($# >= 2)) || fail "usage: packaging/build.sh TARGET DIR [CARGO OPTION...]"
target=$1
mkdir -p "$2/$target"
out=$(cd "$2/$target" && pwd)
shift 2
cd "$(dirname "$0")/.."
target_dir=${CARGO_TARGET_DIR:-target}

link=()
case $target in
x86_64-unknown-linux-gnu | aarch64-unknown-linux-gnu)
    cc=${target%%-*}-linux-gnu-gcc
    [[ $(uname -sm) != "Linux ${target%%-*}" ]] || cc=cc
    command -v "$cc" >/dev/null || fail "$target needs the C compiler $cc; install it and run this again"
    export "CARGO_TARGET_$(tr a-z- A-Z_ <<<"$target")_LINKER=$cc"
    export RUSTFLAGS="${RUSTFLAGS:+$RUSTFLAGS }-C target-feature=+crt-static"

    # Cargo does not watch a linker's inputs, so the object's name changes with its source.
    mkdir -p "$target_dir/$target"
    object=$(cd "$target_dir/$target" && pwd)/nss-$(cksum <packaging/nss.c | cut -d ' ' -f 1).o
    "$cc" -Wall -Werror -O2 -fPIE -c packaging/nss.c -o "$object"
    link=(-C "link-arg=$object")
    ;;
x86_64-apple-darwin | aarch64-apple-darwin)
    [[ $(uname -s) == Darwin ]] || fail "$target can be built only on a Mac"
    export MACOSX_DEPLOYMENT_TARGET=${MACOSX_DEPLOYMENT_TARGET:-11.0}
    ;;
*) fail "$target is not a release target; docs/install.md lists them" ;;
esac

# A Mac's bash 3.2 takes an empty array for an unset one.
cargo rustc --locked --release --bin fleet-atc --target "$target" --target-dir "$target_dir" "$@" \
    -- ${link[@]+"${link[@]}"}
binary=$target_dir/$target/release/fleet-atc

if [[ $target == *-linux-* ]]; then
    headers=$(LC_ALL=C readelf --program-headers --dynamic "$binary")
    [[ $headers != *INTERP* && $headers != *NEEDED* ]] ||
        fail "$binary is not static; unset CARGO_ENCODED_RUSTFLAGS and run this again"
fi
install -m 755 "$binary" "$out/fleet-atc"
echo "Built $out/fleet-atc"
