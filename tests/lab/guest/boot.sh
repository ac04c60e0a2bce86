#!/usr/bin/env bash
# Brings a node's links up. The kernel's command line gives $lab_node, the node's number.
set -euo pipefail
# shellcheck source=tests/lab/guest/cards.sh
. /lab/guest/cards.sh

[[ $(</proc/cmdline) =~ lab_node=([0-9]+) ]]
number=${BASH_REMATCH[1]}
echo "node$number" >/proc/sys/kernel/hostname
echo "node$number" >/etc/hostname
printf '127.0.0.1 localhost\n192.0.2.1 control\n192.0.2.11 node1\n192.0.2.12 node2\n' >/etc/hosts
: >/etc/resolv.conf
mkdir -p /run/lab
printf 'NODE_NUMBER=%s\nNODE_IP=192.0.2.1%s\n' "$number" "$number" >/run/lab/node.env
cp --update /lab/lab /opt/lab/lab

# The lab takes a silent console for a hung node.
echo "loading the drivers"
modprobe virtio_net
if [ -e /etc/lab-no-vfs ] || [ -e /lab/scratch/no-vfs ]; then power_cards bare; else power_cards vfs; fi
card_state >/run/lab/cards
echo "starting the network"
bash /lab/guest/network.sh
