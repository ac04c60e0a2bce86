//! A VF's carrier and frame size.

use ferrule_link::{LinkChange, VfLinkState, VfSetting};

use super::fixtures::{VLAN, drop_carrier};
use crate::plugin::Config;
use crate::report::Stage;
use crate::trial::{Step, Stop, Trial};
use crate::wire::{Interface, Port, Tag};

const JUMBO: u32 = 9000;
/// Past any receive buffer that a driver rounds a standard MTU up to.
const OVERSIZE_MARGIN: u32 = 3000;

pub(super) fn link_state(t: &Trial) -> Step {
    let peer = t.peer()?;
    let state = |state| Config::new().with(VfSetting::LinkState(state));
    let expect_carrier = |claim, port: &Port, wanted: bool| -> Step {
        let held = t.within(t.options.reaction(), || Ok(port.state()?.carrier == wanted))?;
        t.expect(claim, held, if held == wanted { "carrier" } else { "no carrier" });
        Ok(())
    };

    let disabled = t.attach(0, &state(VfLinkState::Disable))?;
    let (port, auto) = (disabled.port()?, t.tenant(1, &state(VfLinkState::Auto))?);
    expect_carrier("disable: no carrier while the PF has one", &port, false)?;
    t.cut_off("disable: nothing leaves", port.to(peer), auto.to(peer))?;
    t.passes("auto: frames come in while the PF has carrier", peer.to(&auto))?;
    drop((port, disabled));

    let enabled = t.tenant(0, &state(VfLinkState::Enable))?;
    t.passes("enable: frames leave", enabled.to(peer))?;
    if !drop_carrier(t)? {
        return Err(Stop::Skip(
            "needs a direct cable: the PF keeps its carrier without the peer".into(),
        ));
    }
    expect_carrier("auto: carrier goes with the PF's", &auto, false)?;
    expect_carrier("enable: carrier stays without the PF's", &enabled, true)
}

pub(super) fn mtu(t: &Trial) -> Step {
    let peer = t.peer()?;
    let (pf, peer_mtu) = (t.card.link()?, peer.state()?.mtu);
    let standard = pf.mtu.min(peer_mtu).min(1500);
    for (kind, config, tags) in [
        ("untagged", Config::new(), &[][..]),
        ("tagged", Config::new().vlan(VLAN), &[Tag::customer(VLAN)]),
    ] {
        let pod = t.tenant(0, &config)?;
        full_size(t, &pod, standard, kind, tags)?;
        let (claim, oversize) =
            (format!("oversize {kind} frames stay out"), standard + OVERSIZE_MARGIN);
        if peer_mtu < oversize {
            return Err(Stop::Skip("needs a peer that can send jumbo frames".into()));
        }
        let inward = tags.iter().fold(peer.to(&pod), |flow, &tag| flow.tag(tag));
        t.blocked(claim, inward.clone().payload(oversize as usize), inward)?;
    }

    let jumbo = JUMBO.min(peer_mtu).min(pf.max_mtu.unwrap_or(JUMBO));
    if pf.mtu < jumbo && !t.bench.disruptive {
        t.left_out("jumbo frames", "raising the PF's MTU needs --disruptive");
        return Ok(());
    }
    let raise = LinkChange::new().mtu(jumbo.max(pf.mtu));
    t.accepted(format!("MTU {jumbo} on the PF"), t.card.host.set_link(pf.index, raise))?;
    t.within(t.options.settle(), || Ok(t.card.link()?.carrier))?;
    t.prove_size(jumbo)?;
    let pod = t.tenant(0, &Config::new())?;
    full_size(t, &pod, jumbo, "untagged", &[])
}

/// Sets the MTU as a workload would, since upstream's config has no key for it.
fn full_size(t: &Trial, pod: &Interface, mtu: u32, kind: &str, tags: &[Tag]) -> Step {
    let (peer, setting) = (t.peer()?, format!("MTU {mtu} on the VF"));
    t.accepted(&setting, pod.change(LinkChange::new().mtu(mtu)))?;
    let read = pod.link()?.mtu;
    t.expect_at(Stage::ReadBack, &setting, read == mtu, format!("the interface has {read}"));
    t.await_wire(pod)?;
    let claim = |verb| format!("{kind} frames of {mtu} bytes {verb}");
    t.arrives(claim("leave"), pod.to(peer).payload(mtu as usize), tags)?;
    let inward = tags.iter().fold(peer.to(pod), |flow, &tag| flow.tag(tag));
    t.arrives(claim("come in"), inward.payload(mtu as usize), &[])
}
