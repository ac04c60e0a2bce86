//! One virtual machine: its power, its kubelet and its cards.

use std::fs;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::console::Console;
use crate::host::{Host, quote};
use crate::step::awaiting;
use crate::wait::{TIMEOUT, poll, wait_limit};
use crate::{agent, layout};

/// How long a kubelet may take to remove deleted pods before its node is replaced.
const DRAIN_LIMIT: Duration = Duration::from_secs(60);
const PROBE_LIMIT: Duration = Duration::from_secs(20);
const BOOTS: u8 = 3;

/// A node: Debian 13 with `eth0` to the cluster, and on one shared wire the plain NIC `eth1`, the PFs
/// `pf0` and `pf1`, and their VFs `pf0v0` to `pf1v6`.
#[derive(Clone)]
pub struct Node {
    number: u8,
    host: Host,
}

impl Deref for Node {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Node {
    pub(crate) fn all() -> [Self; 2] {
        [1, 2].map(|number| {
            let agent = (address(number), agent::PORT).into();
            Self { number, host: Host::new(&format!("node{number}"), Some(agent)) }
        })
    }

    /// The address of `eth0`.
    pub fn address(&self) -> Ipv4Addr {
        address(self.number)
    }

    /// The PCI address of VF `index` of `pf0` or `pf1`.
    pub fn vf(&self, pf: u8, index: u8) -> String {
        // The 82576 puts its VFs at every second function from device 0x10 of the PF's bus.
        format!("0000:{:02x}:{:02x}.{}", pf + 1, 0x10 + index / 4, index % 4 * 2)
    }

    /// Starts `sriovdp` as the service of that name, with this config and these flags.
    pub fn start_sriovdp(&self, config: &serde_json::Value, flags: &str) {
        self.write("/etc/pcidp/config.json", &config.to_string());
        self.sh_with(
            "cat >/etc/pcidp/flags.env; systemctl restart sriovdp",
            &format!("FLAGS={flags}\n"),
        );
    }

    /// Imports an image archive that the node can read into the kubelet's containerd.
    pub fn import_image(&self, archive: &str) {
        // The shared folder is slow in small reads, and ctr's own are small.
        let read = format!("dd bs=4M status=none if={}", quote(archive));
        self.sh(&format!("{read} | ctr --namespace k8s.io images import -"));
    }

    /// Resets the machine with no shutdown, and returns when it answers again. The disk is kept.
    pub fn reboot(&self) {
        let boot_id = "cat /proc/sys/kernel/random/boot_id";
        let before = self.sh(boot_id);
        // The delay lets the reply leave first.
        self.sh("sync; (sleep 0.5; echo b >/proc/sysrq-trigger) &");
        let rebooted = poll(TIMEOUT, || {
            let now = self.within(PROBE_LIMIT).submit(boot_id, "").ok()?;
            (now.ok() && now.stdout.trim() != before).then_some(())
        });
        assert!(rebooted.is_some(), "{} did not reboot within {TIMEOUT:?}", self.name());
    }

    /// Has the next test boot this node afresh. Call it before changing what a reset does not undo.
    pub fn discard_after_test(&self) {
        fs::write(self.mark("spoilt"), "").expect("the lab's folder is writable");
    }

    /// A file whose presence records a fact about this node between test processes.
    fn mark(&self, fact: &str) -> PathBuf {
        layout::run().join(format!("{}.{fact}", self.name()))
    }

    pub(crate) fn is_on(&self) -> bool {
        Host::control().run(&format!("kill -0 $(</run/lab/{}.pid)", self.name())).ok()
    }

    /// The log of the node's `console`, or of its `qemu`.
    pub(crate) fn log(&self, source: &str) -> PathBuf {
        layout::logs().join(format!("{}-{source}.log", self.name()))
    }

    /// Boots the node unless it is on, and again if it hangs.
    pub(crate) fn power_on(&self) {
        if self.is_on() {
            return;
        }
        awaiting(&format!("{} to boot", self.name()), || {
            for attempt in 1.. {
                let Err(sign) = self.boot() else { break };
                self.power_off();
                assert!(attempt < BOOTS, "{} hung at each of {BOOTS} boots: {sign}", self.name());
                eprintln!("lab: {} hung, for {sign}; booting it again", self.name());
            }
            self.upkeep("reset.sh");
        });
    }

    /// Returns when the node answers, or with what shows that it has hung.
    fn boot(&self) -> Result<(), String> {
        let control = Host::control().for_upkeep();
        let accelerator = control.sh(&format!(r#"bash "$LAB_SCRIPTS/machine.sh" {}"#, self.number));
        eprintln!("lab: booting {} ({accelerator})", self.name());
        let mut console = Console::watch(self.log("console"));
        let limit = wait_limit().max(TIMEOUT);
        let outcome = poll(limit, || {
            assert!(self.is_on(), "{}'s QEMU has ended", self.name());
            let answers = self.within(PROBE_LIMIT).submit("true", "").is_ok();
            if answers { Some(Ok(())) } else { console.hang(Instant::now()).map(Err) }
        });
        outcome.unwrap_or_else(|| Err(format!("it has not answered in {} s", limit.as_secs())))
    }

    fn power_off(&self) {
        let name = self.name();
        Host::control().sh(&format!(
            "pid=$(</run/lab/{name}.pid); kill -KILL $pid
             while kill -0 $pid; do sleep 0.05; done; rm /run/lab/{name}.pid"
        ));
    }

    /// Notes that a test has this node, so that it is cleaned before the next one.
    pub(crate) fn lend(&self) {
        self.upkeep("binaries.sh");
        fs::write(self.mark("used"), "").expect("the lab's folder is writable");
    }

    /// Undoes the last test, once its pods are deleted. A node that resists is switched off.
    pub(crate) fn clean(&self) {
        let spoilt = fs::remove_file(self.mark("spoilt")).is_ok();
        if (spoilt || self.mark("used").exists()) && self.is_on() && (spoilt || !self.reset()) {
            self.power_off();
            let _ = fs::remove_file(self.mark("joined"));
        }
        let _ = fs::remove_file(self.mark("used"));
    }

    fn reset(&self) -> bool {
        let succeeds = |host: Host, script| host.submit(script, "").is_ok_and(|end| end.ok());
        let idle = "shopt -s nullglob; set -- /run/netns/cni-* /run/containerd/*.task/k8s.io/*; [ $# = 0 ]";
        let drained = || succeeds(self.within(PROBE_LIMIT), idle).then_some(());
        (!self.has_joined() || poll(DRAIN_LIMIT, drained).is_some())
            && succeeds(self.for_upkeep(), "bash /lab/guest/reset.sh")
    }

    pub(crate) fn has_joined(&self) -> bool {
        self.mark("joined").exists()
    }

    /// Starts the kubelet, also where a test has stopped it.
    pub(crate) fn join(&self) {
        fs::write(self.mark("joined"), "").expect("the lab's folder is writable");
        awaiting(&format!("{}'s containerd and kubelet", self.name()), || self.upkeep("join.sh"));
    }

    /// Stops the kubelet.
    pub(crate) fn leave(&self) {
        if fs::remove_file(self.mark("joined")).is_ok() {
            self.upkeep("leave.sh");
        }
    }

    pub(crate) fn upkeep(&self, script: &str) {
        self.for_upkeep().sh(&format!("bash /lab/guest/{script}"));
    }
}

fn address(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, 10 + number)
}
