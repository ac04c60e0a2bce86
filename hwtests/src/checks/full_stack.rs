//! A pod as a cluster makes it: multus, with flannel on `eth0` and a VF with host-local on `net1`.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use super::fixtures::{ipv4_address, usable_addresses};
use super::traffic::address_pairs;
use crate::plugin::{Config, IFNAME, Node};
use crate::trial::{Step, Stop, Trial};
use crate::wire::{Interface, Port};

pub(super) fn full_stack(t: &Trial) -> Step {
    let (peer, mut pod) = (t.peer()?, t.pod(0, &Config::new().addressed())?);
    let node = pod.move_to_node()?;
    if let Some(error) = pod.add()?.error() {
        return Err(Stop::Fail(format!("multus's ADD failed: {error}")));
    }
    let mut net1 = pod.occupy()?;
    let eth0 = net1.neighbour(Node::IFNAME).map_err(Stop::blame)?;
    let status = node.network_status().map_err(Stop::blame)?;
    t.expect(
        "the status has two interfaces",
        status.len() == 2,
        format!("it has {}", status.len()),
    );
    expect_status(t, &status, Node::IFNAME, &eth0)?;
    expect_status(t, &status, IFNAME, &net1)?;

    let bridge = Interface::open(Port::NODE, node.netns.clone(), Node::BRIDGE)?;
    let (ours, theirs) = (ipv4_address(&eth0)?, ipv4_address(&bridge)?);
    t.delivers("eth0 reaches the node", eth0.to(&bridge), (ours, theirs))?;
    t.delivers("the node reaches eth0", bridge.to(&eth0), (theirs, ours))?;
    // multus prints only the cluster network's result.
    net1.pod.addresses = usable_addresses(&net1)?;
    for (family, ours, theirs) in address_pairs(&net1)? {
        t.delivers(format!("{family} leaves by net1"), net1.to(peer), (ours, theirs))?;
        t.delivers(format!("{family} reaches net1"), peer.to(&net1), (theirs, ours))?;
    }

    net1.pod.del("multus's DEL succeeds")?;
    let links = eth0.netlink().links()?.into_iter().map(|link| link.name);
    let left: Vec<_> = links.filter(|name| [Node::IFNAME, IFNAME].contains(&&**name)).collect();
    let observed = if left.is_empty() { "none is left".into() } else { left.join(", ") };
    t.expect("DEL takes both interfaces from the pod", left.is_empty(), observed);
    t.pristine("DEL undoes ADD")
}

fn expect_status(t: &Trial, status: &[Value], name: &str, port: &Interface) -> Step {
    let entry = status.iter().find(|entry| entry["interface"] == name).unwrap_or(&Value::Null);
    let ips = entry["ips"].as_array().into_iter().flatten();
    let said: BTreeSet<IpAddr> = ips.filter_map(|ip| ip.as_str()?.parse().ok()).collect();
    let (mac, held) = (entry["mac"].as_str().unwrap_or("no MAC"), usable_addresses(port)?);
    let held = BTreeSet::from_iter(held);
    t.expect(
        format!("the status of {name} is what the pod has"),
        mac.eq_ignore_ascii_case(&port.mac.to_string()) && said == held,
        format!("it says {mac} {said:?}; the pod has {} {held:?}", port.mac),
    );
    Ok(())
}
