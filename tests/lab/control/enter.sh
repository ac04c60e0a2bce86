#!/usr/bin/env bash
# PID 1 of the lab's namespaces. When it ends, the kernel ends every lab process and frees every link and mount.
# Usage: enter.sh CACHE SETUP OWNER_UID [--until-eof]
set -euo pipefail
export FERRULE_CACHE=$1 LAB_SETUP=$2
export LAB_RUN=$1/run LAB_SCRIPTS=${0%/*}
# shellcheck source=tests/lab/setup.sh
. "$LAB_SCRIPTS/../setup.sh"
ln -s "../$kubernetes_part/bin" "$LAB_RUN/bin"
export PATH=$LAB_RUN/bin:$1/$tools_part/bin:/usr/sbin:/usr/bin:/sbin:/bin
export KUBECONFIG=$LAB_RUN/share/pki/admin.kubeconfig HOME=/run/lab

mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /run
mkdir /run/lab

# "nodes" carries the cluster's traffic and has the address of the `kubernetes` service, as there is no kube-proxy.
# "wire" is the cable between all the cards: with no ageing time it repeats each frame to every port.
ip -batch - <<BATCH
link set lo up
link add nodes type bridge
address add 192.0.2.1/24 dev nodes
address add 10.96.0.1/32 dev nodes
link set nodes up
link add wire type bridge ageing_time 0 mcast_snooping 0
link set wire addrgenmode none
link set wire up
BATCH
for node in node1 node2; do
    for port in eth0 eth1 pf0 pf1; do
        bridge=wire mtu=9216
        [ $port != eth0 ] || bridge=nodes mtu=1500
        echo "tuntap add $node-$port mode tap"
        echo "link set $node-$port addrgenmode none"
        echo "link set $node-$port master $bridge mtu $mtu up"
    done
done | ip -batch -

bash "$LAB_SCRIPTS/pki.sh" "$LAB_RUN/share/pki"
# Not exec: this shell stays to reap orphans.
"$LAB_RUN/lab" serve --owner "${@:3}"
exit
