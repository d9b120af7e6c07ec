#!/bin/sh
# Prints the name of the CLI's files in the folder $1, and then whatever is written to its pipe there.
set -eu
umask 077
mkdir -p "$1"
cd "$1"

# A container that shares the folder has pids of its own.
namespace=$(readlink /proc/self/ns/pid 2>/dev/null) || namespace='[]'
namespace=${namespace#*[}
namespace=${namespace%]}
name=$PPID@$namespace

# A killed CLI leaves its files, and a reader that exits at the next line.
for file in *"@$namespace".*; do
    if [ -e "$file" ] && ! kill -0 "${file%@*}" 2>/dev/null; then
        if [ -p "$file" ]; then echo 1<>"$file"; fi
        rm -f "$file"
    fi
done

rm -f "$name".*
mkfifo "$name.pipe"
exec 0<>"$name.pipe"
echo "$name"
exec cat
