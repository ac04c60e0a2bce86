//! A VF's highest and lowest rate.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{panic, thread};

use ferrule_link::VfSetting;

use crate::plugin::Config;
use crate::trial::{Step, Stop, TIMEOUT, Trial};
use crate::wire::{Mark, Port};

/// The share of a cap that counts as keeping to it.
const RATE_TOLERANCE: RangeInclusive<f64> = 0.8..=1.1;
/// i40e sets rates in steps of this many Mbit/s.
const RATE_STEP: u32 = 50;
/// A peer that loses one frame in this many spoils a measurement.
const PEER_LOSS_ONE_IN: u32 = 50;
const RATE_PAYLOAD: usize = 1500;
/// A floor is this share of the link, which is well above the half that a VF gets with none.
const FLOOR_PERCENT: u32 = 70;
/// The share of a floor, or of the link's speed, that counts as reaching it.
const REACHED: f64 = 0.9;

pub(super) fn max_rate(t: &Trial) -> Step {
    // A peer that cannot keep up with this only lowers the caps that are tried.
    let uncapped = measure(t, &Config::new(), 0.0)?;
    t.note("rate with no cap", format!("{uncapped:.1} Mbit/s"));
    let Some(caps) = caps(uncapped) else {
        return Err(Stop::Skip(format!("needs a faster sender than {uncapped:.1} Mbit/s")));
    };
    for max in caps {
        // A rate that is too high stands, since the peer's loss can only have lowered it.
        let too_high = f64::from(max) * RATE_TOLERANCE.end();
        let rate = measure(t, &Config::new().with(VfSetting::Rate { min: 0, max }), too_high)?;
        let held = RATE_TOLERANCE.contains(&(rate / f64::from(max)));
        t.expect(
            format!("the rate keeps to {max} Mbit/s"),
            held,
            format!("{rate:.1} Mbit/s at the peer"),
        );
    }
    Ok(())
}

pub(super) fn min_rate(t: &Trial) -> Step {
    let speed = t.card.speed().ok_or(Stop::Skip("needs a link whose speed is known".into()))?;
    let min = on_a_step(speed * FLOOR_PERCENT / 100);
    let enough = f64::from(min) * REACHED;
    let favoured = t.tenant(0, &Config::new().with(VfSetting::Rate { min, max: 0 }))?;
    let alone = flood(t, &[&favoured], 0.0)?.first;
    if alone < f64::from(min) {
        let slower = format!("a slower link (`ethtool -s {} speed N`)", t.card.name);
        return Err(Stop::Skip(format!(
            "needs {slower} or a faster sender than {alone:.1} Mbit/s"
        )));
    }
    let rival = t.tenant(1, &Config::new())?;
    let with = flood(t, &[&favoured, &rival], f64::INFINITY)?;
    drop(favoured);

    // The floor shows only if the same two senders crowd each other without it.
    let plain = t.tenant(0, &Config::new())?;
    let without = flood(t, &[&plain, &rival], f64::INFINITY)?;
    let seen = |rates: &Rates| format!("{:.1} of {:.1} Mbit/s at the peer", rates.first, rates.all);
    t.note("its share with no floor", seen(&without));
    if without.all < f64::from(speed) * REACHED || without.first >= enough {
        return Err(Stop::Skip(format!("needs two senders that crowd a link of {speed} Mbit/s")));
    }
    t.expect(format!("the rate keeps above {min} Mbit/s"), with.first >= enough, seen(&with));
    Ok(())
}

/// Two caps so far below what the sender reaches that it cannot keep to them by chance.
fn caps(uncapped: f64) -> Option<[u32; 2]> {
    #[expect(clippy::cast_possible_truncation, reason = "rounding down is meant")]
    let eighth = (uncapped / 8.0) as u32;
    let low = on_a_step(eighth);
    (low > 0).then_some([low, 2 * low])
}

fn on_a_step(rate: u32) -> u32 {
    if rate < RATE_STEP { rate } else { rate / RATE_STEP * RATE_STEP }
}

fn measure(t: &Trial, config: &Config, exact_to: f64) -> Step<f64> {
    Ok(flood(t, &[&*t.tenant(0, config)?], exact_to)?.all)
}

/// Mbit/s at the peer.
struct Rates {
    all: f64,
    /// From the first sender.
    first: f64,
}

/// Has each pod send as fast as it can. Below `exact_to` Mbit/s, the peer must keep up.
fn flood(t: &Trial, pods: &[&Port], exact_to: f64) -> Step<Rates> {
    let peer = t.peer()?;
    let flows: Vec<_> = pods.iter().map(|pod| pod.to(peer).payload(RATE_PAYLOAD)).collect();
    for flow in &flows {
        if !t.opens(flow, TIMEOUT)? {
            t.prove_size(RATE_PAYLOAD.try_into()?)?;
            return Err(Stop::Fail("no full-size frame reaches the peer".into()));
        }
    }
    let mark = Mark { series: u32::MAX, number: 0 };
    let watch = || -> Step<Rates> {
        // The first part fills the queues and uses up the limiter's burst.
        t.within(t.options.rate_window() / 4, || Ok(false))?;
        peer.clear()?;
        let (before, since) = (t.witness(&flows[0])?, peer.take_counts()?.at);
        let (mut sampled, mut own) = (0.0, 0.0);
        t.within(t.options.rate_window(), || {
            // The socket counts the frames that it has no room for too, so it is read only for shares.
            if pods.len() > 1 {
                for packet in peer.receive(Duration::ZERO)? {
                    sampled += f64::from(packet.mark() == Some(mark));
                    own += f64::from(packet.mark() == Some(mark) && packet.source() == pods[0].mac);
                }
            }
            Ok(false)
        })?;
        let counts = peer.take_counts()?;
        let bits = f64::from(counts.frames) * flows[0].frame.bytes(mark).len() as f64 * 8.0;
        let all = bits / counts.at.saturating_sub(since).as_secs_f64() / 1e6;
        if all < exact_to {
            t.rule_out_peer(&flows[0], &before, (counts.frames / PEER_LOSS_ONE_IN).max(1).into())?;
        }
        Ok(Rates { all, first: if sampled > 0.0 { all * own / sampled } else { all } })
    };
    let done = &AtomicBool::new(false);
    // It bounds the senders also if the watcher panics.
    let deadline = Instant::now() + t.options.rate_window() * 2 + t.options.settle();
    thread::scope(|scope| {
        let senders: Vec<_> = flows
            .iter()
            .map(|flow| {
                let (pod, frame) = (flow.from, flow.frame.bytes(mark));
                scope.spawn(move || {
                    while !done.load(Ordering::Relaxed) && Instant::now() < deadline {
                        pod.send(&frame)?;
                    }
                    anyhow::Ok(())
                })
            })
            .collect();
        let rates = watch();
        done.store(true, Ordering::Relaxed);
        for sender in senders {
            sender.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        }
        rates
    })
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
