#!/usr/bin/env bash
# Puts promtool in the folder $1, unless PATH has one. Debian 12 has it only in the package of the
# Prometheus server, and installing that would start the server. So the one file is unpacked.
set -euo pipefail
! PATH=$1:$PATH type -P promtool >/dev/null || exit 0
if ! command -v apt-get >/dev/null; then
    echo "Install promtool, which comes with Prometheus." >&2
    exit 1
fi
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
mkdir -p "$1"
out=$(readlink -f "$1")
cd "$work"
apt-get -qq download promtool 2>/dev/null || apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus
dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool
mv usr/bin/promtool "$out/"
