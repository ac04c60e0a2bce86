//! One pod's life, with the mishaps that its seed deals it.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::shared::Soak;
use crate::call::{Call, await_that, shell};

/// Kills fall anywhere within about the time that a call takes on a loaded, emulated node.
const LATEST_KILL: Duration = Duration::from_millis(1200);

pub(super) struct Pod<'a> {
    soak: &'a Soak,
    vf: &'a str,
    name: String,
    call: Call,
    dice: Rng,
}

impl<'a> Pod<'a> {
    pub(super) fn new(soak: &'a Soak, vf: &'a str, cycle: u64) -> Result<Self> {
        let mut dice = Rng::with_seed(Rng::with_seed(soak.seed).u64(..) ^ cycle);
        let name = format!("soak{cycle}");
        // Few addresses, so that a leak soon exhausts them and a double lease soon shows.
        let mut config = json!({
            "cniVersion": "1.0.0",
            "name": "soak",
            "type": "sriov",
            "deviceID": vf,
            "vlan": dice.u16(200..204),
            "spoofchk": dice.choice(["on", "off"]),
            "ipam": {"type": "host-local", "subnet": "198.51.100.0/26"},
        });
        if dice.bool() {
            let [.., high, low] = cycle.to_be_bytes();
            config["mac"] = format!("02:50:00:00:{high:02x}:{low:02x}").into();
        }
        shell(&format!("ip netns add {name}"))?;
        let call =
            Call::new("/opt/cni/bin/sriov".into(), config, &name, &format!("/run/netns/{name}"));
        Ok(Self { soak, vf, name, call, dice })
    }

    pub(super) fn live(mut self, overdue: &mut Vec<Call>) -> Result<()> {
        match self.dice.u8(..100) {
            ..15 => self.kill_during("ADD", "ADDs killed")?,
            15..18 => {
                if !self.soak.on_full_disk(&self.call, "ADD")? {
                    self.soak.count("ADDs refused by a full disk");
                }
            }
            _ => self.attach(overdue)?,
        }
        self.soak.ledger.release(&self.name);
        self.tear_down(overdue)
    }

    fn attach(&self, overdue: &mut Vec<Call>) -> Result<()> {
        let result: Value = serde_json::from_str(&self.soak.must(&self.call, "ADD")?)?;
        let address = result["ips"][0]["address"].as_str().context("no address")?;
        self.soak.ledger.claim(address, &self.name)?;
        self.soak.ledger.claim(self.vf, &self.name)?;
        for former in overdue.drain(..) {
            self.soak.must(&former, "DEL")?;
            self.soak.count("late DELs");
        }
        self.verify(address)
    }

    /// Checks with `ip` that the pod has its address and lease, and its VF the VLAN.
    fn verify(&self, address: &str) -> Result<()> {
        let (name, vf) = (&self.name, self.vf);
        let pf = fs::read_dir(format!("/sys/bus/pci/devices/{vf}/physfn/net"))?.next();
        let pf = pf.context("the PF has no link")??.file_name();
        let mut indexes = 0..7;
        let is_ours = |index: &usize| {
            let link = fs::read_link(format!("/sys/bus/pci/devices/{vf}/physfn/virtfn{index}"));
            link.is_ok_and(|target| target.ends_with(vf))
        };
        let index = indexes.find(is_ours).context("the VF has no index")?;
        let seen = shell(&format!(
            "ip -json -netns {name} address show net1; ip -json link show {}",
            pf.display()
        ))?;
        let seen: Vec<Value> = seen.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
        let (ip, _) = address.split_once('/').context("no prefix")?;
        ensure!(seen[0][0]["addr_info"][0]["local"] == ip, "{name} lost {ip}: {}", seen[0]);
        let settings = &seen[1][0]["vfinfo_list"][index];
        let vlan = &settings["vlan_list"][0]["vlan"];
        ensure!(*vlan == self.call.config["vlan"], "{name} lost its VLAN: {settings}");
        let lease = fs::read_to_string(format!("/var/lib/cni/networks/soak/{ip}"));
        ensure!(lease.ok() == Some(format!("{name}\r\nnet1")), "{name} lost its lease");
        Ok(())
    }

    fn tear_down(mut self, overdue: &mut Vec<Call>) -> Result<()> {
        let fate = self.dice.u8(..100);
        match fate {
            ..15 => self.kill_during("DEL", "DELs killed")?,
            15..18 => {
                self.soak.on_full_disk(&self.call, "DEL")?;
                self.soak.count("DELs on a full disk");
            }
            // The sandbox dies first. Its DEL comes at once, or only after the VF's next ADD.
            18..42 => {
                self.lose_namespace()?;
                self.soak.count("namespaces lost before DEL");
                if self.dice.bool() {
                    self.call.netns.clear();
                }
                if fate < 30 {
                    self.soak.must(&self.call, "DEL")?;
                } else {
                    overdue.push(self.call);
                }
                return Ok(());
            }
            _ => {}
        }
        self.soak.must(&self.call, "DEL")?;
        self.lose_namespace()?;
        if self.dice.u8(..4) == 0 {
            overdue.push(self.call);
        }
        Ok(())
    }

    fn kill_during(&mut self, verb: &str, event: &'static str) -> Result<()> {
        let mut child = self.call.start(verb)?;
        std::thread::sleep(LATEST_KILL.mul_f64(self.dice.f64()));
        child.kill()?;
        if child.wait()?.signal().is_some() {
            self.soak.count(event);
        }
        Ok(())
    }

    /// Deletes the namespace, and waits until the kernel has handed its VF back.
    fn lose_namespace(&self) -> Result<()> {
        shell(&format!("ip netns delete {}", self.name))?;
        let links = Path::new("/sys/bus/pci/devices").join(self.vf).join("net");
        await_that("the VF to return", || Ok(fs::read_dir(&links)?.next().is_some()))
    }
}
