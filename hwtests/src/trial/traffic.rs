//! Claims about frames. The only way to claim that nothing arrived is beside a control that did.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{panic, thread};

use anyhow::anyhow;
use ferrule_cni::Mac;

use super::loss::Witness;
use super::series::Series;
use super::state::Trial;
use super::verdict::{Step, Stop};
use crate::report::Stage;
use crate::wire::{BROADCAST, Flow, Mark, Packet, Port, Tag};

/// How long a frame that should arrive is waited for.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(3);
/// The pause between frames that ask whether a path is open.
const KNOCK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a frame on another queue may lag behind the control that was sent after it.
const LINGER: Duration = Duration::from_millis(20);
/// Long enough that its frame needs no padding, for want of which a peer counts a length error.
const DATAGRAM: usize = 32;
/// IPv6's group of all nodes.
const ALL_NODES: Mac = Mac([0x33, 0x33, 0, 0, 0, 1]);
/// How many frames of a port a check's capture keeps.
const MAX_CAPTURE: usize = 5000;

impl Trial<'_> {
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
        let (series, before) = self.exchange(&flow)?;
        let (intact, observed) = series.inspect(&flow, tags);
        if !intact {
            self.rule_out_cable(&flow, if flow.to.is_peer() { tags } else { &flow.frame.tags })?;
            self.rule_out_rig(&flow, &before, &series)?;
        }
        self.expect(claim, intact, observed);
        Ok(())
    }

    /// Whether every frame arrives as it was sent, and what was seen. It blames no one.
    pub(super) fn carries(&self, flow: &Flow) -> Step<(bool, String)> {
        Ok(self.exchange(flow)?.0.inspect(flow, &flow.frame.tags))
    }

    fn exchange(&self, flow: &Flow) -> Step<(Series, Witness)> {
        let limit = if self.opens(flow, TIMEOUT)? { TIMEOUT } else { LINGER };
        let (mut series, before) = (self.series(), self.witness(flow)?);
        self.send(flow, &mut series, self.options.frames)?;
        self.gather(flow.to, &mut [&mut series], limit)?;
        Ok((series, before))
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
        let before = [self.witness(flow)?, self.witness(control)?];
        self.send(flow, &mut suspects, self.options.frames)?;
        self.send(control, &mut controls, self.options.frames)?;
        self.gather(flow.to, &mut [&mut controls, &mut suspects], limit)?;
        self.gather(flow.to, &mut [&mut suspects], LINGER)?;
        self.rule_out_rig(control, &before[1], &controls)?;
        // Whether it was expected or not, a silence that the rig explains is no evidence.
        self.rule_out_rig(flow, &before[0], &suspects)?;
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
        let before = self.witness(&flow)?;
        let series = self.stream(&flow, work)?;
        self.rule_out_rig(&flow, &before, &series)?;
        self.expect(claim, series.is_whole(), format!("{} ({})", series.tally(), flow.route()));
        Ok(())
    }

    /// Sends a steady stream for as long as `work` runs, which must leave its far end alone.
    pub(crate) fn stream(&self, flow: &Flow, work: impl FnOnce() -> Step) -> Step<Series> {
        let interval = Duration::from_secs(1) / self.options.stream_rate;
        let start = Instant::now();
        let (streamed, worked) = thread::scope(|scope| {
            let (working, done) = mpsc::channel::<()>();
            let stream = scope.spawn(move || {
                let mut series = self.series();
                loop {
                    self.send(flow, &mut series, 1)?;
                    self.gather(flow.to, &mut [&mut series], Duration::ZERO)?;
                    if done.recv_timeout(interval) != Err(mpsc::RecvTimeoutError::Timeout) {
                        self.note_pace(
                            flow,
                            f64::from(series.count) / start.elapsed().as_secs_f64(),
                        );
                        break self.gather(flow.to, &mut [&mut series], TIMEOUT).map(|()| series);
                    }
                }
            });
            let worked = work();
            drop(working);
            (stream.join().unwrap_or_else(|payload| panic::resume_unwind(payload)), worked)
        });
        worked.and(streamed)
    }

    /// Each frame waits for another server's answers, and a thin stream can miss a short outage.
    fn note_pace(&self, flow: &Flow, reached: f64) {
        let wanted = self.options.stream_rate;
        let is_remote = self.rig.peer.as_ref().is_some_and(|peer| peer.host.is_some());
        if is_remote && flow.peer().is_some() && reached < f64::from(wanted) / 2.0 {
            let why = format!("the connection to the peer allowed {reached:.0}");
            self.left_out(format!("a stream of {wanted} frames a second"), why);
        }
    }

    /// What arrives of `count` frames that `send` builds around these marks, unless the rig lost any.
    pub(crate) fn observe(
        &self,
        flow: &Flow,
        count: u32,
        send: impl FnOnce(&[Mark]) -> Step,
    ) -> Step<Series> {
        let limit = if self.opens(flow, TIMEOUT)? { TIMEOUT } else { LINGER };
        let (mut series, before) = (self.series(), self.witness(flow)?);
        send(&(0..count).map(|_| series.next_mark()).collect::<Vec<_>>())?;
        self.gather(flow.to, &mut [&mut series], limit)?;
        self.rule_out_rig(flow, &before, &series)?;
        Ok(series)
    }

    /// Sends one such frame.
    pub(crate) fn send_built(&self, from: &Port, frame: Vec<u8>) -> Step {
        if !from.send(&frame)? {
            return Err(anyhow!("{} could not send a test frame", from.label).into());
        }
        self.capture(from, &Packet::now(frame));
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
        self.within(TIMEOUT, || Ok(flow.from.bind(from).is_ok() && flow.to.bind(to).is_ok()))?;
        let bind = |port: &Port, address| {
            port.bind(address).map_err(|error| match port.is_peer() {
                true => error.into(),
                false => Stop::Fail(format!("{} cannot use {address}: {error}", port.label)),
            })
        };
        bind(flow.from, from)?;
        let destination = bind(flow.to, to)?;
        let exchange = |series: &mut Series, count| -> Step {
            let padded = |_| {
                let mut datagram = series.next_mark().bytes();
                datagram.resize(DATAGRAM, 0);
                datagram
            };
            flow.from.post(from, destination, (0..count).map(padded).collect())?;
            for datagram in flow.to.collect(to)?.into_iter().map(Packet::now) {
                if let Some(mark) = datagram.mark().filter(|mark| mark.series == series.id) {
                    series.arrived.insert(mark.number, datagram);
                }
            }
            Ok(())
        };

        let (mut knocks, mut series) = (self.series(), self.series());
        let open = self.within(TIMEOUT, || {
            exchange(&mut knocks, 1)?;
            Ok(!knocks.arrived.is_empty())
        })?;
        let (first, before) = (start.elapsed(), self.witness(&flow)?);
        exchange(&mut series, self.options.frames)?;
        self.within(if open { TIMEOUT } else { LINGER }, || {
            exchange(&mut series, 0)?;
            Ok(series.is_whole())
        })?;
        self.gather(flow.to, &mut [&mut series.awaited_again()], LINGER)?;
        if !open {
            // The stacks must first find each other.
            let group = if to.is_ipv4() { BROADCAST } else { ALL_NODES };
            self.rule_out_cable(&flow.clone().destination(group), &[])?;
        }
        self.rule_out_rig(&flow, &before, &series)?;
        let observed = format!("{} at {to} ({})", series.tally(), flow.route());
        self.expect(claim, series.is_whole(), observed);
        Ok(first)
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
