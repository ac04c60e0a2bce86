//! Pods: a network namespace each, and the plugin's calls for it.

use std::fmt::Display;
use std::net::IpAddr;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::Context;
use ferrule_cni::Verb;
use ferrule_link::{Netns, Vf, VfSetting};
use ipnet::IpNet;

use super::state::{Trial, milliseconds};
use super::traffic::TIMEOUT;
use super::verdict::{Step, Stop};
use crate::plugin::{Attachment, Config, IFNAME, NETWORK, Node, Reply, describe};
use crate::report::{Call, Stage};
use crate::rig::{Card, LEASE_DIR, SCRATCH_DIR, Snapshot};
use crate::wire::Interface;

/// Go's plugin may wait a minute for a lock.
const CALL_DEADLINE: Duration = Duration::from_secs(90);
/// How many calls a report shows in full, and how many more if they fail.
const CALLS_SHOWN: usize = 10;
/// The name of a pod's second VF.
const SECOND_IFNAME: &str = "net2";

/// A namespace that a VF is meant for. If ADD was called and DEL was not, dropping it calls DEL.
pub(crate) struct Pod<'t> {
    trial: &'t Trial<'t>,
    card: &'t Card,
    vf: u32,
    attachment: Attachment,
    netns: Option<Arc<Netns>>,
    owes_del: bool,
    /// What ADD said that it assigned.
    pub addresses: Vec<IpAddr>,
}

/// A pod whose VF has carrier, seen as that port.
pub(crate) struct Tenant<'t> {
    port: Interface,
    pub pod: Pod<'t>,
}

impl Deref for Tenant<'_> {
    type Target = Interface;

    fn deref(&self) -> &Interface {
        &self.port
    }
}

impl<'t> Tenant<'t> {
    /// Closes the port, whose sockets would keep the namespace alive.
    pub(crate) fn into_pod(self) -> Pod<'t> {
        self.pod
    }
}

impl Trial<'_> {
    /// A pod before its ADD.
    pub(crate) fn pod(&self, vf: u32, config: &Config) -> Step<Pod<'_>> {
        self.proceed()?;
        // udev renames a VF that has just come back, and Go's ADD fails if that happens under it.
        self.card.await_udev()?;
        self.prime(vf)?;
        let container_id = format!("hwtests-{:x}", self.next_serial());
        let path = Path::new(SCRATCH_DIR).join(&container_id);
        let block = self.earlier.len().try_into()?;
        let config = config.json(self.card.vf(vf)?.address(), block);
        let netns = Some(Arc::new(Netns::pinned(&path)?));
        let attachment =
            Attachment { container_id, netns: path, ifname: IFNAME, config, node: None };
        Ok(Pod {
            trial: self,
            card: self.card,
            vf,
            attachment,
            netns,
            owes_del: false,
            addresses: Vec::new(),
        })
    }

    /// A pod after its ADD, with a record of whether each setting was accepted and reads back.
    pub(crate) fn attach(&self, vf: u32, config: &Config) -> Step<Pod<'_>> {
        let mut pod = self.pod(vf, config)?;
        if let Some(error) = pod.add()?.error() {
            drop(pod);
            return Err(self.whose_fault(vf, config, &error));
        }
        for &setting in &config.settings {
            self.expect_at(Stage::Accepted, describe(setting), true, "ADD succeeded");
        }
        self.read_back(vf, config, "")?;
        // Otherwise a later "no lease is left" would hold for a plugin that frees none.
        if config.is_addressed() && count_leases()? == 0 {
            return Err(Stop::Fail(format!("ADD took no lease in its dataDir, {LEASE_DIR}")));
        }
        Ok(pod)
    }

    /// The same, ready for traffic.
    pub(crate) fn tenant(&self, vf: u32, config: &Config) -> Step<Tenant<'_>> {
        self.attach(vf, config)?.occupy()
    }

    /// Compares the PF's table with a config. `when` ends each claim.
    pub(crate) fn read_back(&self, vf: u32, config: &Config, when: &str) -> Step {
        let mut held = Vf::default();
        self.within(self.options.reaction(), || {
            held = self.card.settings(vf)?;
            Ok(config.settings.iter().all(|&setting| held.has(setting)))
        })?;
        for &setting in &config.settings {
            let observed = counterpart(&held, setting).map_or("nothing of it".into(), describe);
            let claim = format!("{}{when}", describe(setting));
            self.expect_at(
                Stage::ReadBack,
                claim,
                held.has(setting),
                format!("the PF has {observed}"),
            );
        }
        Ok(())
    }

    /// Makes the requests of a failed ADD again with no plugin between, to see who said no.
    fn whose_fault(&self, vf: u32, config: &Config, error: &str) -> Stop {
        for &setting in &config.settings {
            if let Err(cause) = self.card.set(vf, setting) {
                return self.refused(describe(setting), cause);
            }
        }
        if !config.settings.is_empty() {
            let asked: Vec<_> = config.settings.iter().copied().map(describe).collect();
            let observed = format!("the driver takes it, but the plugin's ADD failed: {error}");
            self.expect_at(Stage::Accepted, asked.join(", "), false, observed);
        }
        Stop::Fail(format!("ADD failed: {error}"))
    }

    /// Expects the card to be as in `before`, with this many leases taken.
    pub(crate) fn unchanged(&self, claim: impl Display, before: &Snapshot, leases: usize) -> Step {
        let mut changes = Vec::new();
        self.within(self.options.reaction(), || {
            changes = before.changes(&Snapshot::take(self.card)?);
            let taken = count_leases()?;
            changes.extend(
                (taken != leases).then(|| format!("{taken} leases are taken, not {leases}")),
            );
            Ok(changes.is_empty())
        })?;
        let same = "the PF, its VFs and the leases are as before";
        let observed = if changes.is_empty() { same.into() } else { changes.join("; ") };
        self.expect_at(Stage::Observed, claim, changes.is_empty(), observed);
        Ok(())
    }

    /// The same for the state that the check began with.
    pub(crate) fn pristine(&self, claim: impl Display) -> Step {
        self.unchanged(claim, &self.rig.baseline, 0)
    }
}

