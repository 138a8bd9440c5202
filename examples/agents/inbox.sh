#!/usr/bin/env bash
# Triage a message, and print the outcome as a table: inbox.sh MESSAGE
# With pipefail, a script that does not decode or a call that fails ends this one too.
set -euo pipefail
here=$(dirname "$0")

ss-decode "$here/triage.ss" | ss-vm --max-cost 0.10 --csv -- "$1"
