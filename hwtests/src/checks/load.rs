//! Many attachments: at once, beside a busy pod, and one after another.

use std::net::IpAddr;
use std::{panic, thread};

use super::fixtures::VLAN;
use crate::plugin::Config;
use crate::report::percentile;
use crate::trial::{Pod, Step, Trial};
use crate::wire::Tag;

/// A trend in fewer cycles than this is noise.
const CYCLES_FOR_TREND: usize = 100;
/// How much slower the last quarter of a soak may be than the first.
const MAX_SLOWDOWN: f64 = 2.0;

pub(super) fn parallel_add(t: &Trial) -> Step {
    let config = Config::new().vlan(VLAN).addressed();
    let pods = (0..t.vf_count()).map(|vf| t.pod(vf, &config)).collect::<Step<Vec<_>>>()?;
    let replies = at_once(pods, |mut pod| Ok((pod.add()?.error(), pod)))?;
    let (errors, pods): (Vec<_>, Vec<Pod>) = replies.into_iter().unzip();
    let errors: Vec<_> = errors.into_iter().flatten().collect();
    let first =
        errors.first().map(|error| format!("; the first error: {error}")).unwrap_or_default();
    let observed = format!("{} of {}{first}", pods.len() - errors.len(), pods.len());
    t.expect("every ADD succeeds", errors.is_empty(), observed);
    (0..t.vf_count()).try_for_each(|vf| t.read_back(vf, &config, ""))?;

    let given: Vec<_> = pods.iter().map(|pod| &pod.addresses[..]).collect();
    let own = with_own_addresses(&given);
    let claim = "each pod has an IPv4 and an IPv6 address of its own";
    t.expect(claim, own == pods.len(), format!("{own} of {}", pods.len()));
    note_times(t);

    at_once(pods, |mut pod| pod.del("every DEL succeeds"))?;
    t.pristine("all VFs come back at once")
}

pub(super) fn bystander(t: &Trial) -> Step {
    let (peer, pod) = (t.peer()?, t.tenant(0, &Config::new().vlan(VLAN))?);
    let cycles = (t.options.cycles / 20).max(2);
    // On the bystander's own VLAN, since drivers share one filter entry among its members.
    let config = Config::new().vlan(VLAN).addressed();
    let churn = || {
        (1..t.vf_count())
            .cycle()
            .take(cycles as usize)
            .try_for_each(|vf| t.attach(vf, &config).map(drop))
    };
    t.lossless("an outward stream loses nothing", pod.to(peer), || {
        t.lossless("an inward stream loses nothing", peer.to(&pod).tag(Tag::customer(VLAN)), churn)
    })?;
    t.note("attachments made and removed meanwhile", cycles);
    Ok(())
}

pub(super) fn churn_soak(t: &Trial) -> Step {
    let (peer, cycles) = (t.peer_for("traffic samples")?, t.options.cycles);
    let sample_every = (cycles / 10).max(3);
    for (cycle, vlan) in (0..cycles).zip((VLAN..VLAN + 13).cycle()) {
        let mut pod = t.attach(cycle % t.vf_count(), &Config::new().vlan(vlan).addressed())?;
        if let Some(peer) = peer.filter(|_| cycle % sample_every == 0) {
            let (tenant, tag) = (pod.occupy()?, Tag::customer(vlan));
            t.arrives(format!("frames leave in cycle {cycle}"), tenant.to(peer), &[tag])?;
            t.arrives(format!("frames come in in cycle {cycle}"), peer.to(&tenant).tag(tag), &[])?;
            pod = tenant.into_pod();
        }
        pod.del("every DEL succeeds")?;
    }
    t.pristine("nothing has drifted")?;
    note_times(t);

    let times = t.attach_times();
    let quarter = times.len() / 4;
    let medians =
        percentile(&times[..quarter], 50).zip(percentile(&times[times.len() - quarter..], 50));
    match medians.filter(|_| times.len() >= CYCLES_FOR_TREND) {
        Some((first, last)) => {
            let observed =
                format!("a median of {first} ms in the first quarter, {last} ms in the last");
            t.expect("ADD does not slow down", last <= first * MAX_SLOWDOWN, observed);
        }
        None => t.left_out("ADD's trend", format!("needs {CYCLES_FOR_TREND} cycles")),
    }
    Ok(())
}

/// How many pods have both families, and no address that was given twice.
fn with_own_addresses(pods: &[&[IpAddr]]) -> usize {
    let all = pods.concat();
    let is_unique = |address| all.iter().filter(|&other| other == address).count() == 1;
    let is_served =
        |own: &&&[IpAddr]| own.iter().any(IpAddr::is_ipv4) && own.iter().any(IpAddr::is_ipv6);
    pods.iter().filter(is_served).filter(|own| own.iter().all(is_unique)).count()
}

fn note_times(t: &Trial) {
    let times = t.attach_times();
    if let Some((p50, p99)) = percentile(&times, 50).zip(percentile(&times, 99)) {
        t.note(format!("time of {} ADDs", times.len()), format!("p50 {p50} ms, p99 {p99} ms"));
    }
}

/// Runs `work` for each item on a thread of its own.
fn at_once<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Step<T> + Sync,
) -> Step<Vec<T>> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let join = |thread: thread::ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        };
        threads.into_iter().map(join).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_with_no_address_or_a_shared_one_is_not_counted() {
        let [a4, b4, a6, b6] =
            ["198.18.0.2", "198.18.0.3", "2001:2::2", "2001:2::3"].map(|ip| ip.parse().unwrap());
        assert_eq!(with_own_addresses(&[&[a4, a6], &[b4, b6]]), 2);
        assert_eq!(with_own_addresses(&[&[], &[]]), 0);
        assert_eq!(with_own_addresses(&[&[a4, a6], &[b4]]), 1);
        assert_eq!(with_own_addresses(&[&[a4, a6], &[b4, a6]]), 0);
    }
}
