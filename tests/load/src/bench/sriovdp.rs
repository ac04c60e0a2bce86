//! The device plugin's start and idle size, on a node with 14 VFs.

use std::fs;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::programs::{Programs, memory};
use super::table::Table;
use crate::call::{Daemon, await_that};

const ROUNDS: usize = 10;
const REGISTRY: &str = "/var/lib/kubelet/plugins_registry";
/// How long a plugin is left alone before it counts as idle.
const SETTLING: Duration = Duration::from_secs(2);

pub(super) fn measure(programs: &Programs, table: &mut Table) -> Result<()> {
    let pools =
        r#"{"resourceList": [{"resourceName": "bench", "selectors": {"drivers": ["igbvf"]}}]}"#;
    fs::create_dir_all(REGISTRY)?;
    fs::create_dir_all("/etc/pcidp")?;
    fs::write("/etc/pcidp/config.json", pools)?;
    let socket = format!("{REGISTRY}/intel.com_bench.sock");
    let subjects = programs.both("sriovdp");
    // The first round only warms the page cache and the emulator's translations.
    for round in 0..=ROUNDS {
        for (subject, program) in &subjects {
            let start = Instant::now();
            let plugin =
                Daemon(Command::new(program).arg("-logtostderr").stderr(Stdio::null()).spawn()?);
            await_that("the plugin's socket", || Ok(UnixStream::connect(&socket).is_ok()))?;
            let time = start.elapsed();
            std::thread::sleep(SETTLING);
            if round > 0 {
                table.add_time("sriovdp start to socket (emulated)", subject, time);
                table.add_memory("sriovdp idle RSS", subject, memory(plugin.0.id(), "Rss:")?);
            }
            drop(plugin);
            fs::remove_file(&socket)?;
        }
    }
    Ok(())
}
