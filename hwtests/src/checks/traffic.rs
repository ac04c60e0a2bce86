//! Whether frames and packets pass, and are counted.

use std::net::IpAddr;
use std::time::Duration;

use ferrule_link::{VfLinkState, VfSetting, VfStats};

use super::fixtures::drop_carrier;
use crate::plugin::Config;
use crate::rig::Peer;
use crate::trial::{Step, Stop, TIMEOUT, Tenant, Trial, milliseconds};
use crate::wire::BROADCAST;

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
    let force = |vf| t.card.set(vf, VfSetting::LinkState(VfLinkState::Enable));
    if let Err(error) = force(0).and_then(|()| force(1)) {
        t.left_out(claim, format!("the driver refuses link_state: {error}"));
    } else if drop_carrier(t)? {
        t.passes(claim, a.to(&b))?;
    } else {
        t.left_out(claim, "the PF keeps its carrier when the peer is down");
    }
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

pub(super) fn counters(t: &Trial) -> Step {
    /// Large enough that the bytes tell these frames from the link's small talk.
    const PAYLOAD: usize = 1000;
    const STRAY_FRAMES: u64 = 20;
    let (peer, pod) = (t.peer()?, t.tenant(0, &Config::new())?);
    let read = || -> Step<VfStats> {
        let table = t.card.host.vfs_with_stats(t.card.index)?;
        Ok(table.iter().find(|vf| vf.index == 0).and_then(|vf| vf.stats).unwrap_or_default())
    };
    t.opens(&pod.to(peer).destination(BROADCAST), TIMEOUT)?;
    let before = read()?;
    t.passes("known frames leave", pod.to(peer).payload(PAYLOAD))?;
    t.passes("known frames come in", peer.to(&pod).payload(PAYLOAD))?;

    let (frames, mut now) = (u64::from(t.options.frames), before);
    let deltas = |now: VfStats| {
        [
            (
                "sent",
                now.tx_packets.wrapping_sub(before.tx_packets),
                now.tx_bytes.wrapping_sub(before.tx_bytes),
            ),
            (
                "received",
                now.rx_packets.wrapping_sub(before.rx_packets),
                now.rx_bytes.wrapping_sub(before.rx_bytes),
            ),
        ]
    };
    t.within(t.options.reaction(), || {
        now = read()?;
        Ok(deltas(now).iter().all(|&(_, packets, _)| packets >= frames))
    })?;
    if now == VfStats::default() {
        return Err(Stop::Unsupported("the driver keeps no statistics of its VFs".into()));
    }
    for (way, packets, bytes) in deltas(now) {
        let (most, size) = (frames + STRAY_FRAMES, PAYLOAD as u64);
        let right = (frames..=most).contains(&packets)
            && (frames * size..=most * (size + 24)).contains(&bytes);
        let observed = format!("{packets} packets and {bytes} bytes for {frames} frames of {size}");
        t.expect(format!("frames {way} are counted"), right, observed);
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
