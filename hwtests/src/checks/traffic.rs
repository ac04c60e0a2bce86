//! Whether frames and packets pass.

use std::net::IpAddr;
use std::time::Duration;

use ferrule_link::{VfLinkState, VfSetting};

use super::fixtures::drop_carrier;
use crate::plugin::Config;
use crate::rig::Peer;
use crate::trial::{Step, Stop, TIMEOUT, Tenant, Trial, milliseconds};

pub(super) fn basic(t: &Trial) -> Step {
    let (peer, pod) = (t.peer()?, t.tenant(0, &Config::new().addressed())?);
    for (family, ours, theirs) in address_pairs(&pod)? {
        t.delivers(format!("{family} leaves the pod"), pod.to(peer), (ours, theirs))?;
        t.delivers(format!("{family} reaches the pod"), peer.to(&pod), (theirs, ours))?;
    }
    Ok(())
}

pub(super) fn vf_to_vf(t: &Trial) -> Step {
    let (a, b) = (t.tenant(0, &Config::new())?, t.tenant(1, &Config::new())?);
    t.passes("one VF reaches another", a.to(&b))?;
    t.passes("and the other way", b.to(&a))?;
    let Some(peer) = t.peer_for("a quiet wire, and switching with no carrier")? else {
        return Ok(());
    };
    t.blocked("their frames stay off the wire", a.to(peer).destination(b.mac), a.to(peer))?;

    // A VF in the state `auto` is meant to stop with the PF's carrier.
    let claim = "VFs with link_state enable switch with no carrier";
    drop((a, b));
    let config = Config::new().with(VfSetting::LinkState(VfLinkState::Enable));
    let mut first = t.pod(0, &config)?;
    if let Some(error) = first.add()?.error() {
        t.left_out(claim, format!("ADD refuses link_state: {error}"));
        return Ok(());
    }
    let mut second = t.pod(1, &config)?;
    if let Some(error) = second.add()?.error() {
        return Err(Stop::Fail(format!("ADD failed for the second VF alone: {error}")));
    }
    let (a, b) = (first.occupy()?, second.occupy()?);
    if drop_carrier(t)? {
        return t.passes(claim, a.to(&b));
    }
    t.left_out(claim, "the PF keeps its carrier when the peer is down");
    Ok(())
}

pub(super) fn announce(t: &Trial) -> Step {
    let (peer, config) = (t.peer()?, Config::new().single_address());
    let first = t.tenant(0, &config)?;
    for (family, ours, theirs) in address_pairs(&first)? {
        t.delivers(
            format!("the peer learns the first {family} owner"),
            peer.to(&first),
            (theirs, ours),
        )?;
    }
    drop(first);

    peer.clear()?;
    let before = t.witness(&peer.to(peer))?;
    let second = t.tenant(1, &config)?;
    let (pairs, mut heard) = (address_pairs(&second)?, Vec::new());
    t.within(TIMEOUT, || {
        for packet in peer.receive(Duration::ZERO)?.iter().filter(|p| p.source() == second.mac) {
            if let Some(address) = packet.announced() {
                t.capture(peer, packet);
                heard.push(address);
            }
        }
        Ok(pairs.iter().all(|(_, ours, _)| heard.contains(ours)))
    })?;
    let unheard = pairs.iter().filter(|(_, ours, _)| !heard.contains(ours)).count();
    t.rule_out_peer(&second.to(peer), &before, unheard as u64)?;
    for (family, ours, theirs) in pairs {
        let count = heard.iter().filter(|&&address| address == ours).count();
        let observed = format!("{count} seen for {ours} from {}", second.mac);
        t.expect(format!("the new {family} owner announces itself"), count > 0, observed);
        // A neighbour entry that was not updated lasts far longer than this waits.
        let claim = format!("the peer reaches the new {family} owner");
        let took = t.delivers(claim, peer.to(&second), (theirs, ours))?;
        t.note(format!("time to the first {family} packet"), format!("{} ms", milliseconds(took)));
    }
    Ok(())
}

/// For each family: its name, the pod's address and the peer's.
pub(super) fn address_pairs(pod: &Tenant) -> Step<Vec<(&'static str, IpAddr, IpAddr)>> {
    let pair = |(family, peer): (&'static str, ipnet::IpNet)| {
        let ours = pod.pod.addresses.iter().find(|&address| peer.contains(address));
        let ours = ours.ok_or_else(|| Stop::Fail(format!("ADD gave no {family} address")))?;
        Ok((family, *ours, peer.addr()))
    };
    ["IPv4", "IPv6"].into_iter().zip(Peer::ADDRESSES).map(pair).collect()
}
