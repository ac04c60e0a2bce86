//! Proves the rig with no VF in the path. Otherwise a loose cable would look like a faulty card,
//! and a switch that drops a VLAN like a card that isolates it.

use std::sync::Arc;

use anyhow::anyhow;
use ferrule_link::{LinkChange, Netns};

use super::crossing::{Crossing, GROUP, Kind};
use super::state::Trial;
use super::verdict::{Step, Stop};
use crate::rig::Card;
use crate::wire::{BROADCAST, Flow, Interface, Port};

const STANDARD_MTU: u32 = 1500;

impl Trial<'_> {
    /// The far end of the cable, once plain frames have crossed it both ways.
    pub(crate) fn peer(&self) -> Step<&Port> {
        let peer = self.rig.peer.as_ref().ok_or(Stop::Skip("needs --peer".into()))?;
        if self.bench.cable.get().is_none() {
            let _ = self.bench.cable.set(self.prove(peer.port())?);
        }
        match self.crossings().iter().find(|it| it.kind == Kind::Unicast && !it.carried) {
            Some(lost) => {
                let (pf, peer, seen) = (&self.card.name, &peer.description, &lost.observed);
                let fault = format!("the rig loses {lost} ({seen})");
                Err(anyhow!("{fault}; check the cable between {pf} and {peer}").into())
            }
            None => Ok(peer.port()),
        }
    }

    /// The peer, for a part of a check that can be left out.
    pub(crate) fn peer_for(&self, part: &str) -> Step<Option<&Port>> {
        if self.rig.peer.is_none() {
            self.left_out(part, "needs --peer");
            return Ok(None);
        }
        self.peer().map(Some)
    }

    /// Gives a cable that has been proved the time to regain its link, if the last check took it down.
    pub(super) fn await_link(&self) -> Step {
        if self.crossings().iter().any(|it| it.carried) {
            self.within(self.options.settle(), || Ok(self.card.link()?.carrier))?;
        }
        Ok(())
    }

    /// Waits until broadcasts cross the cable, after something has taken a link down.
    pub(crate) fn await_wire(&self, from: &Port) -> Step<bool> {
        self.opens(&from.to(self.peer()?).destination(BROADCAST), self.options.settle())
    }

    /// Ends the check in an error unless the rig carries frames of this size both ways.
    pub(crate) fn prove_size(&self, mtu: u32) -> Step {
        let (pf, peer) = (self.pf_port()?, self.peer()?);
        for flow in [pf.to(peer), peer.to(&pf)] {
            self.opens(&flow, self.options.settle())?;
            let (carried, seen) = self.carries(&flow.payload(mtu as usize))?;
            if !carried {
                return Err(anyhow!("the rig loses frames of {mtu} bytes ({seen})").into());
            }
        }
        Ok(())
    }

    /// Ends the check in an error unless a second PF reaches the same peer, both ways.
    pub(crate) fn prove_second(&self, card: &Card) -> Step {
        let (peer, name) = (self.peer()?, &card.name);
        let pf = Interface::open("second-pf", Arc::new(Netns::current()?), name)?;
        self.opens(&pf.to(peer), self.options.settle())?;
        for flow in [pf.to(peer), peer.to(&pf)] {
            if let (false, seen) = self.carries(&flow)? {
                let fix = format!("connect {name} to the same switch as the peer");
                return Err(anyhow!("the rig loses unicast ({seen}); {fix}").into());
            }
        }
        self.note("the second PF", format!("{name} at {}", card.function.address()));
        Ok(())
    }

    fn prove(&self, peer: &Port) -> Step<Vec<Crossing>> {
        let pf = self.pf_port()?;
        let link = pf.link()?;
        pf.join(GROUP)?;
        let crossings = self.cross(&pf, peer, link.mtu.min(STANDARD_MTU) as usize);
        pf.change(LinkChange::new().promiscuous(link.promiscuous))?;
        crossings
    }

    fn cross(&self, pf: &Interface, peer: &Port, mtu: usize) -> Step<Vec<Crossing>> {
        let ways: [(bool, Flow); 2] = [(true, pf.to(peer)), (false, peer.to(pf))];
        // A link that has just come up may take its time.
        self.opens(&ways[0].1, self.options.settle())?;
        let mut crossings = Vec::new();
        for kind in Kind::ALL {
            // The PF's filters are not the question. A group is joined instead, since a
            // promiscuous PF with VFs may hear none.
            pf.change(LinkChange::new().promiscuous(kind.is_filtered()))?;
            for (outward, flow) in ways.clone() {
                let (carried, observed) = self.carries(&kind.shape(flow, mtu))?;
                crossings.push(Crossing { kind, outward, carried, observed });
                if kind == Kind::Unicast && !carried {
                    return Ok(crossings);
                }
            }
        }
        Ok(crossings)
    }

    fn pf_port(&self) -> Step<Interface> {
        Ok(Interface::open("pf", Arc::new(Netns::current()?), &self.card.name)?)
    }
}
