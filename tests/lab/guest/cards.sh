#!/usr/bin/env bash
# The emulated cards. Sourced by the other scripts here.

# Loads the drivers; udev names the PFs pf0 and pf1. With "vfs", gives each its seven VFs, pfNv0 to pfNv6.
power_cards() {
    local pf count
    modprobe --all igb igbvf
    for count in /sys/bus/pci/drivers/igb/0000:*/sriov_numvfs; do
        [ "$1" != vfs ] || echo 7 >"$count"
    done
    settle
    for pf in 0 1; do
        echo "link set pf$pf addrgenmode none"
        echo "link set pf$pf up"
    done | ip -batch -
    [ "$1" != vfs ] || exercise_vfs
}

# On igb the PF's MAC entry is the VF's receive filter, and a VF fills it in when it first comes up.
# With that done here, the state of an unused VF is the state of a returned one.
exercise_vfs() {
    local vf
    for vf in /sys/class/net/pf?v?; do
        printf 'link set %s %s\n' "${vf##*/}" up "${vf##*/}" down
        if network_manager_is_due; then echo "link set ${vf##*/} up"; fi
    done | ip -batch -
}

# NetworkManager starts after boot.sh. It raises each VF that it finds, so there a free VF is up.
network_manager_is_due() { [[ -e /usr/sbin/NetworkManager && $0 != */boot.sh ]]; }

# Waits until udev, and NetworkManager where it runs, have dealt with each VF that has appeared.
settle() {
    local end=$((SECONDS + 60)) states vfs
    udevadm settle
    while network_manager_is_due && ((SECONDS < end)); do
        vfs=$(find /sys/class/net -name 'pf?v?' | wc -l)
        states=$(nmcli --terse --fields device,state device 2>/dev/null) || true
        (($(grep -cE '^pf.v.:(unavailable|disconnected)' <<<"$states") < vfs)) || break
        sleep 0.5
    done
}

# Prints all that a test can change about the cards, less what the kernel changes by itself.
card_state() {
    settle
    ip -oneline address show |
        sed -n '/^[0-9]*: pf/ s/^[0-9]*: //p'
    ip -oneline link show |
        sed -nE '/^[0-9]+: pf/ { s/^[0-9]+: //; s/NO-CARRIER,|,LOWER_UP| (qdisc|state) [a-zA-Z_]+//g; p }' | sort
}
