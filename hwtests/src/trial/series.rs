//! Numbered frames, and what became of them.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::wire::{Flow, Mark, Packet, Port, Tag};

pub(crate) struct Series {
    pub(super) id: u32,
    /// How many were offered to the link.
    pub(super) count: u32,
    /// How many of those it did not take. They count as lost, and never as filtered.
    unsent: u32,
    pub arrived: BTreeMap<u32, Packet>,
}

impl Series {
    pub(super) fn new(id: u32) -> Self {
        Self { id, count: 0, unsent: 0, arrived: BTreeMap::new() }
    }

    /// The same frames with none arrived yet, for a second listener.
    pub(super) fn awaited_again(&self) -> Self {
        Self { arrived: BTreeMap::new(), ..*self }
    }

    pub(super) fn next_mark(&mut self) -> Mark {
        self.count += 1;
        Mark { series: self.id, number: self.count }
    }

    /// Sends the next frame, and gives it if the link took it.
    pub(super) fn send(&mut self, flow: &Flow) -> Result<Option<Packet>> {
        let frame = flow.frame.bytes(self.next_mark());
        let packet = Packet::now(frame.clone());
        let taken = flow.from.send(&frame)?;
        self.unsent += u32::from(!taken);
        Ok(taken.then_some(packet))
    }

    /// Fails unless each frame was handed to a live link. Only then is its absence the card's doing.
    pub(super) fn ensure_sent(&self, from: &Port) -> Result<()> {
        let (Self { count, unsent, .. }, port) = (self, &from.label);
        ensure!(*unsent == 0, "{port} could not send {unsent} of {count} test frames");
        // With no carrier the kernel may drop a frame and yet report success.
        let link = from.state()?;
        ensure!(link.carrier && link.running, "{port} had no carrier for its test frames");
        Ok(())
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.arrived.len() == self.count as usize
    }

    /// Whether all arrived from the flow's source with exactly these tags, and what was seen.
    pub(super) fn inspect(&self, flow: &Flow, tags: &[Tag]) -> (bool, String) {
        let source = flow.frame.source;
        let odd = self.arrived.values().find(|p| p.tags() != tags || p.source() != source);
        let sample = odd.or(self.arrived.values().next()).map(|packet| {
            let tags: Vec<_> = packet.tags().iter().map(Tag::to_string).collect();
            let tags = if tags.is_empty() { "untagged".into() } else { tags.join(" + ") };
            format!(", from {}, {tags}", packet.source())
        });
        let observed = format!("{}{} ({})", self.tally(), sample.unwrap_or_default(), flow.route());
        (self.is_whole() && odd.is_none(), observed)
    }

    pub(crate) fn has_sent(&self, packet: &Packet) -> bool {
        packet.mark().is_some_and(|mark| mark.series == self.id)
    }

    /// The longest time in which nothing arrived, unless that lasted to the end.
    pub(crate) fn longest_gap(&self) -> Option<Duration> {
        self.arrived.get(&self.count)?;
        let times = || self.arrived.values().map(|packet| packet.time);
        times().zip(times().skip(1)).map(|(earlier, later)| later.saturating_sub(earlier)).max()
    }

    pub(super) fn lost(&self) -> u64 {
        u64::from(self.count).saturating_sub(self.arrived.len() as u64)
    }

    pub(crate) fn tally(&self) -> String {
        let tally = format!("{} of {} arrived", self.arrived.len(), self.count);
        match self.unsent {
            0 => tally,
            unsent => format!("{tally}, {unsent} could not be sent"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use ferrule_link::{LinkChange, Netlink, Netns};

    use super::*;
    use crate::wait::poll;
    use crate::wire::Interface;

    #[test]
    fn a_stream_that_never_resumes_has_no_gap() {
        let mut series = Series { count: 9, ..Series::new(1) };
        let mut arrive = |number, ms| {
            let packet = Packet { time: Duration::from_millis(ms), ..Packet::now(Vec::new()) };
            series.arrived.insert(number, packet);
            series.longest_gap().map(|gap| gap.as_millis())
        };
        assert_eq!([arrive(1, 10), arrive(2, 20), arrive(8, 80)], [None; 3]);
        assert_eq!(arrive(9, 90), Some(60));
    }

    #[test]
    fn frames_that_never_left_are_no_evidence_of_a_filter() {
        let netns = Arc::new(Netns::anonymous().expect("this test needs root"));
        Netlink::open_in(&netns).unwrap().add_veth("near", "far").unwrap();
        let [near, far] =
            ["near", "far"].map(|name| Interface::open(name, netns.clone(), name).unwrap());
        let send_one = || {
            let mut series = Series::new(1);
            series.send(&near.to(&far)).unwrap();
            series
        };
        let doubt = |series: &Series| series.ensure_sent(&near).err().map(|e| e.to_string());

        let refused = send_one();
        assert_eq!(refused.tally(), "0 of 1 arrived, 1 could not be sent");
        assert_eq!(doubt(&refused).unwrap(), "near could not send 1 of 1 test frames");

        for port in [&near, &far] {
            port.change(LinkChange::new().up(true)).unwrap();
        }
        assert!(poll(Duration::from_secs(10), || near.link().map(|link| link.running)).unwrap());
        let taken = send_one();
        assert_eq!(doubt(&taken), None);

        far.change(LinkChange::new().up(false)).unwrap();
        assert_eq!(doubt(&taken).unwrap(), "near had no carrier for its test frames");
    }
}
