//! A PF in switchdev mode, where each VF's frames go to its representor on the host.

use std::sync::Arc;

use ferrule_link::{Link, Netns, VfLinkState, VfSetting, is_switchdev};

use super::fixtures::{VLAN, fails_cleanly};
use crate::plugin::{Config, describe};
use crate::trial::{Step, Stop, Trial};
use crate::wire::Interface;

pub(super) fn switchdev(t: &Trial) -> Step {
    let (address, representors) = (t.card.function.address(), t.card.representors()?);
    if representors.is_empty() {
        // A change of mode destroys more than the journal could put back, so it is the operator's.
        let change = format!("needs `devlink dev eswitch set pci/{address} mode switchdev`");
        match is_switchdev(&address.to_string())? {
            None => return Err(Stop::Unsupported("the driver has no switchdev mode".into())),
            Some(false) => return Err(Stop::Skip(change)),
            Some(true) => {}
        }
    }
    let found = (0..t.vf_count()).filter(|vf| representors.contains_key(vf)).count();
    let observed = format!("{found} of {}", t.vf_count());
    t.expect("each VF has a representor", found == t.vf_count() as usize, observed);
    if let (Some(first), Some(second)) = (representors.get(&0), representors.get(&1)) {
        frames(t, first, second)?;
    }
    legacy_options(t)
}

/// With no rule in the card, all that a VF sends goes to its representor, and the other way round.
fn frames(t: &Trial, first: &Link, second: &Link) -> Step {
    let open = |label, link: &Link| -> Step<Interface> {
        let port = Interface::open(label, Arc::new(Netns::current()?), &link.name)?;
        // A VF has carrier only while its representor is up.
        port.set_up(true)?;
        Ok(port)
    };
    let (own, other) = (open("representor0", first)?, open("representor1", second)?);
    let tenant = |vf| t.attach(vf, &Config::new())?.await_carrier();
    let (pod, sibling) = (tenant(0)?, tenant(1)?);
    t.passes("a VF's frames reach its representor", pod.to(&own))?;
    t.passes("the representor's frames reach the VF", own.to(&pod))?;
    t.blocked("another representor gets none of them", pod.to(&other), sibling.to(&other))?;
    t.blocked("another representor cannot reach the VF", other.to(&pod), own.to(&pod))
}

/// Drivers differ in which they refuse in this mode. A plugin must not pass over a refusal.
fn legacy_options(t: &Trial) -> Step {
    let others = [
        VfSetting::SpoofCheck(true),
        VfSetting::Trust(true),
        VfSetting::LinkState(VfLinkState::Disable),
    ];
    for setting in Config::new().vlan(VLAN).settings.into_iter().chain(others) {
        let answer = t.card.set(0, setting);
        t.reset()?;
        match answer {
            Ok(()) => t.note(describe(setting), "the driver takes it in this mode"),
            Err(_) => fails_cleanly(t, &describe(setting), &Config::new().with(setting), 0)?,
        }
    }
    Ok(())
}