impl<'t> Pod<'t> {
    /// Before ADD: makes its config a secondary network on a node, whose multus then gets the calls.
    pub(crate) fn move_to_node(&mut self) -> Step<Arc<Node>> {
        let node = Arc::new(Node::start(self.trial.bench.programs, &self.attachment.config)?);
        (self.attachment.config, self.attachment.node) = (node.config(), Some(node.clone()));
        Ok(node)
    }

    /// Gives the same pod the first VF of another PF. It must be dropped before the pod is.
    pub(crate) fn second_leg(&self, card: &'t Card, config: &Config) -> Step<Tenant<'t>> {
        card.await_udev()?;
        let attachment = Attachment {
            container_id: self.attachment.container_id.clone(),
            netns: self.attachment.netns.clone(),
            ifname: SECOND_IFNAME,
            config: config.json(card.vf(0)?.address(), 0),
            node: None,
        };
        let (trial, netns) = (self.trial, self.netns.clone());
        let mut leg =
            Self { trial, card, vf: 0, attachment, netns, owes_del: false, addresses: Vec::new() };
        match leg.add()?.error() {
            Some(error) => Err(Stop::Fail(format!("ADD failed on {}: {error}", card.name))),
            None => leg.occupy(),
        }
    }

    fn is_second_leg(&self) -> bool {
        self.attachment.ifname == SECOND_IFNAME
    }

    pub(crate) fn add(&mut self) -> Step<Reply> {
        self.add_within(CALL_DEADLINE)
    }

    /// ADD, killed if it takes longer than `limit`.
    pub(crate) fn add_within(&mut self, limit: Duration) -> Step<Reply> {
        self.owes_del = true;
        let reply = self.call(Verb::Add, limit)?;
        if let Reply::Success(stdout) = &reply {
            let result: serde_json::Value = serde_json::from_str(stdout)
                .context("the result of ADD is not JSON")
                .map_err(Stop::blame)?;
            let ips = result["ips"].as_array().into_iter().flatten();
            let addresses = ips.filter_map(|ip| ip["address"].as_str()?.parse::<IpNet>().ok());
            self.addresses = addresses.map(|address| address.addr()).collect();
        }
        Ok(reply)
    }

    /// DEL, which is expected to succeed. It may be repeated.
    pub(crate) fn del(&mut self, claim: impl Display) -> Step {
        self.owes_del = false;
        let error = self.call(Verb::Del, CALL_DEADLINE)?.error();
        let observed = error.as_deref().unwrap_or("exit status 0");
        self.trial.expect_at(Stage::Observed, claim, error.is_none(), observed);
        Ok(())
    }

    /// Destroys the namespace with no DEL, and waits until the kernel has handed the VF back.
    pub(crate) fn lose_namespace(&mut self) -> Step {
        Netns::unpin(&self.attachment.netns)?;
        self.netns = None;
        let (trial, vf) = (self.trial, self.card.vf(self.vf)?);
        match trial.within(trial.options.settle(), || Ok(!vf.netdevs()?.is_empty()))? {
            true => Ok(()),
            false => Err(Stop::Fail("the VF did not come back from a destroyed namespace".into())),
        }
    }

    /// Its VF, whatever the state of the link.
    pub(crate) fn port(&self) -> Step<Interface> {
        let netns = self.netns.clone().context("the pod has no namespace")?;
        let label = format!("{}vf{}", if self.is_second_leg() { "second-" } else { "" }, self.vf);
        Interface::open(&label, netns, self.attachment.ifname).map_err(Stop::blame)
    }

    /// Makes it ready for traffic through the card's own switch.
    pub(crate) fn occupy(self) -> Step<Tenant<'t>> {
        self.trial.require_legacy_mode()?;
        self.await_carrier()
    }

