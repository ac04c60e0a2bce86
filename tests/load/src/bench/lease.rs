//! Taking and freeing one address, in stores of growing size.

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Result, ensure};
use serde_json::json;

use super::programs::Programs;
use super::table::{OURS, Table};
use crate::call::{Call, shell};

const ROUNDS: usize = 100;
const SIZES: [u32; 3] = [10, 1_000, 10_000];
const FIRST: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 2);

pub(super) fn measure(programs: &Programs, table: &mut Table) -> Result<()> {
    // The shared folder is on a real disk, as a node's store is; the lab's /run is not.
    let stores = Path::new(&env::var("LAB_RUN")?).join("share/scratch");
    shell("ip netns add bench")?;
    let mut subjects = vec![(OURS, env::current_exe()?.with_file_name("leaser"))];
    subjects.extend(programs.peer("host-local").map(|plugin| ("Go", plugin)));
    for size in SIZES {
        fill(&stores.join(format!("taken{size}")), size)?;
    }

    for _ in 0..ROUNDS {
        for size in SIZES {
            let ipam = json!({"type": "host-local", "subnet": "198.18.0.0/16", "dataDir": stores});
            let config =
                json!({"cniVersion": "1.0.0", "name": format!("taken{size}"), "ipam": ipam});
            for (subject, plugin) in &subjects {
                let mut call = Call::new(plugin.clone(), config.clone(), "pod", "/run/netns/bench");
                let start = Instant::now();
                call.config["prevResult"] = serde_json::from_str(&call.run("ADD")?)?;
                call.run("DEL")?;
                table.add_time(
                    &format!("One lease and its release, {size} taken"),
                    subject,
                    start.elapsed(),
                );
            }
        }
    }
    for size in SIZES {
        // The lock and the cursor are files too.
        let files = fs::read_dir(stores.join(format!("taken{size}")))?.count();
        ensure!(files == size as usize + 2, "a release left something in the store of {size}");
    }
    Ok(())
}

/// Writes `size` leases as host-local would have handed them out.
fn fill(store: &Path, size: u32) -> Result<()> {
    fs::create_dir(store)?;
    let address = |index| Ipv4Addr::from_bits(FIRST.to_bits() + index).to_string();
    for index in 0..size {
        fs::write(store.join(address(index)), format!("{index:064x}\r\nnet1"))?;
    }
    Ok(fs::write(store.join("last_reserved_ip.0"), address(size - 1))?)
}
