//! An active-backup bond, in a pod, of a VF from each of two PFs.

use std::path::Path;

use anyhow::Context;
use ferrule_link::{LinkChange, VfSetting};

use crate::plugin::Config;
use crate::process::ask;
use crate::rig::Card;
use crate::trial::{Step, Stop, Tenant, Trial, milliseconds};
use crate::wire::Interface;

const BOND: &str = "bond0";
/// As in the example for bond-cni. The bond has the MAC of its active leg.
const MODE: &str = "mode active-backup miimon 100 fail_over_mac active";

/// A VF of the bond, and its PF.
type Leg<'a> = (&'a Tenant<'a>, &'a Card);

pub(super) fn bond(t: &Trial) -> Step {
    // Loading it could make a bond on the host.
    if !Path::new("/sys/module/bonding").exists() {
        return Err(Stop::Skip("needs `modprobe bonding`".into()));
    }
    let (second, _) = t.rig.second.as_ref().context("the rig has lost its second PF")?;
    t.prove_second(second)?;
    let config = Config::new().with(VfSetting::SpoofCheck(false)).trust(true);
    let first = t.tenant(0, &config)?;
    let other = first.pod.second_leg(second, &config)?;
    let legs = [(&first, t.card), (&other, second)];

    ask(first.netns(), &format!("ip link add {BOND} type bond {MODE}"))?;
    for (leg, _) in legs {
        leg.set_up(false)?;
        let enslave = format!("ip link set {} master {BOND}", leg.link()?.name);
        ask(first.netns(), &enslave).map_err(Stop::blame)?;
    }
    first.neighbour(BOND)?.set_up(true)?;
    // The second round goes back to the leg that lost its link in the first.
    for _ in legs {
        for (leg, card) in legs {
            if !t.within(t.options.settle(), || Ok(leg.state()?.carrier))? {
                return Err(Stop::Fail(format!("the leg on {} gets no carrier", card.name)));
            }
        }
        t.await_wire(&*first.neighbour(BOND)?)?;
        let bond = first.neighbour(BOND)?;
        let active = usize::from(bond.mac == other.mac);
        if !fail_over(t, &bond, legs[active], legs[1 - active])? {
            break;
        }
    }
    Ok(())
}

/// Takes the active leg's PF down for a while, and says whether the bond went to the other leg.
fn fail_over(t: &Trial, bond: &Interface, (_, card): Leg, (standby, next): Leg) -> Step<bool> {
    let (peer, from, to) = (t.peer()?, &card.name, &next.name);
    t.passes(format!("frames leave through {from}"), bond.to(peer))?;
    let set_pf = |up| card.host.set_link(card.index, LinkChange::new().up(up));
    let (flow, mut moved) = (bond.to(peer), false);
    let stream = t.stream(&flow, || {
        set_pf(false)?;
        moved = t.within(t.options.settle(), || Ok(bond.link()?.mac == Some(standby.mac.0)))?;
        t.within(t.options.reaction(), || Ok(false)).map(drop)
    })?;
    let gap = stream.longest_gap();
    if !moved && gap.is_some() {
        return Err(Stop::Skip(format!("needs VFs that lose the wire while {from} is down")));
    }
    let seen = match gap {
        Some(gap) => format!("after a gap of {} ms", milliseconds(gap)),
        None if moved => "the bond changed legs, and the stream did not resume".into(),
        None => "the bond stayed on the dead leg".into(),
    };
    let claim = format!("the stream moves from {from} to {to}");
    t.expect(claim, gap.is_some(), format!("{seen}; {}", stream.tally()));
    if gap.is_some() {
        let bond = standby.neighbour(BOND)?;
        t.passes(format!("frames leave through {to}"), bond.to(peer))?;
        t.passes(format!("frames come in through {to}"), peer.to(&bond))?;
    }
    set_pf(true)?;
    Ok(gap.is_some())
}