    pub(crate) fn await_carrier(self) -> Step<Tenant<'t>> {
        let (trial, port) = (self.trial, self.port()?);
        if !trial.within(TIMEOUT, || Ok(self.card.link()?.carrier))? {
            return Err(Stop::Skip("needs a link: the PF has no carrier".into()));
        }
        let settle = trial.options.settle();
        if !trial.within(settle, || Ok(port.link().map(|link| link.carrier && link.running)?))? {
            return Err(Stop::Fail(format!("VF {} has no carrier {settle:?} after ADD", self.vf)));
        }
        Ok(Tenant { port, pod: self })
    }

    fn call(&self, verb: Verb, limit: Duration) -> Step<Reply> {
        let (reply, took) = self.trial.bench.programs.call(verb, &self.attachment, limit)?;
        let (error, ms) = (reply.error(), milliseconds(took));
        let mut record = self.trial.record();
        if verb == Verb::Add && error.is_none() {
            record.attach_ms.push(ms);
        }
        if record.calls.len() < if error.is_some() { 2 * CALLS_SHOWN } else { CALLS_SHOWN } {
            let config = self.attachment.config.clone();
            record.calls.push(Call { verb: verb.to_string(), config, error, ms });
        }
        Ok(reply)
    }
}

impl Drop for Pod<'_> {
    fn drop(&mut self) {
        // Only the checks about clean-up judge it. The rig's reset mends what this leaves.
        if self.owes_del {
            let _ = self.call(Verb::Del, CALL_DEADLINE);
        }
        if !self.is_second_leg() {
            let _ = Netns::unpin(&self.attachment.netns);
        }
    }
}

/// What the PF holds in place of `setting`, if its driver reports that.
fn counterpart(held: &Vf, setting: VfSetting) -> Option<VfSetting> {
    Some(match setting {
        VfSetting::Mac(_) => VfSetting::Mac(held.mac),
        VfSetting::Vlan(_) => VfSetting::Vlan(held.vlan),
        VfSetting::Rate { .. } => VfSetting::Rate { min: held.min_tx_rate, max: held.max_tx_rate },
        VfSetting::SpoofCheck(_) => VfSetting::SpoofCheck(held.spoofchk?),
        VfSetting::Trust(_) => VfSetting::Trust(held.trust?),
        VfSetting::LinkState(_) => VfSetting::LinkState(held.link_state),
    })
}

/// host-local keeps a file for each lease, named by its address.
fn count_leases() -> io::Result<usize> {
    let is_lease =
        |file: &fs::DirEntry| file.file_name().to_string_lossy().parse::<IpAddr>().is_ok();
    match fs::read_dir(Path::new(LEASE_DIR).join(NETWORK)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        files => Ok(files?.flatten().filter(is_lease).count()),
    }
}
