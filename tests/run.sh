#!/usr/bin/env bash
# Installs what the tests need, then runs the format check, the linters and every test.
# Arguments go to the test binaries: tests/run.sh gate::
# FLEET_ATC_TEST_TMUX and FLEET_ATC_TEST_LIBC choose another tmux; see tests/lab/with-tmux.sh.
set -euo pipefail
cd "$(dirname "$0")/.."

agents=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @github/copilot@1.0.102 @google/gemini-cli@0.72.0)
tools=$PWD/target/tools
PATH=$tools/venv/bin:$PATH:/usr/sbin:/sbin

skip() {
    echo "SKIPPED $*" >&2
    [[ ${CI:-} != true ]]
}

# Each word is a command and the Debian package that has it.
missing=()
for pair in cc:build-essential tmux:tmux ip:iproute2 unshare:util-linux script:bsdutils \
    pgrep:procps git:git python3:python3 npm:npm shellcheck:shellcheck systemd-analyze:systemd dbus-daemon:dbus \
    nft:nftables ssh:openssh-client; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
if command -v dpkg >/dev/null; then
    # The ordinary user of the systemd tests needs the system's own Python.
    for package in dbus-user-session python3 ca-certificates libwrap0; do
        dpkg -s "$package" &>/dev/null || missing+=("$package")
    done
fi
python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
if ((${#missing[@]})); then
    { "${as_root[@]}" apt-get update -qq && "${as_root[@]}" apt-get install -y -qq "${missing[@]}"; } ||
        skip "installing ${missing[*]}: install them with this system's package manager"
fi

# These two are only unpacked, since installing them would start a server on this machine.
unpack() {
    [[ -x $tools/debian/usr/sbin/$2 ]] && return
    mkdir -p "$tools/debian"
    (
        cd "$tools/debian"
        apt-get download -qq "$1" || { "${as_root[@]}" apt-get update -qq && apt-get download -qq "$1"; } || exit
        dpkg -x "$1"_*.deb . && rm "$1"_*.deb
    )
}
unpack nats-server nats-server || skip "unpacking nats-server: put it at $tools/debian/usr/sbin/nats-server"
unpack openssh-server sshd || skip "unpacking sshd: put it at $tools/debian/usr/sbin/sshd"

# Takes a directory, and the packages that it is to have.
npm_pinned() {
    local prefix=$1 package && shift
    for package; do
        grep -qs "\"version\": \"${package##*@}\"" "$prefix/node_modules/${package%@*}/package.json" && continue
        mkdir -p "$prefix"
        npm install --prefix "$prefix" --no-audit --no-fund --loglevel error --save-exact "$@"
        return
    done
}
npm_pinned "$tools" "${agents[@]}" || skip "installing the agent CLIs"
tests/lab/older.sh || skip "installing the older versions of Claude Code"
npm_pinned "$tools/js" typescript@7.1.2 oxlint@1.100.0 prettier@3.10.3 || skip "installing the JavaScript linters"
# This tmux is as recent as a Mac's, and is used beside the system's own.
for package in ntfy=2.21.0 tmux=3.6a actionlint=1.7.12; do
    name=${package%=*}
    [[ -x $tools/$name/bin/$name ]] || micromamba create -q -y -p "$tools/$name" -c conda-forge "$package" ||
        skip "installing $name with micromamba: put it at $tools/$name/bin/$name"
done
if ! cmp -s tests/lab/requirements.txt "$tools/venv/requirements.txt"; then
    { python3 -m venv "$tools/venv" && pip install --quiet -r tests/lab/requirements.txt &&
        cp tests/lab/requirements.txt "$tools/venv/"; } || skip "installing the Python tools"
fi

lint() {
    if command -v "$1" >/dev/null; then "$@"; else skip "$1: it is not installed"; fi
}

cargo fmt --check
lint shellcheck .ci/run tests/*.sh tests/lab/*.sh plugin/hooks/*.sh packaging/*.sh
lint "$tools/actionlint/bin/actionlint" .github/workflows/*.yml
lint ruff check --no-cache --line-length 100 tests/lab examples scripts
lint mypy --strict --cache-dir "$tools/mypy" tests/lab examples scripts
lint python3 scripts/prices.py --check
if [[ -x $tools/js/node_modules/.bin/tsc ]]; then tests/plugin.sh; else skip "the plugin's checks"; fi
cargo test --locked --no-run

# The other builds take the time in which the tests wait. Linux shares a core out among sessions before it
# heeds a process's niceness, so they get a session too, and a nice one.
builds='tests/clippy.sh && tests/install.sh build'
(($# == 0)) || builds=tests/clippy.sh
if [[ -w /proc/self/autogroup ]]; then
    setsid -w nice -n 19 bash -c "echo 19 >/proc/self/autogroup; $builds" &>target/builds.log &
    trap 'kill -- "-$!" 2>/dev/null || :' EXIT
else
    nice -n 19 bash -c "$builds" &>target/builds.log &
fi
# Most tests spend their time waiting for an agent, so more of them run than there are cores.
RUST_TEST_THREADS=${RUST_TEST_THREADS:-5} cargo test --locked -- "$@"
wait $! || { cat target/builds.log && exit 1; }
trap - EXIT
grep SKIPPED target/builds.log || :
(($#)) || tests/install.sh try
(($#)) || tests/release.sh
