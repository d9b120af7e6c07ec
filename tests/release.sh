#!/usr/bin/env bash
# Packages the debug binary, and installs it as a user with no Rust would. It builds nothing.
# FLEET_ATC_TEST_BIN names another binary. tests/run.sh calls this.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v dpkg-deb >/dev/null || [[ $(uname) != Linux ]]; then
    echo "SKIPPED the release files: they need Linux and dpkg-deb" >&2
    [[ ${CI:-} != true ]]
    exit
fi

checkout=$PWD
version=$(packaging/version.sh)
native=$(uname -m)-unknown-linux-gnu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
repository=file://$work/repository
release=$work/repository/releases/download/v$version
home="$work/a user's home"
installed=$home/.local/bin/fleet-atc

fail() {
    echo "FAILED ${behaviour:-packaging}: $*" >&2
    exit 1
}

# Takes the text that a command has to print, and the command.
prints() {
    local output
    output=$("${@:2}" 2>&1) || fail "${*:2} failed: $output"
    [[ $output == *"$1"* ]] || fail "${*:2} did not print \"$1\": $output"
}

refuses() {
    local output
    if output=$("${@:2}" 2>&1); then fail "${*:2} succeeded: $output"; fi
    [[ $output == *"$1"* ]] || fail "${*:2} did not print \"$1\": $output"
}

# Only what the installer needs is on this user's PATH.
as_user() {
    env -i HOME="$home" TMPDIR="$work/tmp" TMUX_TMPDIR="$work/tmp" PATH="$work/stubs:$work/tools" "$@"
}

