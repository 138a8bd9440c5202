#!/usr/bin/env bash
# Answer a question from a folder of Markdown files: ask-docs.sh FOLDER QUESTION
# Embeddings are cached, so only new and changed passages are embedded again.
set -euo pipefail
folder=$1 question=$2

ai-chunk "$folder"/*.md | ai-embed | ai-search --top 5 -- "$question" |
    ai -s "Answer only from the passages, and name the source and line of each that you use." -- "$question"
