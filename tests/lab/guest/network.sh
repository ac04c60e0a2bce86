#!/usr/bin/env bash
# A node's own addresses and routes, and what flanneld's host-gw back end would add to them.
set -euo pipefail
# shellcheck source=/dev/null
. /run/lab/node.env

other=$((3 - NODE_NUMBER))
ip -batch - <<BATCH
link set lo up
link set eth0 up
link set eth1 nomaster
link set eth1 mtu 1500 promisc off up
address flush dev eth1
address replace $NODE_IP/24 dev eth0
route replace default via 192.0.2.1 dev eth0
route replace 10.244.$other.0/24 via 192.0.2.1$other dev eth0
BATCH
echo 1 >/proc/sys/net/ipv4/ip_forward

mkdir -p /run/flannel
cat >/run/flannel/subnet.env <<ENV
FLANNEL_NETWORK=10.244.0.0/16
FLANNEL_SUBNET=10.244.$NODE_NUMBER.1/24
FLANNEL_MTU=1500
FLANNEL_IPMASQ=true
ENV
