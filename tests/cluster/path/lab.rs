//! What every other test relies on: a clean node.

use ferrule_lab::Lab;

#[test]
#[ignore = "needs the lab: make test"]
fn a_test_finds_no_trace_of_the_one_before() {
    let state =
        ". /lab/guest/cards.sh; card_state | sed 's/ether [0-9a-f:]*//g'; ip netns; ip route
                 ls /sys/class/net /tmp /opt/cni/bin /etc/cni/net.d; pgrep -c sleep || true";
    let lab = Lab::vm();
    let node = lab.node();
    let before = node.sh(state);
    assert_eq!(node.sh("basename $(readlink /sys/class/net/pf1v5/device)"), node.vf(1, 5));
    node.sh("ip netns add left; ip link set pf0v0 netns left; ip link set pf1 vf 3 vlan 7
             ip link add stray type dummy; touch /tmp/stray; rm /opt/cni/bin/bridge; setsid -f sleep 600");
    assert_ne!(node.sh(state), before);
    drop(lab);

    assert_eq!(Lab::vm().node().sh(state), before);
}
