//! Holds the model of igb to the truth. The lab's test of the same name plays `igb.txt` on the real drivers.

use ferrule_cni::Mac;
use ferrule_link::{LinkChange, Netlink, VfLinkState, VfSetting, VfVlan, VlanProtocol};

use crate::drivers::Igb;
use crate::node::{Node, on_node};

/// Each line has the arguments of `ip link set`, the answer, and then the VF's state.
const TRANSCRIPT: &str = include_str!("igb.txt");

fn request(node: &Node, host: &Netlink, line: &str) -> ferrule_link::Result<()> {
    let mac = |text: &str| text.parse::<Mac>().unwrap().0;
    let number = |text: &str| text.parse().unwrap();
    let vlan = |id, protocol| VfSetting::Vlan(VfVlan { id: number(id), qos: 0, protocol });
    let on_vf = |change| host.set_link(host.link_by_name("vf0")?.index, change);
    let setting = match line.split(' ').collect::<Vec<_>>()[..] {
        ["pf0", "down"] => {
            node.model.card().has_link = false;
            return Ok(());
        }
        ["pf0v0", "address", text] => return on_vf(LinkChange::new().mac(mac(text))),
        ["pf0v0", "mtu", text] => return on_vf(LinkChange::new().mtu(number(text))),
        ["pf0v0", state] => return on_vf(LinkChange::new().up(state == "up")),
        [_, _, _, "mac", text] => VfSetting::Mac(mac(text)),
        [_, _, _, "vlan", id] => vlan(id, VlanProtocol::Dot1Q),
        [_, _, _, "vlan", id, "proto", "802.1ad"] => vlan(id, VlanProtocol::Dot1Ad),
        [_, _, _, "max_tx_rate", max] => VfSetting::Rate { min: 0, max: number(max) },
        [_, _, _, "min_tx_rate", min] => VfSetting::Rate { min: number(min), max: 0 },
        [_, _, _, "spoofchk", state] => VfSetting::SpoofCheck(state == "on"),
        [_, _, _, "trust", state] => VfSetting::Trust(state == "on"),
        [_, _, _, "state", "enable"] => VfSetting::LinkState(VfLinkState::Enable),
        _ => panic!("{line:?} is not understood"),
    };
    host.set_vf(host.link_by_name("pf0")?.index, 0, setting)
}

#[test]
fn igb_gives_the_answers_of_the_transcript() {
    let played = on_node(&Igb, |node| {
        let host = Netlink::open().unwrap();
        node.bounce();
        let play = |line: &str| {
            let line = line.split(" => ").next().unwrap();
            let answer =
                request(node, &host, line).map_or_else(|error| error.to_string(), |()| "ok".into());
            let link = host.link_by_name("vf0").unwrap();
            let vf = host.vfs(host.link_by_name("pf0").unwrap().index).unwrap().remove(0);
            format!(
                "{line} => {} | entry {:02x}, address {:02x}, permanent {:02x}, vlan {}, rate {}, spoofchk {}, trust {}\n",
                answer.split(" (os").next().unwrap(),
                vf.mac[5],
                link.mac.unwrap()[5],
                link.permanent_mac.unwrap()[5],
                vf.vlan.id,
                vf.max_tx_rate,
                vf.spoofchk.unwrap(),
                vf.trust.unwrap(),
            )
        };
        TRANSCRIPT.lines().map(play).collect::<String>()
    });
    assert!(played == TRANSCRIPT, "the model gives:\n{played}");
}
