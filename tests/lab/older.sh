#!/usr/bin/env bash
# Installs the older versions of Claude Code that the tests run, under target/tools/older. Those
# that are there already are left alone. tests/it/support/older.rs names the same versions.
set -euo pipefail
cd "$(dirname "$0")/../.."

# The first is from before mods, which came in 2.1.287.
versions=(2.1.240 2.1.300)
prefix=$PWD/target/tools/older

aliases=() is_complete=true
for version in "${versions[@]}"; do
    aliases+=("claude-$version@npm:@anthropic-ai/claude-code@$version")
    said=$(HOME=$prefix "$prefix/node_modules/claude-$version/bin/claude.exe" --version 2>/dev/null) || true
    [[ $said == "$version "* ]] || is_complete=false
done
$is_complete && exit

mkdir -p "$prefix"
npm install --prefix "$prefix" --no-audit --no-fund --loglevel error --save-exact --no-bin-links "${aliases[@]}"
