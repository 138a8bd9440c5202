#!/usr/bin/env bash
# conda-install.sh FOLDER PACKAGE...: install programs from conda-forge into FOLDER/bin.
set -euo pipefail
folder=$1
shift
installer=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "this target installs $* from conda-forge, which needs micromamba, mamba or conda on PATH" >&2
    exit 2
}
"$installer" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@" > /dev/null || {
    rm -rf "$folder"
    exit 1
}
