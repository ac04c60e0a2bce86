//! Claims about frames. The only way to claim that nothing arrived is beside a control that did.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::anyhow;
use ferrule_link::Netns;

use super::series::Series;
use super::state::Trial;
use super::verdict::{Step, Stop};
use crate::report::Stage;
use crate::wire::{BROADCAST, Flow, Packet, Port, Tag};

/// How long a frame that should arrive is waited for.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(3);
/// The pause between frames that ask whether a path is open.
const KNOCK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a frame on another queue may lag behind the control that was sent after it.
const LINGER: Duration = Duration::from_millis(20);
/// How many frames of a port a check's capture keeps.
const MAX_CAPTURE: usize = 5000;

impl Trial<'_> {
    /// The far end of the cable, once a frame from the PF itself has reached it. Without that
    /// test, a loose cable would look like a faulty card.
    pub(crate) fn peer(&self) -> Step<&Port> {
        let peer = self.rig.peer.as_ref().ok_or(Stop::Skip("needs --peer".into()))?;
        if peer.cabled.get().is_none() {
            let pf = Port::open("pf", Arc::new(Netns::current()?), &self.card.name)?;
            let _ = peer.cabled.set(self.opens(&pf.to(&peer.port), self.options.settle())?);
        }
        if peer.cabled.get() != Some(&true) {
            let (pf, peer) = (&self.card.name, &peer.description);
            return Err(anyhow!("no frame from {pf} reaches {peer}; check the cable").into());
        }
        Ok(&peer.port)
    }

    /// The peer, for a part of a check that can be left out.
    pub(crate) fn peer_for(&self, part: &str) -> Step<Option<&Port>> {
        if self.rig.peer.is_none() {
            self.note(part, "not tested: needs --peer");
            return Ok(None);
        }
        self.peer().map(Some)
    }

    /// Whether any frame of the flow gets through within `limit`.
    pub(crate) fn opens(&self, flow: &Flow, limit: Duration) -> Step<bool> {
        flow.to.clear()?;
        let mut knocks = self.series();
        self.within(limit, || {
            self.send(flow, &mut knocks, 1)?;
            self.gather(flow.to, &mut [&mut knocks], KNOCK_INTERVAL)?;
            Ok(!knocks.arrived.is_empty())
        })
    }

    /// Expects every frame to arrive as it was sent.
    pub(crate) fn passes(&self, claim: impl Display, flow: Flow) -> Step {
        let tags = flow.frame.tags.clone();
        self.arrives(claim, flow, &tags)
    }

    /// Expects every frame to arrive, with exactly these tags.
    pub(crate) fn arrives(&self, claim: impl Display, flow: Flow, tags: &[Tag]) -> Step {
        let limit = if self.opens(&flow, TIMEOUT)? { TIMEOUT } else { LINGER };
        let mut series = self.series();
        self.send(&flow, &mut series, self.options.frames)?;
        self.gather(flow.to, &mut [&mut series], limit)?;

        let source = flow.frame.source;
        let odd = series.arrived.values().find(|p| p.tags() != tags || p.source() != source);
        let sample = odd.or(series.arrived.values().next()).map(|packet| {
            let tags: Vec<_> = packet.tags().iter().map(Tag::to_string).collect();
            let tags = if tags.is_empty() { "untagged".into() } else { tags.join(" + ") };
            format!(", from {}, {tags}", packet.source())
        });
        let observed =
            format!("{}{} ({})", series.tally(), sample.unwrap_or_default(), flow.route());
        self.expect(claim, series.is_whole() && odd.is_none(), observed);
        Ok(())
    }

    /// Expects no frame of `flow` to arrive, while all of `control` do at the same port.
    pub(crate) fn blocked(&self, claim: impl Display, flow: Flow, control: Flow) -> Step {
        self.judge_beside(claim, flow, control, |series| series.arrived.is_empty())
    }

    /// The same for a sender that is meant to be cut off, so that its link may refuse the frames.
    pub(crate) fn cut_off(&self, claim: impl Display, flow: Flow, control: Flow) -> Step {
        self.send_beside(claim, &flow, &control, |series| Ok(series.arrived.is_empty()))
    }

    /// Expects frames that a filter has just been opened for, which a card does in its own time.
    pub(crate) fn admitted(&self, claim: impl Display, flow: Flow, control: Flow) -> Step {
        self.opens(&flow, self.options.reaction())?;
        self.judge_beside(claim, flow, control, Series::is_whole)
    }

    /// Sends `flow` and then `control`, and asks `holds` about the first once the second is in.
    pub(crate) fn judge_beside(
        &self,
        claim: impl Display,
        flow: Flow,
        control: Flow,
        holds: impl FnOnce(&Series) -> bool,
    ) -> Step {
        self.send_beside(claim, &flow, &control, |series| {
            series.ensure_sent(flow.from)?;
            Ok(holds(series))
        })
    }

    fn send_beside(
        &self,
        claim: impl Display,
        flow: &Flow,
        control: &Flow,
        holds: impl FnOnce(&Series) -> Step<bool>,
    ) -> Step {
        assert!(std::ptr::eq(flow.to, control.to), "a control must end where its flow does");
        let limit = if self.opens(control, TIMEOUT)? { TIMEOUT } else { LINGER };
        let (mut suspects, mut controls) = (self.series(), self.series());
        self.send(flow, &mut suspects, self.options.frames)?;
        self.send(control, &mut controls, self.options.frames)?;
        self.gather(flow.to, &mut [&mut controls, &mut suspects], limit)?;
        self.gather(flow.to, &mut [&mut suspects], LINGER)?;
        if !controls.is_whole() {
            let (claim, seen) = (format!("the control for: {claim}"), controls.tally());
            self.expect_at(Stage::Observed, claim, false, format!("{seen} ({})", control.route()));
            return Ok(());
        }
        let observed =
            format!("{} ({}); control: {}", suspects.tally(), flow.route(), controls.tally());
        self.expect(claim, holds(&suspects)?, observed);
        Ok(())
    }

    /// Expects a steady stream to lose nothing while `work` runs.
    pub(crate) fn lossless(&self, claim: &str, flow: Flow, work: impl FnOnce() -> Step) -> Step {
        self.opens(&flow, TIMEOUT)?;
        let (flow, interval) = (&flow, Duration::from_secs(1) / self.options.stream_rate);
        let (streamed, worked) = thread::scope(|scope| {
            let (working, done) = mpsc::channel::<()>();
            let stream = scope.spawn(move || {
                let mut series = self.series();
                loop {
                    self.send(flow, &mut series, 1)?;
                    self.gather(flow.to, &mut [&mut series], Duration::ZERO)?;
                    if done.recv_timeout(interval) != Err(mpsc::RecvTimeoutError::Timeout) {
                        break self.gather(flow.to, &mut [&mut series], TIMEOUT).map(|()| series);
                    }
                }
            });
            let worked = work();
            drop(working);
            (stream.join().unwrap_or_else(|payload| panic::resume_unwind(payload)), worked)
        });
        let series = worked.and(streamed)?;
        self.expect(claim, series.is_whole(), format!("{} ({})", series.tally(), flow.route()));
        Ok(())
    }

    /// Expects UDP to pass between two addresses, by way of both ends' IP stacks. Gives the time
    /// until the first datagram arrived.
    pub(crate) fn delivers(
        &self,
        claim: impl Display,
        flow: Flow,
        (from, to): (IpAddr, IpAddr),
    ) -> Step<Duration> {
        let start = Instant::now();
        // An IPv6 address cannot be bound until duplicate detection is over.
        self.within(TIMEOUT, || Ok(flow.from.udp(from).is_ok() && flow.to.udp(to).is_ok()))?;
        let bind = |port: &Port, address| {
            let unusable =
                |error| Stop::Fail(format!("{} cannot use {address}: {error}", port.label));
            port.udp(address).map_err(unusable)
        };
        let (sender, receiver) = (bind(flow.from, from)?, bind(flow.to, to)?);
        let destination = receiver.local_addr()?;
        let exchange = |series: &mut Series, count| {
            for _ in 0..count {
                // One that cannot be sent counts as lost.
                let _ = sender.send_to(&series.next_mark().bytes(), destination);
            }
            let mut buffer = [0; 64];
            while let Ok(length) = receiver.recv(&mut buffer) {
                let datagram = Packet::now(buffer[..length].to_vec());
                if let Some(mark) = datagram.mark().filter(|mark| mark.series == series.id) {
                    series.arrived.insert(mark.number, datagram);
                }
            }
        };

        let (mut knocks, mut series) = (self.series(), self.series());
        let open = self.within(TIMEOUT, || {
            exchange(&mut knocks, 1);
            Ok(!knocks.arrived.is_empty())
        })?;
        let first = start.elapsed();
        exchange(&mut series, self.options.frames);
        self.within(if open { TIMEOUT } else { LINGER }, || {
            exchange(&mut series, 0);
            Ok(series.is_whole())
        })?;
        self.gather(flow.to, &mut [&mut series.awaited_again()], LINGER)?;
        let observed = format!("{} at {to} ({})", series.tally(), flow.route());
        self.expect(claim, series.is_whole(), observed);
        Ok(first)
    }

    /// Waits until broadcasts cross the cable, after something has taken a link down.
    pub(crate) fn await_wire(&self, from: &Port) -> Step<bool> {
        self.opens(&from.to(self.peer()?).destination(BROADCAST), self.options.settle())
    }

    /// Adds a frame to a port's capture file.
    pub(crate) fn capture(&self, port: &Port, packet: &Packet) {
        let mut record = self.record();
        let packets = record.captures.entry(port.label.clone()).or_default();
        if packets.len() < MAX_CAPTURE {
            packets.push(packet.clone());
        }
    }

    fn series(&self) -> Series {
        Series::new(self.next_serial())
    }

    fn send(&self, flow: &Flow, series: &mut Series, count: u32) -> Step {
        for _ in 0..count {
            if let Some(packet) = series.send(flow)? {
                self.capture(flow.from, &packet);
            }
        }
        Ok(())
    }

    /// Sorts what arrives into `series`, until the first of them is whole or `limit` has passed.
    fn gather(&self, port: &Port, series: &mut [&mut Series], limit: Duration) -> Step {
        let deadline = Instant::now() + limit;
        while !series[0].is_whole() {
            self.proceed()?;
            let left = deadline.saturating_duration_since(Instant::now());
            for packet in port.receive(left)? {
                let Some(mark) = packet.mark() else { continue };
                if let Some(series) = series.iter_mut().find(|series| series.id == mark.series) {
                    self.capture(port, &packet);
                    series.arrived.insert(mark.number, packet);
                }
            }
            if left.is_zero() {
                break;
            }
        }
        match port.take_counts()?.dropped {
            0 => Ok(()),
            dropped => {
                Err(anyhow!("the capture on {} dropped {dropped} frames", port.label).into())
            }
        }
    }
}
