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
lab=${LAB:-/tmp/lab} size=${LAB_SIZE:-120x40} key=made-up-key
home=$lab/home project=$lab/home/project

links=$(ip -o link show up)
if grep -qv LOOPBACK <<<"$links"; then
    echo "claude.sh: run this in a loopback-only network namespace (unshare -n)" >&2
    exit 1
fi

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
session_env=()
for pair in "$auth" "ANTHROPIC_BASE_URL=${LAB_API:-http://127.0.0.1:8080}/$name" \
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 "CLAUDE_CODE_MAX_RETRIES=${LAB_RETRIES:-1}" ${LAB_ENV:-}; do
    session_env+=(-e "$pair")
done

tmux() {
    env -i HOME="$home" PATH="$lab/bin:/usr/bin:/bin" LANG=C.UTF-8 SHELL=/bin/bash PS1='$ ' \
        TMPDIR="$lab/tmp" TMUX_TMPDIR="$lab" "$(type -P tmux)" -f /dev/null "$@"
}

# The CLI runs under a shell, as it does for a person, so the pane outlives it.
pane=$(tmux new-session -dPF '#{pane_id}' -s "$name" -c "$project" -x "${size%x*}" -y "${size#*x}" \
    "${session_env[@]}" bash --norc)
line="claude ${*@Q}"
[[ -z ${LAB_WRAP:-} ]] || line="env -u TMUX -u TMUX_PANE script -qc ${line@Q} /dev/null"
tmux send-keys -t "$pane" -l "$line"$'\n'

for _ in {1..300}; do
    [[ $(tmux capture-pane -pt "$pane") == *"${LAB_READY:-❯}"* ]] && echo "$pane" && exit
    sleep 0.1
done
echo "claude.sh: no prompt after 30 s; the pane shows:" >&2
tmux capture-pane -pt "$pane" >&2
exit 1
