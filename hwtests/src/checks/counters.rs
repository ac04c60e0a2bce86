//! The statistics that a PF keeps of a VF.

use ferrule_link::VfStats;

use crate::plugin::Config;
use crate::trial::{Step, Stop, TIMEOUT, Trial};
use crate::wire::BROADCAST;

/// Large enough that the bytes tell these frames from the link's small talk.
const PAYLOAD: usize = 1000;
const STRAY_FRAMES: u64 = 20;
/// The most that a card adds to a payload: the header, a tag, the checksum and padding.
const FRAMING: u64 = 24;

pub(super) fn counters(t: &Trial) -> Step {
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
    t.within(t.options.reaction(), || {
        now = read()?;
        Ok(rises(before, now).iter().all(|rise| rise.packets >= frames))
    })?;
    if now == VfStats::default() {
        return Err(Stop::Unsupported("the driver keeps no statistics of its VFs".into()));
    }
    for rise @ Rise { way, packets, bytes } in rises(before, now) {
        let observed =
            format!("{packets} packets and {bytes} bytes for {frames} frames of {PAYLOAD}");
        t.expect(format!("frames {way} are counted"), rise.matches(frames), observed);
    }
    Ok(())
}

/// How much the counters of one direction rose.
#[derive(Clone, Copy)]
struct Rise {
    way: &'static str,
    packets: u64,
    bytes: u64,
}

impl Rise {
    fn matches(self, frames: u64) -> bool {
        let (most, size) = (frames + STRAY_FRAMES, PAYLOAD as u64);
        (frames..=most).contains(&self.packets)
            && (frames * size..=most * (size + FRAMING)).contains(&self.bytes)
    }
}

fn rises(before: VfStats, now: VfStats) -> [Rise; 2] {
    let rise = |count: fn(VfStats) -> u64| count(now).wrapping_sub(count(before));
    [
        Rise { way: "sent", packets: rise(|it| it.tx_packets), bytes: rise(|it| it.tx_bytes) },
        Rise { way: "received", packets: rise(|it| it.rx_packets), bytes: rise(|it| it.rx_bytes) },
    ]
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use ferrule_link::{Netlink, Netns};

    use super::*;
    use crate::wait::poll;
    use crate::wire::{Interface, Mark};

    /// Only a driver can put statistics in a PF's table, so a veth's own stand in for them.
    #[test]
    fn a_links_true_counts_match_and_lost_doubled_or_short_frames_do_not() {
        const FRAMES: u64 = 100;
        let netns = Arc::new(Netns::anonymous().expect("this test needs root"));
        Netlink::open_in(&netns).unwrap().add_veth("vf", "peer").unwrap();
        let [vf, peer] = ["vf", "peer"].map(|it| Interface::open(it, netns.clone(), it).unwrap());
        [&vf, &peer].into_iter().for_each(|port| port.set_up(true).unwrap());
        assert!(poll(TIMEOUT, || anyhow::Ok(vf.link()?.running && peer.link()?.running)).unwrap());
        let read = || {
            let links = vf.netlink().traffic().unwrap();
            links.into_iter().find(|(link, _)| link.index == vf.index()).unwrap().1
        };
        let judge = |sent, received, size| {
            let before = read();
            for (flow, count) in [(vf.to(&peer), sent), (peer.to(&vf), received)] {
                let flow = flow.payload(size);
                let frame = flow.frame.bytes(Mark { series: 1, number: 1 });
                (0..count).for_each(|_| assert!(flow.from.send(&frame).unwrap()));
            }
            rises(before, read()).map(|rise| rise.matches(FRAMES))
        };
        assert_eq!(judge(FRAMES, FRAMES, PAYLOAD), [true, true]);
        assert_eq!(judge(FRAMES, FRAMES / 2, PAYLOAD), [true, false]);
        assert_eq!(judge(2 * FRAMES, FRAMES, PAYLOAD), [false, true]);
        assert_eq!(judge(FRAMES, FRAMES, PAYLOAD / 2), [false, false]);
    }
}
