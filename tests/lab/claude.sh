#!/usr/bin/env bash
# Start the real Claude Code CLI against model_api.py in a new session of a private
# tmux server, wait for its prompt, and print the pane id.
#
#   unshare -n bash                  # required: a network with nothing but loopback
#   ip link set lo up
#   ./model_api.py --port 8080 &
#   CLAUDE_BIN=/path/to/claude ./claude.sh NAME [claude arguments]
#   curl -d '[{"text": "Hello"}]' http://127.0.0.1:8080/NAME/script
#   TMUX= TMUX_TMPDIR=/tmp/lab tmux attach -t NAME     # kill-server ends the lab
#
# LAB       holds the home and the tmux socket               (/tmp/lab)
# LAB_API   the mock                                         (http://127.0.0.1:8080)
# LAB_AUTH  key or subscription, both made up                (key)
# LAB_ENV   further VAR=value words for the CLI
# LAB_READY the words to wait for, if a setting changes the prompt
# LAB_SIZE  of the pane                                      (120x40)
# LAB_WRAP  if set, it runs in a terminal of its own inside the pane, which hides tmux from it
# LAB_RETRIES  that the CLI makes by itself                  (1)
#
# The default permission mode needs a server-side check that the mock lacks, so for
# scripts that run commands pass: --permission-mode manual --allowedTools Bash
set -euo pipefail

name=${1:?usage: claude.sh NAME [claude arguments]} && shift
bin=$(realpath "${CLAUDE_BIN:?set CLAUDE_BIN to the claude executable}")
# shellcheck source=tests/lab/launch.sh
source "$(dirname "$0")/launch.sh"
key=made-up-key project=$home/project

if [[ ! -e $home/.claude.json ]]; then
    mkdir -p "$project" "$home/.claude" "$lab/bin" "$lab/tmp"
    cat >"$home/.claude.json" <<JSON
{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["$key"]},
 "projects": {"$project": {"hasTrustDialogAccepted": true}}}
JSON
fi
ln -sfn "$bin" "$lab/bin/claude"

auth=ANTHROPIC_API_KEY=$key
[[ ${LAB_AUTH:-key} == subscription ]] && auth=CLAUDE_CODE_OAUTH_TOKEN=made-up-token
line="claude ${*@Q}"
[[ -z ${LAB_WRAP:-} ]] || line="env -u TMUX -u TMUX_PANE script -qc ${line@Q} /dev/null"
launch "$name" "$project" "$line" ❯ "$auth" "ANTHROPIC_BASE_URL=${LAB_API:-http://127.0.0.1:8080}/$name" \
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 "CLAUDE_CODE_MAX_RETRIES=${LAB_RETRIES:-1}"
