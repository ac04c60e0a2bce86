//! Rates by frame size, as iperf3 measures them.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::traffic::address_pairs;
use crate::plugin::Config;
use crate::process::{last_words, run_in};
use crate::report::Throughput;
use crate::trial::{Step, Stop, TIMEOUT, Trial};
use crate::wire::{Interface, Server};

/// Those of RFC 2544.
const FRAME_SIZES: [u32; 7] = [64, 128, 256, 512, 1024, 1280, 1518];
/// Ethernet's header and checksum, and the headers of IPv4 and UDP.
const OVERHEAD: u32 = 18 + 20 + 8;

pub(super) fn throughput(t: &Trial) -> Step {
    let (port, peer) = (t.peer()?, t.rig.peer.as_ref().context("the rig has lost its peer")?);
    let pod = t.tenant(0, &Config::new().addressed())?;
    let (_, ours, theirs) = address_pairs(&pod)?.swap_remove(0);
    // What fails here is the card's or the rig's doing, and what fails later is iperf3's.
    t.delivers("IPv4 leaves the pod", pod.to(port), (ours, theirs))?;
    t.delivers("IPv4 reaches the pod", port.to(&pod), (theirs, ours))?;
    if let Some(lack) = peer.serve(Some(Server::Iperf3))? {
        return Err(Stop::Skip(format!("the peer needs {lack}")));
    }
    let measure = |(frame_bytes, outward)| -> Step {
        let mut rate = Err(anyhow!("iperf3 did not run"));
        // Its server is not listening at first, nor for a moment after each test.
        t.within(TIMEOUT, || {
            rate = parse(&iperf3(t, &pod, theirs, frame_bytes, outward)?, frame_bytes, outward);
            Ok(rate.is_ok())
        })?;
        let too_old = || Stop::Skip("needs iperf3 3.11 or later".into());
        let rate @ Throughput { frames_per_second, lost_percent, .. } =
            rate?.ok_or_else(too_old)?;
        let (verb, mbit) = (if outward { "leave" } else { "come in" }, rate.mbit_per_second());
        t.expect(
            format!("frames of {frame_bytes} bytes {verb}"),
            frames_per_second > 0.0,
            format!("{frames_per_second} a second, {mbit:.1} Mbit/s, {lost_percent}% lost"),
        );
        t.plot(rate);
        Ok(())
    };
    FRAME_SIZES.iter().flat_map(|&size| [(size, true), (size, false)]).try_for_each(measure)
}

/// What one run of the client prints.
fn iperf3(t: &Trial, pod: &Interface, server: IpAddr, size: u32, outward: bool) -> Step<String> {
    let seconds = t.options.rate_window().as_secs().max(1);
    let (length, way) = (size - OVERHEAD, if outward { "" } else { " --reverse" });
    let flags = format!("--udp --bitrate 0 --json --time {seconds} --length {length}{way}");
    let limit = Duration::from_secs(seconds) + t.options.settle();
    let output = run_in(pod.netns(), &format!("iperf3 --client {server} {flags}"), limit)?;
    Ok(output.error.filter(|_| output.text.is_empty()).unwrap_or(output.text))
}

/// None if it lacks the receiver's count. The sender's would hide a loss of every frame.
fn parse(output: &str, frame_bytes: u32, outward: bool) -> Result<Option<Throughput>> {
    // Some versions print a complaint after the document.
    let Some(Ok::<Value, _>(result)) =
        serde_json::Deserializer::from_str(output).into_iter().next()
    else {
        bail!(last_words(output));
    };
    if let Some(error) = result["error"].as_str() {
        bail!("iperf3: {error}");
    }
    let Some(sum) = result["end"].get("sum_received") else { return Ok(None) };
    let number = |key: &str| sum[key].as_f64().with_context(|| format!("iperf3 gave no {key}"));
    let (packets, lost, seconds) =
        (number("packets")?, number("lost_packets")?, number("seconds")?);
    ensure!(seconds >= 0.001 && packets >= 0.0, "iperf3 gave {packets} packets in {seconds} s");
    let lost = lost.clamp(0.0, packets);
    let frames_per_second = ((packets - lost) / seconds).round();
    let lost_percent = (lost / packets.max(1.0) * 1000.0).round() / 10.0;
    Ok(Some(Throughput { outward, frame_bytes, frames_per_second, lost_percent }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_receivers_figures_count_and_a_complaint_is_passed_on() {
        let sum = |packets| json!({"packets": packets, "lost_packets": 100, "seconds": 2.0});
        let rate = |end| parse(&json!({"end": end}).to_string(), 64, true).unwrap();
        let new = rate(json!({"sum": sum(9000), "sum_received": sum(1000)})).unwrap();
        assert_eq!((new.frames_per_second, new.lost_percent), (450.0, 10.0));
        assert_eq!(rate(json!({"sum": sum(1000)})), None);
        for output in ["{\"error\": \"busy\"}\nmore", "usage\niperf3: busy\n"] {
            assert_eq!(parse(output, 64, true).unwrap_err().to_string(), "iperf3: busy");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_figures_give_an_error_or_a_rate_that_can_be_stored(packets: i32, lost: i32, seconds in -1.0..5.0) {
            let sum = json!({"packets": packets, "lost_packets": lost, "seconds": seconds});
            if let Ok(Some(rate)) = parse(&json!({"end": {"sum_received": sum}}).to_string(), 64, true) {
                prop_assert!(rate.frames_per_second.is_finite() && rate.frames_per_second >= 0.0);
                prop_assert!((0.0..=100.0).contains(&rate.lost_percent));
            }
        }
    }
}
