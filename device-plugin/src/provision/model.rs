//! A node with one modelled card, on which the real decisions, plans and jobs run.
//!
//! The card's rules for switchdev follow Linux 6.12: `ice_eswitch_mode_set`,
//! `bnxt_dl_eswitch_mode_set` and `mlx5_devlink_eswitch_mode_set`.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::decide::Decider;
use super::pf::{Pf, PfLink, Vf};
use super::progress::PAUSE_AFTER_FAILURE;
use super::report::{Report, Wait};
use super::round::{NodeLabels, Round};
use super::steps::{Card, Step, run};
use crate::config::{Config, Driver, Nic};
use crate::device::{Device, LinkType};
use crate::plan::{Holders, Plan, plan};

const NEW_VF: (Option<Driver>, u32) = (Some(Driver::Kernel), 1500);

pub(super) struct Model {
    pub driver: &'static str,
    pub pf: RefCell<Pf>,
    /// Each VF's driver and MTU.
    pub vfs: RefCell<Vec<(Option<Driver>, u32)>>,
    /// By VF, the resource through which a pod has it.
    pub pods: BTreeMap<u32, String>,
    pub used_by_host: BTreeSet<u32>,
    /// The bus has room for this many VFs.
    pub room: u32,
    /// An XDP program keeps the PF from taking a larger MTU.
    pub has_xdp: bool,
    /// The process is killed in the middle of the write after this many.
    pub writes_left: Cell<Option<usize>>,
    pub writes: RefCell<Vec<String>>,
}

pub(super) struct Node {
    pub card: Model,
    pub labels: NodeLabels,
    pub reports: Vec<Report>,
    config: Config,
    /// The PF, and all the VFs that it can have.
    devices: Vec<Arc<Device>>,
    decider: Decider,
    plan: Plan,
    job: Option<Vec<Step>>,
    now: Instant,
}

fn id(index: u32) -> String {
    format!("0000:02:00.{index}")
}

impl Card for Model {
    fn host_uses(&self, vf: Option<u32>) -> Result<Vec<Wait>> {
        let used = self.used_by_host.iter().filter(|&&index| vf.is_none_or(|vf| vf == index));
        Ok(used.map(|&index| Wait { device: id(index), holder: "the host".into() }).collect())
    }

    fn apply(&self, step: Step) -> Result<()> {
        let (mut pf, mut vfs) = (self.pf.borrow_mut(), self.vfs.borrow_mut());
        let mut taken = self.pods.keys().chain(&self.used_by_host);
        let is_hit = |&index: &u32| {
            !matches!(step, Step::Mtu(_) | Step::Up) && step.vf().is_none_or(|vf| vf == index)
        };
        assert!(!taken.any(is_hit), "{step} while {:?} and {:?}", self.pods, self.used_by_host);
        match self.writes_left.replace(self.writes_left.get().map(|left| left.saturating_sub(1))) {
            Some(0) => bail!("killed"),
            Some(1) => {
                step.vf().into_iter().for_each(|index| vfs[index as usize].0 = None);
                bail!("killed");
            }
            _ => self.writes.borrow_mut().push(step.to_string()),
        }
        let link = pf.link.as_mut().unwrap();
        match step {
            Step::Count(count) => {
                ensure!(count <= self.room, "Cannot allocate memory");
                *vfs = vec![NEW_VF; count as usize];
            }
            Step::Switchdev(on) => {
                assert!(self.driver != "ice" || vfs.is_empty(), "ice refuses while it has VFs");
                assert!(
                    self.driver != "bnxt" || pf.switchdev != Some(on),
                    "bnxt refuses the mode that it is in"
                );
                pf.switchdev = Some(on);
            }
            Step::Mtu(_) if self.has_xdp => bail!("Invalid argument"),
            Step::Mtu(mtu) => link.mtu = mtu,
            Step::Up => link.is_up = true,
            Step::Vf(index, setup) => {
                ensure!(setup.mtu.is_none_or(|mtu| mtu <= link.mtu), "Invalid argument");
                let (driver, mtu) = &mut vfs[index as usize];
                let kept = if *driver == Some(setup.driver) { *mtu } else { NEW_VF.1 };
                (*driver, *mtu) = (Some(setup.driver), setup.mtu.unwrap_or(kept));
            }
        }
        Ok(())
    }
}

