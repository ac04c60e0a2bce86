//! What a card does to packets on the kernel's behalf: checksums, segmentation and the choice of a
//! receive queue.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;

use crate::plugin::Config;
use crate::process::{ask, run_in};
use crate::rig::Peer;
use crate::trial::{Step, Stop, TIMEOUT, Trial};
use crate::wire::ip::{PAYLOAD, Route, Unfinished};
use crate::wire::{Interface, Mark, Packet};

/// On the peer's subnets, and above every range that host-local is given.
const OWN: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(198, 18, 255, 1)),
    IpAddr::V6(Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 0xff01)),
];
const DISCARD: u16 = 9;
/// Enough for a packet that is larger than the MTU, and few enough for any card.
const SEGMENTS: usize = 20;
/// So many flows land on one of two queues by chance once in 2^63 runs.
const FLOWS: u32 = 64;
const MOST_QUEUES: u32 = 16;

pub(super) fn offloads(t: &Trial) -> Step {
    let pod = t.tenant(0, &Config::new())?;
    let name = pod.link()?.name;
    let features = ask(pod.netns(), &format!("ethtool --show-features {name}"))?;
    let mut any = false;
    // With a feature off the kernel does the work, which says nothing of the card.
    let mut has = |feature: &str| {
        let is_on = setting(&features, feature) == Some("on");
        any |= is_on;
        if !is_on {
            t.left_out(feature, "the VF has it off");
        }
        is_on
    };
    let families = [("IPv4", "tx-tcp-segmentation"), ("IPv6", "tx-tcp6-segmentation")];
    for (((family, segmentation), own), far) in families.into_iter().zip(OWN).zip(Peer::ADDRESSES) {
        pod.netlink().add_address_without_dad(pod.index(), IpNet::new(own, far.prefix_len())?)?;
        let ends = [own, far.addr()];
        if has("tx-checksumming") {
            let claim = format!("UDP over {family} leaves with the right checksum");
            finishes(t, &claim, &pod, ends, 1, |route, marks| route.unsummed(marks[0]))?;
        }
        if has(segmentation) {
            let claim = format!("TCP over {family} is cut into sound segments of {PAYLOAD} bytes");
            finishes(t, &claim, &pod, ends, SEGMENTS, |route, marks| route.uncut(marks))?;
        }
        if has("rx-checksumming") {
            verifies(t, family, &pod, ends)?;
        }
    }

    // A driver with one queue may refuse the question.
    let channels = run_in(pod.netns(), &format!("ethtool --show-channels {name}"), TIMEOUT)?;
    match receive_queues(&channels.text) {
        queues @ 2.. => return spreads(t, &pod, queues),
        _ => t.left_out("receive-side scaling", "the VF reports no second receive queue"),
    }
    any.then_some(()).ok_or(Stop::Unsupported("the VF has no offload on".into()))
}

/// Hands the VF one unfinished packet for each `batch` marks, and expects a sound frame for each mark.
fn finishes(
    t: &Trial,
    claim: &str,
    pod: &Interface,
    [own, far]: [IpAddr; 2],
    batch: usize,
    build: impl Fn(Route, &[Mark]) -> anyhow::Result<Unfinished>,
) -> Step {
    let flow = pod.to(t.peer()?);
    let route =
        Route { frame: &flow.frame, from: (own, DISCARD).into(), to: (far, DISCARD).into() };
    let series = t.observe(&flow, t.options.frames, |marks| {
        let packets = marks.chunks(batch).map(|marks| build(route, marks));
        Ok(pod.send_unfinished(&packets.collect::<Result<Vec<_>, _>>()?)?)
    })?;
    let flaws: Vec<_> = series.arrived.values().filter_map(Packet::ip_flaw).collect();
    let flawed =
        flaws.first().map_or("all sound".into(), |it| format!("{} with {it}", flaws.len()));
    let observed = format!("{}, {flawed} ({})", series.tally(), flow.route());
    t.expect(claim, series.is_whole() && flaws.is_empty(), observed);
    Ok(())
}

/// A card that vouches for a wrong checksum gets the datagram past the kernel.
fn verifies(t: &Trial, family: &str, pod: &Interface, [own, far]: [IpAddr; 2]) -> Step {
    const DAMAGED: u32 = u32::MAX;
    let (flow, frames) = (t.peer()?.to(pod), t.options.frames);
    let route = Route { frame: &flow.frame, from: (far, DISCARD).into(), to: pod.bind(own)? };
    t.observe(&flow, frames, |marks| {
        for &mark in marks {
            let damaged = route.damaged_datagram(Mark { series: DAMAGED, ..mark })?;
            t.send_built(flow.from, damaged)?;
            t.send_built(flow.from, route.datagram(mark)?)?;
        }
        Ok(())
    })?;
    let (mut sound, mut damaged) = (0, 0);
    t.within(t.options.reaction(), || {
        for mark in pod.collect(own)?.iter().filter_map(|datagram| Mark::find(datagram)) {
            *(if mark.series == DAMAGED { &mut damaged } else { &mut sound }) += 1;
        }
        Ok(sound >= frames)
    })?;
    t.expect(
        format!("only UDP over {family} with the right checksum is delivered"),
        (sound, damaged) == (frames, 0),
        format!("{sound} of {frames} sound and {damaged} damaged ones ({})", flow.route()),
    );
    Ok(())
}

fn spreads(t: &Trial, pod: &Interface, queues: u32) -> Step {
    let (flow, to) = (t.peer()?.to(pod), pod.bind(OWN[0])?);
    let listeners = pod.queues(queues.min(MOST_QUEUES))?;
    let series = t.observe(&flow, FLOWS, |marks| {
        // Some cards hash UDP by its addresses alone.
        for (&mark, host) in marks.iter().zip(1..) {
            let from = SocketAddr::from(([198, 18, 254, host], 1024 + u16::from(host)));
            t.send_built(flow.from, Route { frame: &flow.frame, from, to }.datagram(mark)?)?;
        }
        Ok(())
    })?;
    let mut shares = Vec::new();
    for listener in &listeners {
        let packets = listener.receive(Duration::ZERO)?;
        shares.push(packets.iter().filter(|packet| series.has_sent(packet)).count());
    }
    t.expect(
        "flows are spread over the receive queues",
        series.is_whole() && shares.iter().filter(|&&share| share > 0).count() > 1,
        format!("{}, in shares of {shares:?} on {queues} queues", series.tally()),
    );
    Ok(())
}

/// The first word of the last `name: value` line that ethtool printed. Limits come before settings.
fn setting<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.trim().strip_prefix(name)?.strip_prefix(':');
    text.lines().rev().find_map(value)?.split_whitespace().next()
}

fn receive_queues(channels: &str) -> u32 {
    let count = |name| setting(channels, name).and_then(|count| count.parse().ok()).unwrap_or(0);
    u32::saturating_add(count("RX"), count("Combined"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_feature_is_read_by_its_whole_name() {
        let text = "tx-checksumming: on\n\ttx-tcp-segmentation: off [fixed]\n\ttx-tcp6: on\n";
        let read = ["tx-checksumming", "tx-tcp-segmentation", "tx-tcp"].map(|it| setting(text, it));
        assert_eq!(read, [Some("on"), Some("off"), None]);
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn the_queues_in_use_count_and_not_the_limits(most: u32, now: u32, noise: String) {
            let block = |count| format!("RX:\t\tn/a\nTX:\t\t7\nCombined:\t{count}\n");
            let text = format!("{noise}\nPre-set:\n{}Current:\n{}", block(most), block(now));
            prop_assert_eq!(receive_queues(&text), now);
        }
    }
}
