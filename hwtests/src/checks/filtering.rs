//! Which MAC addresses a VF may send from and receive for.

use ferrule_cni::Mac;
use ferrule_link::{LinkChange, VfSetting};

use super::fixtures::{MAC, OTHER_MAC};
use super::traffic::address_pairs;
use crate::plugin::Config;
use crate::report::Stage;
use crate::trial::{Step, Tenant, Trial};

pub(super) fn mac(t: &Trial) -> Step {
    let peer = t.peer()?;
    let former = t.card.vf_links()?.swap_remove(0).1.and_then(|link| link.mac).map(Mac);
    let pod = with_mac(t, 0, MAC, Config::new())?;
    let claim = "the pod's frames have it as their source";
    t.judge_beside(claim, pod.to(peer), pod.to(peer), |series| {
        series.is_whole() && series.arrived.values().all(|packet| packet.source() == MAC)
    })?;
    let inward = |mac| peer.to(&pod).destination(mac);
    t.passes("frames for it reach the pod", inward(MAC))?;
    t.blocked("other unicast stays out", inward(OTHER_MAC), inward(MAC))?;
    match former {
        Some(former) => t.blocked("so does the VF's former MAC", inward(former), inward(MAC)),
        None => Ok(()),
    }
}

pub(super) fn mac_zero_swap(t: &Trial) -> Step {
    for (when, first, second) in [("before", MAC, OTHER_MAC), ("after", OTHER_MAC, MAC)] {
        let a = with_mac(t, 0, first, Config::new())?;
        let b = with_mac(t, 1, second, Config::new())?;
        t.passes(format!("VF 1 is reached {when} the swap"), a.to(&b).destination(second))?;
        t.passes(format!("VF 0 is reached {when} the swap"), b.to(&a).destination(first))?;
    }

    let set = |mac: Mac| t.card.set(0, VfSetting::Mac(mac.0));
    t.accepted("a zero MAC", set(MAC).and_then(|()| set(Mac::default())))?;
    let held = Mac(t.card.settings(0)?.mac);
    // Some drivers then choose one at random.
    t.expect_at(
        Stage::ReadBack,
        "a zero MAC clears the last",
        held != MAC,
        format!("the PF has {held}"),
    );
    Ok(())
}

pub(super) fn spoofchk(t: &Trial) -> Step {
    let peer = t.peer()?;
    // mlx5 checks sources only against an administrative MAC.
    let tenant = |on| t.tenant(0, &Config::new().mac(MAC).with(VfSetting::SpoofCheck(on)));
    let pod = tenant(true)?;
    t.blocked("a forged source is dropped when on", pod.to(peer).source(OTHER_MAC), pod.to(peer))?;
    drop(pod);
    let pod = tenant(false)?;
    t.admitted("a forged source passes when off", pod.to(peer).source(OTHER_MAC), pod.to(peer))
}

pub(super) fn trust_mac(t: &Trial) -> Step {
    let peer = t.peer()?;
    let take_other_mac = |pod: &Tenant| match pod.change(LinkChange::new().mac(OTHER_MAC.0)) {
        Ok(()) => (true, "the request succeeded".to_owned()),
        Err(error) => (false, format!("refused: {error}")),
    };

    let pod = with_mac(t, 0, MAC, Config::new().trust(false))?;
    // Some drivers say yes and do nothing, so the frames decide.
    t.note("an untrusted pod asks for another MAC", take_other_mac(&pod).1);
    let inward = peer.to(&pod);
    t.blocked("it gets no frames for that MAC", inward.clone().destination(OTHER_MAC), inward)?;
    drop(pod);

    let pod = with_mac(t, 0, MAC, Config::new().trust(true))?;
    let (taken, answer) = take_other_mac(&pod);
    t.expect("a trusted pod may take another MAC", taken, answer);
    if taken {
        t.opens(&pod.to(peer).source(OTHER_MAC), t.options.settle())?;
        t.passes("it sends from that MAC", pod.to(peer).source(OTHER_MAC))?;
        t.passes("it receives for that MAC", peer.to(&pod).destination(OTHER_MAC))?;
    }
    Ok(())
}

pub(super) fn promiscuous(t: &Trial) -> Step {
    let peer = t.peer()?;
    for trusted in [false, true] {
        let pod = t.tenant(0, &Config::new().trust(trusted))?;
        let asked = pod.change(LinkChange::new().promiscuous(true));
        let (foreign, own) = (peer.to(&pod).destination(OTHER_MAC), peer.to(&pod));
        if trusted {
            t.accepted("promiscuous mode on a trusted VF", asked)?;
            t.admitted("a trusted VF sees others' unicast", foreign, own)?;
        } else {
            // Give a wrong grant the time to show.
            t.opens(&foreign, t.options.reaction())?;
            t.blocked("an untrusted VF does not see others' unicast", foreign, own)?;
        }
        pod.change(LinkChange::new().promiscuous(false))?;
    }
    Ok(())
}

pub(super) fn multicast(t: &Trial) -> Step {
    // They differ in the bytes that a card hashes for its inexact filter.
    const JOINED: Mac = Mac([0x01, 0x00, 0x5e, 0x40, 0x11, 0x22]);
    const UNJOINED: Mac = Mac([0x01, 0x00, 0x5e, 0x41, 0x93, 0x77]);
    let (peer, pod) = (t.peer()?, t.tenant(0, &Config::new().trust(true).addressed())?);
    let (group, control) = (|mac| peer.to(&pod).destination(mac), || peer.to(&pod));
    pod.join(JOINED)?;
    t.admitted("a joined group comes in", group(JOINED), control())?;
    for (_, ours, theirs) in address_pairs(&pod)?.into_iter().filter(|(_, ip, _)| ip.is_ipv6()) {
        t.delivers("neighbour discovery finds the pod", control(), (theirs, ours))?;
    }
    t.blocked("another group stays out", group(UNJOINED), group(JOINED))?;
    t.accepted("all-multicast on a trusted VF", pod.change(LinkChange::new().all_multicast(true)))?;
    t.admitted("with all-multicast, any group comes in", group(UNJOINED), control())
}

/// A tenant that asked for `mac`, with a record of whether its interface has that.
fn with_mac<'t>(t: &'t Trial, vf: u32, mac: Mac, config: Config) -> Step<Tenant<'t>> {
    let pod = t.tenant(vf, &config.mac(mac))?;
    let observed = format!("the interface has {}", pod.mac);
    t.expect_at(Stage::ReadBack, format!("mac {mac} in the pod"), pod.mac == mac, observed);
    Ok(pod)
}
