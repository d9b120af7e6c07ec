#!/usr/bin/env bash
# Prints the version in Cargo.toml. Given a tag, fails unless the tag names that version.
set -euo pipefail

version=$(sed -n '/^\[package\]/,/^\[/s/^version = "\(.*\)"$/\1/p' "$(dirname "$0")/../Cargo.toml")
if [[ -z $version ]]; then
    echo "version.sh: Cargo.toml has no version under [package]" >&2
    exit 1
fi
if (($#)) && [[ $1 != "v$version" ]]; then
    echo "version.sh: the tag is $1, but Cargo.toml has version $version; change one of them" >&2
    exit 1
fi
echo "$version"
