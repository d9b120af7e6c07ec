#!/bin/sh
# Prints the CLI's pid, and then whatever is written to the pipe of that name in the folder $1.
set -eu
umask 077
mkdir -p "$1"
cd "$1"

# A killed CLI leaves its files, and a reader that exits at the next line.
for file in [0-9]*; do
    if [ -e "$file" ] && ! kill -0 "${file%%.*}" 2>/dev/null; then
        if [ -p "$file" ]; then echo 1<>"$file"; fi
        rm -f "$file"
    fi
done

rm -f "$PPID".*
mkfifo "$PPID.pipe"
exec 0<>"$PPID.pipe"
echo "$PPID"
exec cat
