#!/usr/bin/env bash
# Find the sections about caching in some Markdown files, and summarize each.
set -euo pipefail
cd "$(dirname "$0")"

found=$(pipebee doctor | grep '"check":"model"' || true)
if [[ $found == *"no model is set up"* ]]; then
    export AI_MODEL=tiny
    echo "No model or key is set up, so this uses -m tiny: small, offline and crude (a 750 MB download, once)." >&2
else
    found=${found#*'"text":"'}
    echo "Model: ${found%'"}'}" >&2
fi

echo '$ cat docs/*.md | ai-filter "about caching" | ai-map "summarize"' >&2
cat docs/*.md | ai-filter "about caching" | ai-map "summarize"
