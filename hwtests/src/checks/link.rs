//! A VF's carrier, rate and frame size.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use ferrule_link::{LinkChange, VfLinkState, VfSetting};

use super::fixtures::{VLAN, drop_carrier};
use crate::plugin::Config;
use crate::report::Stage;
use crate::trial::{Step, Stop, TIMEOUT, Trial};
use crate::wire::{Interface, Mark, Port, Tag};

/// The share of a cap that counts as keeping to it.
const RATE_TOLERANCE: RangeInclusive<f64> = 0.8..=1.1;
/// i40e sets rates in steps of this many Mbit/s.
const RATE_STEP: u32 = 50;
/// A peer that loses one frame in this many spoils a measurement.
const PEER_LOSS_ONE_IN: u32 = 50;
const RATE_PAYLOAD: usize = 1500;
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

pub(super) fn max_rate(t: &Trial) -> Step {
    let uncapped = measure(t, &Config::new())?;
    t.note("rate with no cap", format!("{uncapped:.1} Mbit/s"));
    let Some(caps) = caps(uncapped) else {
        return Err(Stop::Skip(format!("needs a faster sender than {uncapped:.1} Mbit/s")));
    };
    for max in caps {
        let rate = measure(t, &Config::new().with(VfSetting::Rate { min: 0, max }))?;
        let held = RATE_TOLERANCE.contains(&(rate / f64::from(max)));
        t.expect(
            format!("the rate keeps to {max} Mbit/s"),
            held,
            format!("{rate:.1} Mbit/s at the peer"),
        );
    }
    Ok(())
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

/// Two caps so far below what the sender reaches that it cannot keep to them by chance.
fn caps(uncapped: f64) -> Option<[u32; 2]> {
    #[expect(clippy::cast_possible_truncation, reason = "rounding down is meant")]
    let eighth = (uncapped / 8.0) as u32;
    let low = if eighth < RATE_STEP { eighth } else { eighth / RATE_STEP * RATE_STEP };
    (low > 0).then_some([low, 2 * low])
}

/// Mbit/s at the peer while a pod sends as fast as it can.
fn measure(t: &Trial, config: &Config) -> Step<f64> {
    let (peer, pod) = (t.peer()?, t.tenant(0, config)?);
    let flow = pod.to(peer).payload(RATE_PAYLOAD);
    if !t.opens(&flow, TIMEOUT)? {
        return Err(Stop::Fail("no full-size frame reaches the peer".into()));
    }
    let frame = flow.frame.bytes(Mark { series: u32::MAX, number: 0 });
    let flood = |time: Duration| -> Step<(u32, f64)> {
        let (since, start) = (peer.take_counts()?.at, Instant::now());
        while start.elapsed() < time {
            t.proceed()?;
            pod.send(&frame)?;
        }
        // The socket counts the frames that it has no room for too, so none need be read.
        let counts = peer.take_counts()?;
        let bits = f64::from(counts.frames) * frame.len() as f64 * 8.0;
        Ok((counts.frames, bits / counts.at.saturating_sub(since).as_secs_f64() / 1e6))
    };
    // The first part fills the queues and uses up the limiter's burst.
    flood(t.options.rate_window() / 4)?;
    let before = t.witness(&flow)?;
    let (frames, rate) = flood(t.options.rate_window())?;
    // A peer that cannot keep up would pass for a cap. With no cap, it only lowers those tried.
    if !config.settings.is_empty() {
        t.rule_out_peer(&flow, &before, u64::from(frames / PEER_LOSS_ONE_IN).max(1))?;
    }
    Ok(rate)
}

#[cfg(test)]
mod tests {
    #[test]
    fn caps_are_well_below_the_senders_rate_and_on_i40es_steps() {
        assert_eq!(
            [7.9, 90.0, 9400.0].map(super::caps),
            [None, Some([11, 22]), Some([1150, 2300])]
        );
    }
}
