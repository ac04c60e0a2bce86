#!/usr/bin/env bash
# Takes the place of sriov and of the card: the pod's net1 is a virtual link on eth1, and the kernel
# enforces each setting. While /tmp/lie exists it takes each setting and gets it wrong.
set -euo pipefail
config=$(cat)
value() { if [[ $config =~ \"$1\":\"?([^\",}]+) ]]; then echo "${BASH_REMATCH[1]}"; fi; }
pod() { nsenter --net="$CNI_NETNS" "$@"; }
if [ "$CNI_COMMAND" != ADD ]; then
    pod ip link delete net1 || true
    exit
fi

device=$(value deviceID) mac=$(value mac) max=$(value max_tx_rate) min=$(value min_tx_rate)
spoofchk=$(value spoofchk) link_state=$(value link_state) trust=$(value trust) protocol=802.1ad
[ ! -e /tmp/lie ] || max='' min='' spoofchk='' link_state='' trust=${trust:+on} protocol=802.1q
vf=${device: -1}
mac=${mac:-02:00:00:00:00:1$vf}

if [ "$link_state" = disable ]; then
    pod ip link add net1 type veth peer name unplugged
elif [ -n "$(value vlanProto)" ]; then
    ip link add link eth1 name net1 netns "$CNI_NETNS" type vlan protocol $protocol id "$(value vlan)"
elif [ "$trust" = on ]; then
    ip link add link eth1 name net1 netns "$CNI_NETNS" type macvlan mode passthru
else
    ip link add link eth1 name net1 netns "$CNI_NETNS" address "$mac" type macvlan mode private
fi
pod ip link set net1 up

if [ "$spoofchk" = on ]; then
    pod tc -batch - <<RULES
qdisc add dev net1 clsact
filter add dev net1 egress priority 1 flower src_mac $mac action pass
filter add dev net1 egress priority 2 matchall action stolen
RULES
fi
[ "${max:-0}" = 0 ] || pod tc qdisc add dev net1 root tbf rate "${max}mbit" burst 32k limit 1m
# The test of min-rate makes eth1 a slow link, with a class for each VF.
if [[ -e /tmp/slow-link && $vf = 0 ]]; then
    tc class change dev eth1 parent 1:1 classid 1:10 htb rate "${min:-1}mbit" ceil 10mbit burst 32k cburst 32k quantum 1514
fi
echo '{"cniVersion": "1.0.0"}'
