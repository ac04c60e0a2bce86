//! Whose fault it is that frames are missing. Only what the rig cannot explain is the card's.

use anyhow::anyhow;

use super::crossing::Crossing;
use super::series::Series;
use super::state::Trial;
use super::verdict::Step;
use crate::wire::{Errors, Flow, Tag};

/// The peer's error counters before some frames were sent.
pub(crate) struct Witness(Errors);

impl Trial<'_> {
    /// What is known of the cable. It is empty until a check has asked for the peer.
    pub(crate) fn crossings(&self) -> &[Crossing] {
        self.bench.cable.get().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn witness(&self, flow: &Flow) -> Step<Witness> {
        Ok(Witness(flow.peer().map(|peer| peer.errors()).transpose()?.unwrap_or_default()))
    }

    /// Ends the check in an error if the peer has counted `lost` frames of `flow` as its own loss.
    pub(crate) fn rule_out_peer(&self, flow: &Flow, before: &Witness, lost: u64) -> Step {
        let Some(peer) = flow.peer().filter(|_| lost > 0) else { return Ok(()) };
        let counted = peer.errors()?.since(&before.0).of_direction(flow.to.is_peer());
        if counted.total() < lost {
            return Ok(());
        }
        let route = flow.route();
        Err(anyhow!("the peer counted the loss of {lost} frames ({route}): {counted}").into())
    }

    /// Ends the check in an error if the rig is known to lose or alter frames such as these, which
    /// have `tags` on the cable.
    pub(super) fn rule_out_cable(&self, flow: &Flow, tags: &[Tag]) -> Step {
        let is_suspect = |it: &&Crossing| {
            !it.carried && it.outward == flow.to.is_peer() && it.kind.bears_on(flow, tags)
        };
        match self.crossings().iter().find(is_suspect).filter(|_| flow.peer().is_some()) {
            Some(lost) => Err(anyhow!("the rig does not carry {lost} ({})", lost.observed).into()),
            None => Ok(()),
        }
    }

    /// Both of those, for a series that may have lost frames.
    pub(super) fn rule_out_rig(&self, flow: &Flow, before: &Witness, series: &Series) -> Step {
        if series.is_whole() {
            return Ok(());
        }
        if flow.from.is_peer() {
            series.ensure_sent(flow.from)?;
        }
        self.rule_out_cable(flow, &flow.frame.tags)?;
        self.rule_out_peer(flow, before, series.lost())
    }
}
