#!/usr/bin/env bash
# The emulated cards. Sourced by the other scripts here.

# Loads the PF driver and names the PFs pf0 and pf1. With "vfs", gives each its seven VFs, pfNv0 to pfNv6.
power_cards() {
    local pf=0 function vf link
    modprobe --all igb igbvf
    for function in /sys/bus/pci/drivers/igb/0000:*; do
        link=("$function"/net/*)
        echo "link set ${link[0]##*/} name pf$pf"
        if [ "$1" = vfs ]; then
            echo 7 >"$function/sriov_numvfs"
            for vf in {0..6}; do
                link=("$function/virtfn$vf"/net/*)
                echo "link set ${link[0]##*/} name pf${pf}v$vf"
            done
        fi
        echo "link set pf$pf addrgenmode none"
        echo "link set pf$pf up"
        # On igb the PF's MAC entry is the VF's receive filter, and a VF fills it in when it first
        # comes up. With that done here, the state of an unused VF is the state of a returned one.
        for vf in {0..6}; do
            [ "$1" != vfs ] || printf 'link set pf%sv%s %s\n' $pf "$vf" up $pf "$vf" down
        done
        pf=$((pf + 1))
    done | ip -batch -
}

# Prints all that a test can change about the cards, less what the kernel changes by itself.
card_state() {
    ip -oneline address show |
        sed -n '/^[0-9]*: pf/ s/^[0-9]*: //p'
    ip -oneline link show |
        sed -nE '/^[0-9]+: pf/ { s/^[0-9]+: //; s/NO-CARRIER,|,LOWER_UP| (qdisc|state) [a-zA-Z_]+//g; p }' | sort
}
