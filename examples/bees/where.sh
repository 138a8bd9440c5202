#!/usr/bin/env bash
# Watch bees look for a definition, with no model and no network: where.sh NAME [FOLDER]
# With pipefail the status is skep-run's: 1 if the queen found nothing.
set -euo pipefail
name=$1 folder=$(cd "${2:-$(dirname "$0")/shop}" && pwd)
cd "$(dirname "$0")"

skep-run --cells browser.py --context "root=$folder" --mind "exec:python3 mind.py" "where is $name defined?" |
    skep-view
