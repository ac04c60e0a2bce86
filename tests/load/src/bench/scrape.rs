//! A scrape of 256 modelled VFs, and Allocate with and without scrapes beside it.
//!
//! Half of the VFs have a vendor's files of counters. The others have real netdevs, which are veths.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ferrule_kubelet::device_plugin::device_plugin_client::DevicePluginClient;
use ferrule_kubelet::device_plugin::{AllocateRequest, DeviceIds, Empty};
use ferrule_link::{LinkChange, Netlink, Netns};
use ferrule_pci::fake::Tree;

use super::programs::Programs;
use super::table::{OURS, Table};
use crate::call::{Daemon, await_that};

const DIR: &str = "/run/work/scrape";
const ADDRESS: &str = "127.0.0.1:9808";
const ROUNDS: usize = 100;
const COUNTERS: &str =
    "rx_bytes tx_bytes rx_packets tx_packets rx_dropped tx_dropped rx_broadcast rx_multicast";

pub(super) fn measure(programs: &Programs, table: &mut Table) -> Result<()> {
    Netns::anonymous()?.run(|| {
        model()?;
        let flags = format!("-config-file pools -sysfs-root sys -kubelet-dir . -device-info-dir info -listen {ADDRESS}");
        let mut command = Command::new(programs.ours.join("sriovdp"));
        let _plugin = Daemon(command.args(flags.split(' ')).current_dir(DIR).stderr(Stdio::null()).spawn()?);
        let socket = Path::new(DIR).join("plugins_registry/intel.com_bench.sock");
        await_that("the plugin's socket", || Ok(socket.exists()))?;

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut client = DevicePluginClient::new(runtime.block_on(ferrule_kubelet::connect(&socket))?);
        // As the kubelet does. A plugin that nobody watches starts over with a new socket.
        let _watch = runtime.block_on(client.list_and_watch(Empty {}))?;
        let mut allocate = || {
            let containers = vec![DeviceIds { ids: vec!["0000:11:00.0".into()] }];
            let start = Instant::now();
            runtime.block_on(client.allocate(AllocateRequest { containers }))?;
            anyhow::Ok(start.elapsed())
        };
        for _ in 0..ROUNDS {
            table.add_time("Scrape of 256 modelled VFs", OURS, scrape()?);
            table.add_time("Allocate during a scrape", "With no scrape", allocate()?);
            std::thread::scope(|scope| {
                let beside = scope.spawn(scrape);
                while !beside.is_finished() {
                    table.add_time("Allocate during a scrape", OURS, allocate()?);
                    std::thread::sleep(Duration::from_millis(2));
                }
                anyhow::Ok(())
            })?;
        }
        Ok(())
    })?
}

fn model() -> Result<()> {
    let (tree, host) = (Tree::new(Path::new(DIR).join("sys")), Netlink::open()?);
    host.set_link(host.link_by_name("lo")?.index, LinkChange::new().up(true))?;
    for port in [1, 2] {
        let mut pf = tree
            .function(&format!("{port}0:00.0"), 0x8086, 0x1592)
            .driver("ice")
            .netdev(&format!("pf{port}"));
        for index in 0..128 {
            let (address, name) =
                (format!("{port}1:{:02x}.{}", index / 8, index % 8), format!("pf{port}v{index}"));
            tree.function(&address, 0x8086, 0x1889).vf_of(&pf).driver("iavf").netdev(&name);
            host.add_veth(&name, &format!("{name}-peer"))?;
            for counter in COUNTERS.split(' ').filter(|_| port == 1) {
                pf = pf.attribute(&format!("sriov/{index}/stats/{counter}"), "123456789");
            }
        }
    }
    for folder in ["device-plugins", "plugins_registry"] {
        fs::create_dir(Path::new(DIR).join(folder))?;
    }
    Ok(fs::write(
        Path::new(DIR).join("pools"),
        r#"{"resourceList": [{"resourceName": "bench", "selectors": {}}]}"#,
    )?)
}

/// The whole reply, head and body.
pub(super) fn get(address: &str, path: &str) -> Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}

fn scrape() -> Result<Duration> {
    let start = Instant::now();
    let reply = get(ADDRESS, "/metrics")?;
    let time = start.elapsed();
    ensure!(reply.matches("\nsriov_vf_").count() == 256 * 8, "counters are missing");
    Ok(time)
}
