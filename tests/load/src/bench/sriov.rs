//! One VF's way into a pod and back, with a VLAN and a host-local address.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use super::programs::Programs;
use super::table::{OURS, Table};
use crate::call::{Call, shell};

const ROUNDS: usize = 60;
const TRACED_ROUNDS: usize = 15;
const WORK: &str = "sriov ADD + DEL (emulated)";

/// The least that `ip` can do for the same effect on the link: no record, lease or announcement.
const BY_HAND: &str = "
    printf '%s\n' 'link set pf0 vf 2 vlan 100' 'link set pf0v2 netns bench name net1' | ip -batch -
    printf '%s\n' 'address add 198.51.100.9/24 dev net1' 'link set net1 up' \
        'link set net1 netns 1 name pf0v2' | ip -netns bench -batch -
    ip link set pf0 vf 2 vlan 0 mac 00:00:00:00:00:00";

pub(super) fn measure(programs: &Programs, table: &mut Table) -> Result<()> {
    shell("ip netns add bench")?;
    let mut calls = Vec::new();
    for (vf, (subject, plugin)) in programs.both("sriov").into_iter().enumerate() {
        let device = fs::read_link(format!("/sys/class/net/pf0/device/virtfn{vf}"))?;
        let config = json!({
            "cniVersion": "1.0.0",
            "name": "bench",
            "type": "sriov",
            "deviceID": device.file_name().context("no address")?.to_string_lossy(),
            "vlan": 100,
            "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"},
        });
        calls.push((subject, Call::new(plugin, config, &format!("pod{vf}"), "/run/netns/bench")));
    }
    // The first round only warms the page cache and the emulator's translations.
    for round in 0..=ROUNDS {
        let mut times = Vec::new();
        for (subject, call) in &calls {
            times.push((*subject, call.cycle()?));
        }
        let start = Instant::now();
        shell(BY_HAND)?;
        times.push(("the link work by ip alone", start.elapsed()));
        for (subject, time) in times.into_iter().filter(|_| round > 0) {
            table.add_time(WORK, subject, time);
        }
    }
    for (_, call) in calls.iter().filter(|(subject, _)| *subject == OURS) {
        for _ in 0..TRACED_ROUNDS {
            table.add_time(WORK, "floor: inside its netlink calls", kernel_time(call)?);
        }
    }
    Ok(())
}

/// The kernel does a netlink request's work within the call that sends it.
fn kernel_time(call: &Call) -> Result<Duration> {
    let trace = "/tmp/netlink.trace";
    // -z keeps each call on one line, even if another thread's comes between.
    let strace = "strace -f -z --seccomp-bpf -T -yy -e trace=sendto,sendmsg -e verbose=none -o";
    let wrapper = strace.split(' ').chain([trace]).map(String::from).collect();
    let call = Call { wrapper, ..call.clone() };
    let mut seconds = 0.0;
    for verb in ["ADD", "DEL"] {
        call.run(verb)?;
        for line in fs::read_to_string(trace)?.lines().filter(|line| line.contains("NETLINK")) {
            let (_, time) = line.rsplit_once('<').context("strace gave no time")?;
            seconds += time.trim_end_matches('>').parse::<f64>()?;
        }
    }
    Ok(Duration::from_secs_f64(seconds))
}
