#!/usr/bin/env bash
# Returns a node with no pods to how it booted: flannel as its only network, 14 untouched VFs, no state.
set -euo pipefail
shopt -s nullglob
# shellcheck source=tests/lab/guest/cards.sh
. /lab/guest/cards.sh

[ ! -d /sys/fs/cgroup/system.slice/sriovdp.service ] || systemctl stop sriovdp
bash /lab/guest/end-work.sh
ip -all netns delete
awk '$2 ~ /^\/(tmp\/|var\/lib\/cni)/ { print $2 }' /proc/mounts | sort -r | xargs -r umount --lazy
for link in /sys/devices/virtual/net/*; do
    [ ! -d "$link" ] || [ "${link##*/}" = lo ] || ip link delete "${link##*/}" 2>/dev/null || true
done

rm -rf /tmp/* /var/lib/cni /etc/pcidp /etc/cni/multus /etc/cni/net.d/* /opt/cni/bin /run/cni /run/cdi/* \
    /run/k8s.cni.cncf.io /etc/ferrule /var/lib/ferrule /run/ferrule /run/systemd/network/* /var/lib/kubelet/plugins{,_registry}/*
mkdir -p /opt/cni /etc/cni/net.d /run/cdi
cp -al /usr/lib/cni /opt/cni/bin
cp /lab/guest/10-flannel.conflist /etc/cni/net.d/
bash /lab/guest/binaries.sh

# Reloading the drivers takes seconds, so it is done only when a test left a trace on the cards.
[ -e /lab/scratch/no-vfs ] || grep -q ^pf0v0 /run/lab/cards || : >/run/lab/cards
# A VF that was bound again has a permanent MAC, after which udev names it each time that it returns.
rebound() { grep -qx 0 /dev/null /sys/class/net/pf?v?/addr_assign_type; }
if [ "$(card_state)" != "$(</run/lab/cards)" ] || rebound; then
    for count in /sys/bus/pci/drivers/igb/0000:*/sriov_numvfs; do echo 0 >"$count"; done
    for override in /sys/bus/pci/devices/*/driver_override; do echo >"$override"; done
    for function in /sys/bus/pci/drivers/vfio-pci/0000:*; do echo "${function##*/}" >"$function/driver/unbind"; done
    modprobe --remove igb
    power_cards vfs
    card_state >/run/lab/cards
fi
bash /lab/guest/network.sh
