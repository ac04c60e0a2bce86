#!/usr/bin/env bash
# Gives each PF in a list its VFs, and binds them. Prints each change, and nothing if all is in place.
# Usage: ferrule-vfs LIST [SECONDS_TO_WAIT_FOR_A_PF]
set -euo pipefail
shopt -s nullglob
list=$1 patience=${2:-0}
# A file for each VF that this script has bound since boot, with the driver's name in it.
bound=/run/ferrule-vfs

fail() {
    echo "ferrule-vfs: $*" >&2
    exit 1
}

name_of() { basename "$(readlink -f "$1")"; }

# Prints the parent's index for each macvlan, VLAN and the like in other network namespaces.
# Nothing shows them at the parent. A veth names its other end in the same way.
foreign_parents() {
    local netns
    { stat -L -c '%i %n' /run/netns/* /proc/[0-9]*/ns/net 2>/dev/null || true; } | sort -nu |
        while read -r _ netns; do
            [ "$netns" -ef /proc/self/ns/net ] || nsenter --net="$netns" ip -oneline -details link show 2>/dev/null || true
        done | sed -nE '/ (veth|netkit) /d; s/^[0-9]+: [^ ]+@if([0-9]+): .*/\1/p'
}

# Fails if a pod, a virtual machine or the node itself uses the VF at the sysfs path $1.
require_idle() {
    local address netns netdev uio user='' netdevs=("$1"/net/*) uppers=("$1"/net/*/upper_*)
    address=$(name_of "$1")
    netns=$(cat "/var/lib/cni/sriov/pci/$address" 2>/dev/null) || true
    [ ! -e "$netns" ] || user="a pod"
    [ ! -d "$1/net" ] || [ -n "${netdevs[*]}" ] || user="another network namespace"
    # vfio enables a device for as long as a process has it open.
    [[ $(name_of "$1/driver") != *vfio* || $(<"$1/enable") == 0 ]] || user="a process, through vfio"
    for uio in "$1"/uio/*; do
        [ -z "$(find /proc/[0-9]*/fd -lname "/dev/${uio##*/}" -print -quit 2>/dev/null)" ] || user="a process, through uio"
    done
    [ -z "${uppers[*]}" ] || user="a bond, bridge or VLAN of the node"
    for netdev in "${netdevs[@]}"; do
        [ -z "$(ip -oneline address show dev "${netdev##*/}" scope global)" ] || user="the node, which has an address on it"
        # Once for each PF, since it asks every pod.
        : "${parents=$(foreign_parents)}"
        ! grep -qxFf "$netdev/ifindex" <<<"$parents" || user="a macvlan or VLAN in another network namespace"
    done
    [ -z "$user" ] || fail "VF $address is in use by $user; free it and run this again, or reboot"
}

# probe VF_PATH [DRIVER]: offers the VF to that driver alone, else to its default one.
probe() {
    local address
    address=$(name_of "$1")
    echo "${2:-}" >"$1/driver_override"
    [ ! -e "$1/driver" ] || echo "$address" >"$1/driver/unbind"
    echo "$address" >/sys/bus/pci/drivers_probe || true
}

# Gives the VF at the sysfs path $1 its default driver, if its present one is this script's doing.
release() {
    local address
    address=$(name_of "$1")
    [ -e "$bound/$address" ] || return 0
    if [ "$(<"$1/driver_override")" = "$(<"$bound/$address")" ]; then
        require_idle "$1"
        probe "$1"
        echo "gave $address its default driver"
    fi
    rm "$bound/$address"
}

# bind PF_PATH VF_NUMBER DRIVER IS_NEW
bind() {
    local vf=$1/virtfn$2 driver=$3 address
    [ -e "$vf" ] || fail "$(name_of "$1") has no VF $2; they are numbered from 0"
    [ "$(name_of "$vf/driver")" != "$driver" ] || return 0
    # No one has a VF that was just made, whatever a record from before the boot says.
    "$4" || require_idle "$vf"
    address=$(name_of "$vf")
    [ -d "/sys/bus/pci/drivers/$driver" ] || modprobe -- "$driver"
    if [ "$driver" = vfio-pci ] && [ ! -e "$vf/iommu_group" ] &&
        ! grep -qs Y /sys/module/vfio/parameters/enable_unsafe_noiommu_mode; then
        fail "vfio-pci needs an IOMMU for $address; turn it on in the firmware and on the kernel's command line"
    fi
    probe "$vf" "$driver"
    if [ "$(name_of "$vf/driver")" != "$driver" ]; then
        probe "$vf"
        fail "$driver refused $address, which has its default driver again; see dmesg"
    fi
    mkdir -p "$bound"
    echo "$driver" >"$bound/$address"
    echo "bound $address to $driver"
}

# configure PF VF_COUNT [VF_NUMBER=DRIVER]...
configure() {
    local name=$1 count=${2:-} pf=/sys/class/net/$1/device present total item is_new=false
    local -A wanted=()
    [[ $count =~ ^(0|[1-9][0-9]*)$ ]] || fail "$name: '$count' is no count of VFs"
    for item in "${@:3}"; do
        [[ $item =~ ^(0|[1-9][0-9]*)=. ]] || fail "$name: '$item' is not VF_NUMBER=DRIVER"
        [ "${wanted[${item%%=*}]:=$item}" = "$item" ] || fail "$name: VF ${item%%=*} is listed under two drivers"
    done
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
        [ "$(<"$pf/sriov_numvfs")" = "$count" ] || fail "$name made $(<"$pf/sriov_numvfs") VFs of $count; see dmesg"
        echo "gave $name $count VFs"
        is_new=true
    fi
    for item in "${@:3}"; do bind "$pf" "${item%%=*}" "${item#*=}" $is_new; done
    for item in "$pf"/virtfn*; do [ -n "${wanted[${item##*virtfn}]:-}" ] || release "$item"; done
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
