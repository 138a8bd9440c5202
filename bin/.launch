#!/bin/sh
# Every command in this folder is a link to this file, which runs it from the checkout's .venv.
self=$(readlink -f "$0")
root=${self%/bin/*}
if [ ! -x "$root/.venv/bin/python" ]; then
    echo "${0##*/}: $root has no .venv; run 'make setup' there" >&2
    exit 2
fi
# -P keeps the working folder, which may be a stranger's, off the import path.
exec "$root/.venv/bin/python" -P -c \
    'import sys; del sys.argv[0]; from pipebee.commands.launch import main; main()' "$0" "$@"
