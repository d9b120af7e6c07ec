#!/usr/bin/env bash
# Run a command for which `tmux` is another build, or searches a pane as it does on macOS.
#
#   FLEET_ATC_TEST_LIBC=macos ./with-tmux.sh DIR COMMAND [arguments]
#
# DIR                  an empty directory for its files
# FLEET_ATC_TEST_TMUX  the tmux to run                                  (the one on PATH)
# FLEET_ATC_TEST_LIBC  macos, or isspace for that part of macos_libc.c  (the system's)
#
# The lab's panes have a PATH of their own, so the tmux on PATH is covered with a mount. Only the
# command sees that mount. It needs root, if only in a user namespace.
set -euo pipefail

dir=${1:?usage: with-tmux.sh DIR COMMAND [arguments]} && shift
usual=$(realpath "$(type -P tmux)")
real=$(realpath "${FLEET_ATC_TEST_TMUX:-$usual}")
if [[ $real == "$usual" ]]; then
    real=$dir/tmux
    cp "$usual" "$real"
fi

case ${FLEET_ATC_TEST_LIBC:-} in
macos) part=-UONLY_ISSPACE ;;
isspace) part=-DONLY_ISSPACE ;;
"") part= ;;
*) echo "with-tmux.sh: FLEET_ATC_TEST_LIBC is macos or isspace" >&2 && exit 2 ;;
esac
shim=${part:+$dir/macos_libc.so}
[[ -z $shim ]] || cc -Wall -shared -fPIC "$part" -o "$shim" "$(dirname "$0")/macos_libc.c" -ldl

printf '#!/bin/sh\nLD_PRELOAD=%q exec %q "$@"\n' "$shim" "$real" >"$dir/wrapper"
chmod +x "$dir/wrapper"
# shellcheck disable=SC2016 # The inner shell expands these.
exec unshare --mount bash -c 'mount --bind "$1" "$2" && exec "${@:3}"' - "$dir/wrapper" "$usual" "$@"
