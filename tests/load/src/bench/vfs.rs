//! multus and sriov together give a pod eight VFs, each with an IPv4 and an IPv6 address.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::programs::Programs;
use super::table::Table;
use crate::call::{Call, shell};

const ROUNDS: usize = 3;

pub(super) fn measure(programs: &Programs, table: &mut Table) -> Result<()> {
    let mut subjects: Vec<_> =
        programs.both("multus").into_iter().map(|(name, plugin)| (name, plugin, false)).collect();
    subjects.push(("Ferrule with skipDad", programs.ours.join("multus"), true));
    // The first round only warms the page cache and the emulator's translations.
    for round in 0..=ROUNDS {
        for (subject, plugin, skip_dad) in &subjects {
            let delegates = (0..8).map(|index| network(index, *skip_dad));
            let config = json!({
                "cniVersion": "1.0.0",
                "name": "multus",
                "type": "multus",
                "binDir": plugin.parent(),
                "delegates": delegates.collect::<Result<Value>>()?,
            });
            let call = Call::new(plugin.clone(), config, "pod", "/run/netns/bench");
            let call = Call { interface: "eth0", ..call };
            shell("udevadm settle; ip netns add bench")?;
            let start = Instant::now();
            call.run("ADD")?;
            if round > 0 {
                table.add_time("ADD of 8 dual-stack VFs (emulated)", subject, start.elapsed());
            }
            call.run("DEL")?;
            shell("ip netns delete bench")?;
        }
    }
    Ok(())
}

fn network(index: usize, skip_dad: bool) -> Result<Value> {
    let device =
        fs::read_link(format!("/sys/class/net/pf{}/device/virtfn{}", index % 2, index / 2))?;
    let ranges = [format!("10.{index}.0.0/24"), format!("2001:db8:{index}::/64")];
    Ok(json!({
        "cniVersion": "1.0.0",
        "name": format!("bench{index}"),
        "type": "sriov",
        "deviceID": device.file_name().context("no address")?.to_string_lossy(),
        "skipDad": skip_dad,
        "ipam": {"type": "host-local", "ranges": ranges.map(|subnet| json!([{"subnet": subnet}]))},
    }))
}
