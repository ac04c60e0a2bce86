//! Many attachments: at once, beside a busy pod, and one after another.

use std::{panic, thread};

use super::VLAN;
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

    let mut addresses: Vec<_> = pods.iter().flat_map(|pod| &pod.addresses).collect();
    let given = addresses.len();
    addresses.sort();
    addresses.dedup();
    let observed = format!("{} different among {given}", addresses.len());
    t.expect("no address is given twice", addresses.len() == given, observed);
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
        None => t.note("ADD's trend", format!("not tested: needs {CYCLES_FOR_TREND} cycles")),
    }
    Ok(())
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
