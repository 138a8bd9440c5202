#!/usr/bin/env bash
set -euo pipefail
cat -- "$@" | wc -l
