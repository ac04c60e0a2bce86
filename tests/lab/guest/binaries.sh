#!/usr/bin/env bash
# Copies the host's newest Ferrule binaries to the node's disk: running them from the shared folder is slow.
set -euo pipefail
shopt -s nullglob

mkdir -p /opt/lab/bin /opt/cni/bin
for binary in /lab/bin/*; do
    name=${binary##*/}
    [ ! "$binary" -nt "/opt/lab/bin/$name" ] || cp --remove-destination --preserve=timestamps "$binary" /opt/lab/bin/
    [ "/usr/local/bin/$name" -ef "/opt/lab/bin/$name" ] || ln -f "/opt/lab/bin/$name" /usr/local/bin/
    case $name in
    sriov | multus) [ "/opt/cni/bin/$name" -ef "/opt/lab/bin/$name" ] || ln -f "/opt/lab/bin/$name" /opt/cni/bin/ ;;
    esac
done
