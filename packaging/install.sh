#!/bin/sh
# Installs fleet-atc from a release, after checking its SHA-256 sum. `--help` lists the options.
#
# The shell reads up to the last brace before it runs anything, so half a download does nothing.
{
set -eu

# packaging/package.sh writes the address of the release here.
release=''

usage() {
    cat <<'END'
Installs or upgrades fleet-atc, with its man pages and shell completions.

Usage: sh install.sh [--from PLACE] [--prefix DIR]

  --from PLACE   A directory or URL that has SHA256SUMS and the archives. The default is the
                 release that this script was published with, or else its own directory.
  --prefix DIR   Install into DIR/bin and DIR/share. The default is ~/.local.

FLEET_ATC_INSTALL_FROM and FLEET_ATC_INSTALL_PREFIX do the same as the options.
END
}

fail() {
    printf 'install.sh: %s\n' "$*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null 2>&1
}

# Prints a word so that it can be pasted into a shell.
quote() {
    case $1 in
    *[!A-Za-z0-9_./-]*) printf "'%s'" "$(printf '%s\n' "$1" | sed "s/'/'\\\\''/g")" ;;
    *) printf '%s' "$1" ;;
    esac
}

read_options() {
    from=${FLEET_ATC_INSTALL_FROM:-$release}
    prefix=${FLEET_ATC_INSTALL_PREFIX:-${HOME:+$HOME/.local}}
    while [ $# -gt 0 ]; do
        case $1 in
        -h | --help) usage && exit ;;
        --from=* | --prefix=*) option=${1%%=*} value=${1#*=} ;;
        --from | --prefix)
            option=$1 value=${2:-}
            [ $# -eq 1 ] || shift
            ;;
        *) fail "$1 is not an option; --help lists them" ;;
        esac
        shift
        [ -n "$value" ] || fail "$option needs a value"
        if [ "$option" = --from ]; then from=$value; else prefix=$value; fi
    done

    if [ -z "$from" ]; then
        case $0 in
        *install.sh) from=$(dirname -- "$0") ;;
        *) fail "this script names no release; give a directory or URL with --from" ;;
        esac
    fi
    # No shell expands the tilde in --prefix=~/opt.
    case $prefix in
    '') fail "HOME is not set; say where to install with --prefix" ;;
    /*) ;;
    \~ | \~/*) prefix=$HOME${prefix#?} ;;
    *) prefix=$PWD/$prefix ;;
    esac
    from=${from%/} prefix=${prefix%/}
    bin=$prefix/bin
}

choose_target() {
    system=$(uname -s) machine=$(uname -m)
    # Under Rosetta, uname calls an Apple processor x86_64.
    if [ "$system" = Darwin ] &&
        [ "$(PATH=$PATH:/usr/sbin sysctl -n hw.optional.arm64 2>/dev/null)" = 1 ]; then
        machine=arm64
    fi
    case "$system $machine" in
    'Linux x86_64') target=x86_64-unknown-linux-gnu ;;
    'Linux aarch64' | 'Linux arm64') target=aarch64-unknown-linux-gnu ;;
    'Darwin x86_64') target=x86_64-apple-darwin ;;
    'Darwin arm64') target=aarch64-apple-darwin ;;
    *) fail "there is no binary for $system on $machine; build fleet-atc from its source" ;;
    esac
}

# Prints the sum of its input, and then a name.
sha256() {
    if has sha256sum; then
        sha256sum
    elif has shasum; then
        shasum -a 256
    elif has openssl; then
        openssl dgst -sha256 -r
    else
        fail "cannot check the download; install sha256sum, shasum or openssl"
    fi
}

fetch() {
    case $from in
    http://* | https://*)
        if has curl; then
            # An https address must not be redirected to a plain one.
            curl -fsSL --retry 2 --connect-timeout 30 --proto-redir "=https,${from%%:*}" \
                -o "$work/$1" "$from/$1"
        elif has wget; then
            wget -q -O "$work/$1" "$from/$1"
        else
            fail "cannot download from $from; install curl or wget"
        fi
        ;;
    file://*) cp -- "$(printf '%s\n' "${from#file://}" | sed 's/%20/ /g')/$1" "$work/$1" ;;
    *) cp -- "$from/$1" "$work/$1" ;;
    esac || fail "cannot get $from/$1; check the address, or give another with --from"
}

# Leaves the checked archive's files in $unpacked.
download() {
    fetch SHA256SUMS
    line=$(grep -E "^[0-9a-f]{64} [ *]fleet-atc-[0-9A-Za-z.+-]+-$target\\.tar\\.gz\$" "$work/SHA256SUMS") ||
        fail "$from/SHA256SUMS lists no archive for $target; use a release that has one"
    [ "$(printf '%s\n' "$line" | grep -c .)" = 1 ] ||
        fail "$from/SHA256SUMS lists several archives for $target; keep one release in each place"
    expected=${line%% *} archive=${line##*[ *]}

    fetch "$archive"
    actual=$(sha256 <"$work/$archive") || exit
    actual=${actual%% *}
    [ "$actual" = "$expected" ] ||
        fail "$archive has the wrong SHA-256 sum, so nothing was installed. Download it again.
  expected $expected
  found    $actual"

    unpacked=$work/${archive%.tar.gz}
    (cd "$work" && tar -xzf "$archive") || fail "cannot unpack $archive into $work"
    [ -f "$unpacked/fleet-atc" ] || fail "$archive holds no fleet-atc"
}

# A rename within one directory is atomic, and leaves a running daemon its old file.
install_binary() {
    [ ! -d "$bin/fleet-atc" ] || fail "$bin/fleet-atc is a directory; move it away"
    { mkdir -p "$bin" && staged=$(mktemp "$bin/.fleet-atc.XXXXXX") &&
        cp "$unpacked/fleet-atc" "$staged" && chmod 755 "$staged"; } ||
        fail "cannot write to $bin; choose another place with --prefix"
    version=$("$staged" --version </dev/null) ||
        fail "the binary for $target does not run from $bin, so nothing was installed"
    mv -f "$staged" "$bin/fleet-atc" || fail "cannot replace $bin/fleet-atc"
}

install_manual() {
    # An older version may have had a page for a verb that is gone.
    rm -f "$prefix"/share/man/man1/fleet-atc-*.1 &&
        (cd "$unpacked" && find share -type f) | while IFS= read -r file; do
            mkdir -p "$prefix/${file%/*}" && cp -f "$unpacked/$file" "$prefix/$file" || exit
        done
}

say_what_is_next() {
    printf 'Installed %s as %s\n' "$version" "$bin/fleet-atc"
    found=$(command -v fleet-atc) || found=
    program=$(quote "$bin/fleet-atc")
    # shellcheck disable=SC3013 # Every sh has -ef, and POSIX has had it since 2024.
    if [ "$found" -ef "$bin/fleet-atc" ]; then
        program=fleet-atc
    else
        if [ -n "$found" ]; then
            printf '\nYour PATH finds another copy, %s. Remove it, or add' "$found"
        else
            printf '\n%s is not on your PATH. Add' "$bin"
        fi
        printf " this to your shell's profile:\n\n"
        case ${SHELL:-} in
        */fish) printf '    fish_add_path --move %s\n' "$(quote "$bin")" ;;
        *) printf '    export PATH=%s:"%s"\n' "$(quote "$bin")" "\$PATH" ;;
        esac
    fi
    if [ "$is_upgrade" = yes ]; then
        printf '\nA running service keeps the old version until you run: %s service install\n' "$program"
    fi
    printf '\nNext, run: %s setup\n' "$program"
}

read_options "$@"
choose_target
sha256 </dev/null >/dev/null
for tool in tar gzip; do
    has "$tool" || fail "cannot unpack the download; install $tool"
done

staged=
work=$(mktemp -d "${TMPDIR:-/tmp}/fleet-atc.XXXXXX") || fail "cannot make a temporary directory; set TMPDIR"
trap 'rm -rf "$work" ${staged:+"$staged"}' EXIT
trap 'exit 1' HUP INT TERM

download
if [ -e "$bin/fleet-atc" ]; then is_upgrade=yes; else is_upgrade=no; fi
install_binary
install_manual || printf 'install.sh: left out the man pages and completions: cannot write to %s\n' "$prefix/share" >&2
say_what_is_next
}
