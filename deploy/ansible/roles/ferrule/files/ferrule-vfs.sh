#!/usr/bin/env bash
# Gives each PF in a list its VFs, and binds them. Prints each change, and nothing if all is in place.
# Usage: ferrule-vfs LIST [SECONDS_TO_WAIT_FOR_A_PF]
set -euo pipefail
shopt -s nullglob
list=$1 patience=${2:-0}

fail() {
    echo "ferrule-vfs: $*" >&2
    exit 1
}

name_of() { basename "$(readlink -f "$1")"; }

# Fails if a pod, a virtual machine or the node itself uses the VF at the sysfs path $1.
require_idle() {
    local address netns netdev user='' netdevs=("$1"/net/*) uppers=("$1"/net/*/upper_*)
    address=$(name_of "$1")
    netns=$(cat "/var/lib/cni/sriov/pci/$address" 2>/dev/null) || true
    [ ! -e "$netns" ] || user="a pod"
    [ ! -d "$1/net" ] || [ -n "${netdevs[*]}" ] || user="another network namespace"
    # vfio enables a device for as long as a process has it open.
    [[ $(name_of "$1/driver") != *vfio* || $(<"$1/enable") == 0 ]] || user="a process, through vfio"
    [ -z "${uppers[*]}" ] || user="a bond, bridge or VLAN of the node"
    for netdev in "${netdevs[@]}"; do
        [ -z "$(ip -oneline address show dev "${netdev##*/}" scope global)" ] || user="the node, which has an address on it"
    done
    [ -z "$user" ] || fail "VF $address is in use by $user; free it and run this again, or reboot"
}

# bind PF_PATH VF_NUMBER DRIVER
bind() {
    local vf=$1/virtfn$2 driver=$3 address
    [ -e "$vf" ] || fail "$(name_of "$1") has no VF $2; they are numbered from 0"
    [ "$(name_of "$vf/driver")" != "$driver" ] || return 0
    require_idle "$vf"
    address=$(name_of "$vf")
    [ -d "/sys/bus/pci/drivers/$driver" ] || modprobe -- "$driver"
    if [ "$driver" = vfio-pci ] && [ ! -e "$vf/iommu_group" ] &&
        ! grep -qs Y /sys/module/vfio/parameters/enable_unsafe_noiommu_mode; then
        fail "vfio-pci needs an IOMMU for $address; turn it on in the firmware and on the kernel's command line"
    fi
    echo "$driver" >"$vf/driver_override"
    [ ! -e "$vf/driver" ] || echo "$address" >"$vf/driver/unbind"
    echo "$address" >/sys/bus/pci/drivers_probe || true
    if [ "$(name_of "$vf/driver")" != "$driver" ]; then
        echo >"$vf/driver_override"
        echo "$address" >/sys/bus/pci/drivers_probe
        fail "$driver refused $address, which has its default driver again; see dmesg"
    fi
    echo "bound $address to $driver"
}

# configure PF VF_COUNT [VF_NUMBER=DRIVER]...
configure() {
    local name=$1 count=${2:-} pf=/sys/class/net/$1/device present total item
    [[ $count =~ ^(0|[1-9][0-9]*)$ ]] || fail "$name: '$count' is no count of VFs"
    [[ $name != *:*:* ]] || pf=/sys/bus/pci/devices/${name,,}
    # At boot the driver may still be probing, or udev renaming.
    until [ -e "$pf/driver" ] || [ $SECONDS -ge "$patience" ]; do sleep 0.5; done
    [ -e "$pf/driver" ] || fail "there is no port $name with a driver"
    [ -e "$pf/sriov_totalvfs" ] || fail "$name has no SR-IOV; turn it on in the firmware"
    present=$(<"$pf/sriov_numvfs") total=$(<"$pf/sriov_totalvfs")
    [ "$count" -le "$total" ] || fail "$name can have $total VFs, not $count"

    # Many drivers give VFs no carrier, or make none, while the PF is down.
    for item in "$pf"/net/*; do
        if [ "$count" != 0 ] && ! (($(<"$item/flags") & 1)); then
            ip link set dev "${item##*/}" up
            echo "set ${item##*/} up"
        fi
    done
    if [ "$present" != "$count" ]; then
        # The kernel changes the count only by way of zero.
        for item in "$pf"/virtfn*; do require_idle "$item"; done
        echo 0 >"$pf/sriov_numvfs"
        echo "$count" >"$pf/sriov_numvfs" || fail "$name refused $count VFs; see dmesg"
        echo "gave $name $count VFs"
    fi
    for item in "${@:3}"; do bind "$pf" "${item%%=*}" "${item#*=}"; done
}

# One bad port must not cost the others their VFs.
[ -r "$list" ] || fail "cannot read $list"
status=0
while read -ra words || [ -n "${words[*]}" ]; do
    [[ ${words[0]:-#} != \#* ]] || continue
    configure "${words[@]}" &
    wait $! || status=1
done <"$list"
exit $status
