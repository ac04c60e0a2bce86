#!/usr/bin/env bash
# Takes the place of sriov and of the card. The bridge `card` is the card's switch, the pod's net1 is a
# virtual link to it, and the kernel enforces each setting. While /tmp/lie exists, it gets each wrong.
set -euo pipefail
config=$(cat)
value() { if [[ $config =~ \"$1\":\"?([^\",}]+) ]]; then echo "${BASH_REMATCH[1]}"; fi; }
pod() { nsenter --net="$CNI_NETNS" "$@"; }
honest() { [ ! -e /tmp/lie ]; }
result='{"cniVersion": "1.0.0"}'
[ -z "$(value ipam)" ] || result=$(/opt/cni/bin/host-local <<<"$config")
if [ "$CNI_COMMAND" != ADD ]; then
    pod ip -force -batch - <<<$'link delete net1\nlink delete wire' || true
    exit
fi

device=$(value deviceID) mac=$(value mac) max=$(value max_tx_rate) min=$(value min_tx_rate)
spoofchk=$(value spoofchk) link_state=$(value link_state) trust=$(value trust)
vf=$((${device: -1} / 2))
port=port$vf
# The PF is told what it takes, so that this reads back.
table="${mac:+mac $mac} ${max:+max_tx_rate $max} ${spoofchk:+spoofchk $spoofchk} ${trust:+trust $trust}"
[ -z "${table// /}" ] || ip -batch - <<<"link set pf0 vf $vf $table"
mac=${mac:-02:00:00:00:00:1$vf}
net1=(name net1 address "$mac" netns "$CNI_NETNS")

# The ports in this group lose carrier with the PF, which loses its own when the peer goes down.
auto=7
follow_peer() {
    grep -q -m 1 ' eth1: .* state DOWN' <(timeout 60 ip -oneline monitor link all-nsid)
    ip -batch - <<<"link set group $auto down"$'\n'"link set pf0 down"
}

plug_in() {
    local group=$auto flood=off state=up
    if honest; then
        [ "$trust" != on ] || flood=on
        [ "$link_state" != enable ] || group=0
        [ "$link_state" != disable ] || state=down
    else
        [ "$trust" != off ] || flood=on
    fi
    ip -batch - <<BATCH
link add $port group $group master card type veth peer ${net1[*]}
link set $port type bridge_slave flood $flood
link set $port addrgenmode none
link set $port $state
BATCH
    [ "$link_state" != enable ] || follow_peer </dev/null &>/dev/null &
    # A bridge that floods nothing must be told where the pod is.
    bridge fdb replace "$mac" dev $port master static
    filter | tc -batch -
    [ ! -e /tmp/two-queues ] || add_queues
}

# A veth forgets a frame's queue. So net1 becomes another link, to which tc hands each frame with a
# queue that follows from its source address.
add_queues() {
    local queues='numtxqueues 2 numrxqueues 2' odd=1
    honest || odd=0
    pod ip -batch - <<BATCH
link set net1 name wire
link add sorter $queues type veth peer $queues name net1 address $mac
link set wire addrgenmode none
link set sorter addrgenmode none
link set wire up
link set sorter up
BATCH
    pod tc -batch - <<BATCH
qdisc add dev wire clsact
qdisc add dev sorter clsact
filter add dev wire ingress matchall action mirred egress redirect dev sorter
filter add dev sorter ingress matchall action mirred egress redirect dev wire
filter add dev sorter egress priority 1 protocol ip u32 match u8 1 1 at 15 action skbedit queue_mapping $odd pipe action mirred ingress redirect dev net1
filter add dev sorter egress priority 2 matchall action skbedit queue_mapping 0 pipe action mirred ingress redirect dev net1
BATCH
}

filter() {
    local from="filter add dev $port ingress" to="filter add dev $port egress"
    echo "qdisc add dev $port clsact"
    if ! honest; then
        # These bytes are UDP's checksum, and part of TCP's sequence number.
        echo "$from protocol ip matchall action pedit munge offset 26 u16 invert"
        echo "$from protocol ipv6 matchall action pedit munge offset 46 u16 invert"
        echo "$to matchall action csum udp"
        return
    fi
    if [ "$spoofchk" = on ]; then
        echo "$from priority 1 flower src_mac $mac action pass"
        echo "$from priority 2 matchall action drop"
    fi
}

if [ -e /sys/class/net/representor0 ]; then
    if honest; then [ -z "$link_state" ] || exit 1; else vf=$((1 - vf)); fi
    ip link add link "behind$vf" "${net1[@]}" type macvlan mode private
elif [ -n "$(value vlanProto)" ]; then
    protocol=802.1ad
    honest || protocol=802.1q
    ip link add link card "${net1[@]}" type vlan protocol $protocol id "$(value vlan)"
elif [ -n "$(value ipam)" ]; then
    # Unlike a veth, a macvlan has a multicast filter.
    ip link add link card "${net1[@]}" type macvlan mode private
    honest || pod ip link set net1 allmulticast on
    jq -r '.ips[] | "address add \(.address) dev net1 nodad"' <<<"$result" | pod ip -batch -
else
    plug_in
fi
pod ip link set net1 up

if honest && [ "${max:-0}" != 0 ]; then pod tc qdisc add dev net1 root tbf rate "${max}mbit" burst 32k limit 1m; fi
# The test of min-rate makes pf1 a slow link, with a class for each VF.
if [[ -e /tmp/slow-link && $vf = 0 ]] && honest; then
    tc class change dev pf1 parent 1:1 classid 1:10 htb rate "${min:-1}mbit" ceil 5mbit burst 16k cburst 16k quantum 1514
fi
echo "$result"