# Takes a path, and the body of a script to put there.
stub() {
    mkdir -p "${1%/*}"
    printf '#!/bin/sh\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

mkdir "$work"/{tools,tmp} "$home"
for tool in sh uname mktemp dirname grep sed find tar gzip sha256sum mkdir cp mv rm chmod; do
    ln -s "$(command -v "$tool")" "$work/tools"
done
# The other targets get a script that tells which one it is.
for target in {x86_64,aarch64}-{unknown-linux-gnu,apple-darwin}; do
    stub "$work/binaries/$target/fleet-atc" "echo $target"
done
strip -o "$work/binaries/$native/fleet-atc" "${FLEET_ATC_TEST_BIN:-target/debug/fleet-atc}"
packaging/package.sh --fast --complete --repository "$repository" "$work/binaries" "$release" >/dev/null
cd "$work"

runs_no_part_of_a_truncated_script() {
    local size length
    size=$(wc -c <"$release/install.sh")
    for length in $(seq 1 211 "$size") $((size - 3)) $((size - 2)); do
        [[ -z $(head -c "$length" "$release/install.sh" | as_user sh 2>/dev/null) ]] || fail "$length bytes ran"
    done
    [[ -z $(ls -A "$home") ]] || fail "it wrote into the home directory"
}

installs_from_a_pipe() {
    local output
    output=$(as_user sh <"$release/install.sh")
    [[ $output == *"not on your PATH"* && $output == *"fleet-atc' setup" ]] || fail "$output"
    prints "fleet-atc $version" as_user sh -c "$(grep 'export PATH' <<<"$output"); fleet-atc --version"
    [[ -s $home/.local/share/man/man1/fleet-atc-status.1 ]] || fail "no man page"
    [[ -s $home/.local/share/bash-completion/completions/fleet-atc ]] || fail "no completions"
    [[ $(ls -A "$home") == .local ]] || fail "it wrote outside ~/.local"
}

replaces_a_running_binary() {
    rm "$installed"
    cp "$(command -v cat)" "$installed"
    local line
    coproc running { exec -a cat "$installed"; }
    echo started >&"${running[1]}" && read -r line <&"${running[0]}"
    prints "Next, run: fleet-atc setup" \
        as_user PATH="$home/.local/bin:$work/tools" sh "$release/install.sh" --from "$release"
    echo alive >&"${running[1]}" && read -r line <&"${running[0]}"
    [[ $line == alive ]] || fail "the old program has stopped"
    kill "$!"
    prints "fleet-atc $version" as_user "$installed" --version
}

refuses_a_wrong_sum_and_keeps_the_old_binary() {
    local before
    before=$(stat -c '%i %y' "$installed")
    mkdir "wrong sum"
    cp "$release"/{SHA256SUMS,*"$native.tar.gz"} "wrong sum"
    echo >>"wrong sum/fleet-atc-$version-$native.tar.gz"
    refuses "wrong SHA-256 sum" as_user sh "$release/install.sh" --from "file://$work/wrong%20sum"
    [[ $(stat -c '%i %y' "$installed") == "$before" ]] || fail "the binary has changed"
}

refuses_what_it_cannot_check() {
    mv tools/sha256sum .
    refuses "install sha256sum" as_user sh "$release/install.sh"
    mv sha256sum tools
    mkdir unlisted
    refuses "cannot get unlisted/SHA256SUMS" as_user sh "$release/install.sh" --from unlisted
    grep -v "$native" "$release/SHA256SUMS" >unlisted/SHA256SUMS
    refuses "lists no archive" as_user FLEET_ATC_INSTALL_FROM=unlisted sh "$release/install.sh"
}

keeps_the_old_binary_if_the_new_one_does_not_run() {
    local name=fleet-atc-$version-$native
    stub "broken/$name/fleet-atc" "exit 1"
    (cd broken && tar -czf "$name.tar.gz" "$name" && sha256sum "$name.tar.gz" >SHA256SUMS)
    # With no address written into it, the script uses the files beside it.
    cp "$checkout/packaging/install.sh" broken
    refuses "does not run" as_user sh broken/install.sh
    prints "fleet-atc $version" as_user "$installed" --version
}

leaves_no_temporary_files() {
    [[ -z $(ls -A tmp) && $(ls -A "$home/.local/bin") == fleet-atc ]] || fail "$(ls -A tmp "$home/.local/bin")"
}

picks_the_archive_for_the_machine() {
    local system machine is_apple_silicon target
    while read -r system machine is_apple_silicon target; do
        [[ $target != "$native" ]] || continue
        stub stubs/uname "case \$1 in -s) echo $system ;; -m) echo $machine ;; esac"
        stub stubs/sysctl "echo $is_apple_silicon"
        prints "Installed $target" as_user sh "$release/install.sh" --prefix "other prefix"
    done <<'END'
Linux x86_64 0 x86_64-unknown-linux-gnu
Linux aarch64 0 aarch64-unknown-linux-gnu
Darwin x86_64 0 x86_64-apple-darwin
Darwin x86_64 1 aarch64-apple-darwin
Darwin arm64 1 aarch64-apple-darwin
END
    stub stubs/uname "echo Plan9"
    refuses "no binary for Plan9" as_user sh "$release/install.sh"
    rm -r stubs
}

lists_the_sum_of_every_file() {
    (cd "$release" && sha256sum --check --quiet SHA256SUMS)
    [[ $(find "$release" -type f ! -name SHA256SUMS | wc -l) == $(wc -l <"$release/SHA256SUMS") ]] ||
        fail "a file has no sum"
}

makes_a_debian_package() {
    local deb
    deb=$release/fleet-atc_${version}_$(dpkg --print-architecture).deb
    prints "fleet-atc setup" dpkg-deb --field "$deb" Description
    prints arm64 dpkg-deb --field "$release/fleet-atc_${version}_arm64.deb" Architecture
    dpkg-deb --raw-extract "$deb" deb
    (cd deb && md5sum --check --quiet DEBIAN/md5sums)
    prints "fleet-atc $version" as_user deb/usr/bin/fleet-atc --version
    ls deb/usr/share/{man/man1/fleet-atc.1.gz,doc/fleet-atc/copyright,zsh/vendor-completions/_fleet-atc} >/dev/null
}

gives_the_formula_each_archive_and_its_sum() {
    local formula=$release/fleet-atc.rb
    awk -F '"' '/^ +url / { sub("file://", "", $2); file = $2 } /^ +sha256 / { print $2 "  " file }' "$formula" >sums
    [[ $(sha256sum --check sums | grep -c ': OK$') == 4 ]] || fail "$(cat "$formula")"
    prints "fleet-atc setup" cat "$formula"
    # The release workflow always has Ruby for this.
    if command -v ruby >/dev/null; then prints "Syntax OK" ruby -wc "$formula"; fi
}

points_binstall_at_the_archive() {
    field() {
        sed -n "s/^$1 = \"\(.*\)\"$/\1/p" "$release/Cargo.toml" | sed -n 1p |
            sed "s|{ repo }|$repository|; s/{ name }/fleet-atc/; s/{ bin }/fleet-atc/
                s/{ version }/$version/g; s/{ target }/aarch64-apple-darwin/"
    }
    [[ $(field repository) == "$repository" ]] || fail "the manifest names no repository"
    prints aarch64-apple-darwin tar -xzOf "$(field pkg-url | sed 's|file://||')" "$(field bin-dir)"
}

refuses_a_wrong_tag_and_an_incomplete_release() {
    prints "$version" "$checkout/packaging/version.sh" "v$version"
    refuses "Cargo.toml has version $version" "$checkout/packaging/version.sh" "v$version.1"
    rm -r binaries/*-apple-darwin
    stub "binaries/$native/fleet-atc" "echo fleet-atc $version; [ \"\$1\" != man ] || { /bin/mkdir -p \"\$2\" && : >\"\$2/a.1\"; }"
    refuses "x86_64-apple-darwin" "$checkout/packaging/package.sh" --complete binaries incomplete
    [[ -z $(ls -A incomplete) ]] || fail "it left part of a release"
}

for behaviour in runs_no_part_of_a_truncated_script installs_from_a_pipe replaces_a_running_binary \
    refuses_a_wrong_sum_and_keeps_the_old_binary refuses_what_it_cannot_check \
    keeps_the_old_binary_if_the_new_one_does_not_run leaves_no_temporary_files \
    picks_the_archive_for_the_machine lists_the_sum_of_every_file makes_a_debian_package \
    gives_the_formula_each_archive_and_its_sum points_binstall_at_the_archive \
    refuses_a_wrong_tag_and_an_incomplete_release; do
    "$behaviour"
    echo "ok $behaviour"
done
