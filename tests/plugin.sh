#!/usr/bin/env bash
# Lints the plugin, and checks its types against those that the pinned Claude Code writes as it loads
# it. tests/run.sh installs the tools.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/target/tools/node_modules/.bin:$PWD/target/tools/js/node_modules/.bin:$PATH

oxlint --deny-warnings --deny correctness --deny suspicious plugin/hooks
prettier --check --no-semi --single-quote --print-width 100 plugin/hooks

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r plugin .claude-plugin "$scratch"
LAB=$scratch CLAUDE_BIN=$(type -P claude) PATH=$PATH:/usr/sbin:/sbin \
    unshare --map-root-user --net --pid --mount-proc --fork bash -euo pipefail <<'OFFLINE'
ip link set lo up
tests/lab/claude.sh types --plugin-dir "$LAB/plugin" >/dev/null
said=$(env -i HOME="$LAB/home" "$CLAUDE_BIN" plugin validate "$LAB" </dev/null) || { echo "$said" && exit 1; }
timeout 60 sh -c 'until [ -s "$LAB/plugin/tsconfig.json" ]; do sleep 0.1; done'
OFFLINE
tsc --project "$scratch/plugin" --allowJs --checkJs
