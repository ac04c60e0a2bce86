//! 1,024 modelled VFs in ResourceSlices, and what one VF's change costs.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ferrule_kubelet::plugin_registration::RegistrationStatus;
use ferrule_kubelet::plugin_registration::registration_client::RegistrationClient;
use ferrule_kubelet::{DRA_DRIVER, connect};
use ferrule_pci::fake::Tree;

use super::programs::Programs;
use super::table::{OURS, Table};
use crate::call::{Daemon, await_that, shell};

const DIR: &str = "/run/work/slices";
const ADDRESS: &str = "127.0.0.1:9809";
const ROUNDS: usize = 5;
const VERSIONS: &str =
    "kubectl get resourceslices -o jsonpath='{.items[*].metadata.resourceVersion}'";

pub(super) fn measure(programs: &Programs, table: &mut Table) -> Result<()> {
    let (tree, mut vfs) = (Tree::new(Path::new(DIR).join("sys")), Vec::new());
    for port in 1..=8 {
        let pf = tree
            .function(&format!("{port}0:00.0"), 0x8086, 0x1592)
            .driver("ice")
            .netdev(&format!("pf{port}"));
        for index in 0..128 {
            let vf =
                tree.function(&format!("{port}1:{:02x}.{}", index / 8, index % 8), 0x8086, 0x1889);
            vfs.push(vf.vf_of(&pf).driver("iavf").netdev(&format!("pf{port}v{index}")));
        }
    }
    fs::write(
        format!("{DIR}/pools"),
        r#"{"resourceList": [{"resourceName": "a", "allocator": "dra", "selectors": {}}]}"#,
    )?;
    shell(&format!(
        r#"mkdir {DIR}/device-plugins {DIR}/plugins_registry
           echo '{{"apiVersion": "v1", "kind": "Node", "metadata": {{"name": "model"}}}}' | kubectl create -f -"#
    ))?;
    let flags = format!(
        "-config-file pools -sysfs-root sys -kubelet-dir . -device-info-dir info -node-name model -listen {ADDRESS}"
    );
    for vf in vfs.iter().take(ROUNDS) {
        let mut command = Command::new(programs.ours.join("sriovdp"));
        command.args(flags.split(' ')).arg("-kubeconfig").arg(std::env::var("KUBECONFIG")?);
        let start = Instant::now();
        let plugin = Daemon(command.current_dir(DIR).stderr(Stdio::null()).spawn()?);
        await_that("the driver to register", || Ok(register().is_ok()))?;
        // It is ready once the last slice is written.
        await_that("the slices", || {
            std::thread::sleep(Duration::from_millis(10));
            Ok(super::scrape::get(ADDRESS, "/readyz").is_ok_and(|reply| reply.contains(" 200 ")))
        })?;
        table.add_time("From start until 1,024 modelled VFs are published", OURS, start.elapsed());

        let before = shell(VERSIONS)?;
        vf.clone().without("driver");
        shell(&format!("kill -HUP {}", plugin.0.id()))?;
        await_that("a slice to change", || Ok(shell(VERSIONS)? != before))?;
        let after = shell(VERSIONS)?;
        let rewritten = before.split(' ').zip(after.split(' ')).filter(|(then, now)| then != now);
        table.add("Slices of 16 that one changed VF rewrites", OURS, rewritten.count() as f64);

        let status = fs::read_to_string(format!("/proc/{}/status", plugin.0.id()))?;
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no peak")?;
        table.add_memory("Its peak RSS", OURS, peak.trim_end_matches("kB").trim().parse()?);
        drop(plugin);
        vf.clone().driver("iavf");
        shell("kubectl delete resourceslices --all")?;
    }
    shell("kubectl delete node model").map(drop)
}

/// As the kubelet does, which takes up to a second more to find the socket.
fn register() -> Result<()> {
    let socket = Path::new(DIR).join(format!("plugins_registry/{DRA_DRIVER}-reg.sock"));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let accepted = RegistrationStatus { plugin_registered: true, error: String::new() };
        RegistrationClient::new(connect(&socket).await?)
            .notify_registration_status(accepted)
            .await?;
        Ok(())
    })
}
