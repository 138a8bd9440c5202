#!/usr/bin/env bash
# Answer a question from the Markdown files in a folder and below it: ask-docs.sh FOLDER QUESTION
# Embeddings are cached, so only new and changed passages are embedded again.
set -euo pipefail
folder=$1 question=$2

find -H "$folder" -mindepth 1 -name '.*' -prune -o -name '*.md' ! -type d -print0 | sort -z |
    xargs -0 -r ai-chunk -- | ai-embed | ai-search --top 5 -- "$question" |
    ai -s "Answer only from the passages, and name the source and line of each that you use." -- "$question"
