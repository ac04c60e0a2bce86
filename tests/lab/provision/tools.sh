#!/usr/bin/env bash
# QEMU and etcd from Debian 13, runnable on any host through that tree's own loader.
# Older QEMUs either lack the igb card or never give its VFs carrier.
out=$1
# shellcheck source=tests/lab/setup.sh
. "$3/../setup.sh"
case $arch in
amd64) package=qemu-system-x86 qemu=qemu-system-x86_64 ;;
arm64) package=qemu-system-arm qemu=qemu-system-aarch64 ;;
esac
mmdebstrap --variant=extract --include="$package,etcd-server" \
    --keyring=/usr/share/keyrings/debian-archive-keyring.gpg trixie "$out/tree"

mkdir "$out/bin"
for program in "$qemu" etcd; do
    cat >"$out/bin/$program" <<'SCRIPT'
#!/bin/sh
tree=${0%/*}/../tree
lib=$tree/usr/lib/x86_64-linux-gnu
export QEMU_MODULE_DIR="$lib/qemu"
exec "$lib/ld-linux-x86-64.so.2" --library-path "$lib" "$tree/usr/bin/${0##*/}" "$@"
SCRIPT
    chmod +x "$out/bin/$program"
    "$out/bin/$program" --version
done
