#!/usr/bin/env bash
# `build` installs from a `cargo package` archive and from a git URL, and deletes the sources. `try` has
# each binary install its service and recover a real session. tests/run.sh calls both.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$PWD/target/install

build() {
    rm -rf "$work"
    mkdir -p "$work/sources/git" "$work/sources/archive"
    # It shares the built libraries with the tests, and leaves the binary that they run alone.
    local install=(env CARGO_BUILD_BUILD_DIR="$PWD/target" cargo install --quiet --locked --debug --target-dir "$work/sources/target")

    cargo package --quiet --locked --no-verify --allow-dirty --target-dir "$work/sources"
    tar -xzf "$work"/sources/package/*.crate -C "$work/sources/archive" --strip-components 1 --touch
    "${install[@]}" --root "$work/archive" --path "$work/sources/archive"

    git ls-files -z --cached --others --exclude-standard |
        tar -c --null --ignore-failed-read -T - | tar -x -C "$work/sources/git"
    (
        cd "$work/sources/git"
        git init --quiet
        git add --all
        git -c user.name=test -c user.email=test@example.org -c commit.gpgsign=false commit -qm test
    )
    "${install[@]}" --root "$work/git" --git "file://$work/sources/git"
    rm -rf "$work/sources"
}

try() {
    for way in archive git; do
        FLEET_ATC_TEST_BIN=$work/$way/bin/fleet-atc cargo test --locked --test it -- --exact \
            service::recovers_a_session_as_an_ordinary_user verbs::prints_completions_and_man_pages
    done
    rm -rf "$work"
}

case ${1:-} in
build) build ;;
try) try ;;
*) echo "usage: tests/install.sh build|try" >&2 && exit 2 ;;
esac
