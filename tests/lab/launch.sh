# shellcheck shell=bash
# What claude.sh and agent.sh share. Both source it.

lab=${LAB:-/tmp/lab}
home=$lab/home

links=$(ip -o link show up)
if grep -qv LOOPBACK <<<"$links"; then
    echo "${0##*/}: run this in a loopback-only network namespace (unshare -n)" >&2
    exit 1
fi

tmux() {
    env -i HOME="$home" PATH="$lab/bin:/usr/bin:/bin" LANG=C.UTF-8 SHELL=/bin/bash PS1='$ ' \
        TMPDIR="$lab/tmp" TMUX_TMPDIR="$lab" "$(type -P tmux)" -f /dev/null "$@"
}

# launch NAME FOLDER LINE READY [VAR=value...] types LINE into a new session, waits for the words READY,
# and prints the pane id. The CLI runs under a shell, as it does for a person, so the pane outlives it.
launch() {
    local name=$1 folder=$2 line=$3 ready=${LAB_READY:-$4} size=${LAB_SIZE:-120x40} pane pid further
    shift 4
    read -ra further <<<"${LAB_ENV:-}"
    set -- "$@" "${further[@]}"
    read -r pane pid < <(tmux new-session -dPF '#{pane_id} #{pane_pid}' -s "$name" -c "$folder" \
        -x "${size%x*}" -y "${size#*x}" "${@/#/-e}" bash --norc)
    tmux send-keys -t "$pane" -l "$line"$'\n'

    # Starting is most of a CLI's work, and gives way to the labs that are in the middle of something.
    # Only the machine's own root can be sure of taking that back.
    local share=/proc/$pid/autogroup
    [[ -w $share && -w /proc/sys/kernel/sched_autogroup_enabled ]] || share=/dev/null
    for _ in {1..1200}; do
        sleep 0.1
        [[ $(tmux capture-pane -pt "$pane") == *"$ready"* ]] && echo 0 >"$share" && echo "$pane" && return
        echo 8 >"$share"
    done
    echo "${0##*/}: no prompt after two minutes; the pane shows:" >&2
    tmux capture-pane -pt "$pane" >&2
    return 1
}