impl Node {
    /// Its PF is `eth0`, which is down and has none of its 8 VFs.
    pub(super) fn new(driver: &'static str) -> Self {
        let devices = crate::node::tests::Card::with_vfs(8).devices();
        let names = vec!["eth0".into(), "enp1s0".into()];
        let nic = Nic {
            address: devices[0].address(),
            vendor: 0x8086,
            model: 0x1592,
            names,
            total_vfs: 8,
        };
        let link =
            PfLink { mtu: 1500, max_mtu: Some(9216), is_up: false, kind: Some(LinkType::Ether) };
        let switchdev = (driver != "igb").then_some(false);
        let pf = Pf {
            nic,
            link: Some(link),
            has_iommu: true,
            has_rdma: false,
            has_subfunctions: false,
            switchdev,
            vfs: Vec::new(),
        };
        let (vfs, pods, used_by_host, writes_left, writes) = Default::default();
        Self {
            card: Model {
                driver,
                pf: pf.into(),
                vfs,
                pods,
                used_by_host,
                room: 8,
                has_xdp: false,
                writes_left,
                writes,
            },
            labels: NodeLabels::NotGiven,
            reports: Vec::new(),
            config: Config::default(),
            devices: devices.into_iter().map(Arc::new).collect(),
            decider: Decider::default(),
            plan: Plan::default(),
            job: None,
            now: Instant::now(),
        }
    }

    /// Each policy is `name`, `pfNames` and `numVfs`, with further fields.
    pub(super) fn configure(&mut self, policies: &[(&str, &str, u32, Value)]) {
        let entry = |(name, pf, count, more): &(&str, &str, u32, Value)| {
            let mut entry =
                json!({"resourceName": name, "nicSelector": {"pfNames": [pf]}, "numVfs": count});
            entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            entry
        };
        let text = json!({"policies": policies.iter().map(entry).collect::<Value>()}).to_string();
        self.config = Config::parse(text.as_bytes(), "x", &self.config).unwrap();
    }

    /// One round of the daemon. A job that it starts runs after the next one.
    pub(super) fn round(&mut self) {
        let job = self.job.take();
        let mut pf = self.card.pf.borrow().clone();
        let seen = |(index, &(driver, mtu)): (u32, &(_, u32))| {
            let is_shown = driver == Some(Driver::Kernel) && !self.card.pods.contains_key(&index);
            Vf { id: id(index), driver, mtu: is_shown.then_some(mtu) }
        };
        pf.vfs = (0..).zip(self.card.vfs.borrow().iter()).map(seen).collect();
        let (address, devices) = (pf.nic.address, &self.devices[..=pf.vfs.len()]);
        let mut holders = Holders::default();
        self.card.pods.iter().for_each(|(&index, resource)| holders.add(&id(index), resource));

        let is_listed = &|id: &str| self.plan.assignments.get(id).is_some_and(|it| it.listed);
        let round = Round {
            config: &self.config,
            labels: &self.labels,
            pfs: &[pf],
            holders: &holders,
            is_listed,
            now: self.now,
        };
        let mut decision = self.decider.decide(&round);
        let served = self.config.served(decision.pools);
        self.plan =
            plan(&served, devices, &holders, &decision.changes, &self.plan, &|_| Vec::new());
        (self.reports, self.job) = (decision.reports, decision.jobs.pop().map(|(_, steps)| steps));
        if let Some(steps) = job {
            self.decider.finish(address, run(&steps, &self.card), self.now);
        }
        self.now += PAUSE_AFTER_FAILURE / 20;
        if self.card.writes_left.get() == Some(0) {
            self.restart();
        }
    }

    /// Gives the writes since the last call.
    pub(super) fn settle(&mut self) -> Vec<String> {
        (0..12).for_each(|_| self.round());
        self.card.writes.take()
    }

    pub(super) fn restart(&mut self) {
        self.card.writes_left.set(None);
        (self.decider, self.plan, self.job) = Default::default();
    }

    /// By VF, the resource that lists it.
    pub(super) fn listed(&self) -> BTreeMap<u32, String> {
        self.plan.listed().map(|it| (it.device.index.unwrap(), it.pool.resource.clone())).collect()
    }

    /// The first letter of each VF's pool, or a dash.
    pub(super) fn offered(&self) -> String {
        let (listed, count) = (self.listed(), self.card.vfs.borrow().len());
        (0..).take(count).map(|index| listed.get(&index).map_or("-", |it| &it[2..3])).collect()
    }

    pub(super) fn told(&self) -> Vec<String> {
        self.reports.iter().map(ToString::to_string).collect()
    }
}
