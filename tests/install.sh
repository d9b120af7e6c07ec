#!/usr/bin/env bash
# Installs from a `cargo package` archive and from a git URL, deletes the sources, and has each
# binary install its service and recover a real session. tests/run.sh calls this.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$PWD/target/install
rm -rf "$work"
mkdir -p "$work/sources/git" "$work/sources/archive"
install=(cargo install --quiet --locked --debug --target-dir target)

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
for way in archive git; do
    FLEET_ATC_TEST_BIN=$work/$way/bin/fleet-atc cargo test --locked --test it -- --exact \
        service::recovers_a_session_as_an_ordinary_user verbs::prints_completions_and_man_pages
done
rm -rf "$work"
