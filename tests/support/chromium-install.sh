#!/usr/bin/env bash
# chromium-install.sh FOLDER: unpack Debian's Chromium, and the libraries that this machine lacks, with no need of root.
set -euo pipefail
folder=$(realpath -m "$1")
command -v apt-get > /dev/null || {
    echo "the browser tests need chromium on PATH, or Debian's apt-get to fetch it" >&2
    exit 2
}
scratch=$(mktemp -d)
trap 'status=$?; rm -rf "$scratch"; [ $status = 0 ] || rm -rf "$folder"' EXIT
mkdir -p "$scratch"/{lists,archives}/partial "$folder/bin"
apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o Debug::NoLocking=1
    -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" install --download-only --reinstall --no-install-recommends chromium chromium-common fonts-dejavu-core
for package in "$scratch"/archives/*.deb; do
    dpkg-deb --extract "$package" "$folder"
done
echo '<fontconfig><dir prefix="relative">usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir></fontconfig>' \
    > "$folder/fonts.conf"
cat > "$folder/bin/chromium" <<'LAUNCHER'
#!/bin/sh
root=$(dirname "$(dirname "$(readlink -f "$0")")")
libraries=lib/$(uname -m)-linux-gnu
export LD_LIBRARY_PATH="$root/usr/$libraries:$root/usr/$libraries/pulseaudio:$root/$libraries"
export FONTCONFIG_FILE="$root/fonts.conf"
exec "$root/usr/lib/chromium/chromium" "$@"
LAUNCHER
chmod +x "$folder/bin/chromium"
"$folder/bin/chromium" --version > /dev/null
