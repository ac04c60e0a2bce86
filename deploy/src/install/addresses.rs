//! The installer as whereabouts' agent: its files on the node, and the releases that no DEL has finished.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ferrule_cni::{files, printable};
use ferrule_http::Reply;
use ferrule_json::Object;
use ferrule_multus::Store;
use ferrule_whereabouts::{Agent, FLAT_FILE, NODE_NAME_FILE, Whereabouts, namespace_of};
use prometheus::{GaugeVec, Opts, Registry};
use serde_json::json;

use super::credentials::Credentials;
use crate::node::paths::WHEREABOUTS_KUBECONFIG;
use crate::node::place;
use crate::output::scrape;

/// This reads only the node's disk, unless a release is owed.
const OWN_PERIOD: Duration = Duration::from_secs(5);
/// One node sweeps the cluster so often.
const SWEEP_PERIOD: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub(crate) struct Addresses {
    kubeconfig: PathBuf,
    namespace: String,
    node: String,
    pub gauges: Gauges,
}

#[derive(Debug, Clone)]
pub(crate) struct Gauges {
    registry: Registry,
    used: GaugeVec,
    size: GaugeVec,
    owed: GaugeVec,
}

impl Addresses {
    /// Writes what the plugin needs before it is first run. A flat file that is there keeps its other keys.
    pub(super) fn install(
        conf_dir: &Path,
        namespace: String,
        node: &str,
        credentials: &Credentials,
    ) -> Result<Self> {
        let flat_file = conf_dir.join(FLAT_FILE);
        files::create_dir(&flat_file.with_file_name(""), 0o755)?;
        let kubeconfig = std::path::absolute(conf_dir.join(WHEREABOUTS_KUBECONFIG))?;
        let flat = files::read(&flat_file, ferrule_json::MAX_BYTES)?
            .map(|bytes| ferrule_json::from_slice(&bytes));
        let mut flat: Object =
            flat.transpose().with_context(|| flat_file.display().to_string())?.unwrap_or_default();
        // Empty pools in another namespace would give the addresses of running pods out again.
        let former = flat
            .get("kubernetes")
            .and_then(|it| it["kubeconfig"].as_str())
            .and_then(|it| namespace_of(Path::new(it)).ok());
        if let Some(former) = former.filter(|former| *former != namespace) {
            bail!(
                "this node's whereabouts has its objects in the namespace {former}; set whereabouts.namespace to that, or remove {} once no pod has an address",
                flat_file.display()
            );
        }
        let addresses = Self { kubeconfig, namespace, node: node.into(), gauges: Gauges::new()? };
        addresses.renew(credentials)?;
        place::private(&flat_file.with_file_name(NODE_NAME_FILE), node.as_bytes())?;
        ferrule_json::set(&mut flat, "kubernetes", json!({"kubeconfig": addresses.kubeconfig}));
        place::private(&flat_file, &serde_json::to_vec_pretty(&flat)?)?;
        Ok(addresses)
    }

    pub(super) fn renew(&self, credentials: &Credentials) -> Result<()> {
        place::private(&self.kubeconfig, credentials.kubeconfig(Some(&self.namespace))?.as_bytes())
            .map(drop)
    }

    pub(super) async fn tend(&self, multus: &Store) -> Infallible {
        let (plugin, agent) = (Whereabouts::default(), Agent::new(&self.kubeconfig));
        let (mut has_started, mut swept, mut failures) = (false, None::<Instant>, Vec::new());
        loop {
            tokio::time::sleep(OWN_PERIOD).await;
            // An uninstall has removed it.
            if !self.kubeconfig.exists() {
                continue;
            }
            let mut errors = Vec::from_iter(plugin.finish_releases(&self.kubeconfig).await.err());
            self.gauges.owed.with_label_values::<&str>(&[]).set(plugin.releases_owed() as f64);
            if swept.is_none_or(|at| at.elapsed() >= SWEEP_PERIOD) {
                swept = Some(Instant::now());
                if !has_started {
                    let sandboxes = multus.records().unwrap_or_default();
                    let containers =
                        sandboxes.iter().map(|it| it.container_id.to_string()).collect();
                    let started = agent.start(&plugin.state_dir, &self.node, &containers).await;
                    has_started = started.map_err(|error| errors.push(error)).is_ok();
                }
                errors.extend(self.sweep(&agent).await.err());
            }
            for error in errors.iter().filter(|error| !failures.contains(*error)) {
                eprintln!("whereabouts: {}", printable(&error.to_string()));
            }
            failures = errors;
        }
    }

    /// Only the node that swept last has the ranges' figures.
    async fn sweep(&self, agent: &Agent) -> Result<(), ferrule_cni::Error> {
        let (Gauges { used, size, .. }, ranges) =
            (&self.gauges, agent.sweep(SWEEP_PERIOD - OWN_PERIOD).await);
        used.reset();
        size.reset();
        for range in ranges?.into_iter().flatten() {
            used.with_label_values(&[&range.pool]).set(range.used as f64);
            size.with_label_values(&[&range.pool]).set(range.size as f64);
        }
        Ok(())
    }
}

impl Gauges {
    fn new() -> Result<Self> {
        let registry = Registry::new();
        let gauge = |name, labels: &[&str], help| {
            let gauge =
                GaugeVec::new(Opts::new(name, help).namespace("ferrule_whereabouts"), labels)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        Ok(Self {
            used: gauge(
                "addresses_used",
                &["pool"],
                "Addresses that are taken, or kept for a pod.",
            )?,
            size: gauge("addresses", &["pool"], "Addresses that the pool may give out.")?,
            owed: gauge(
                "releases_owed",
                &[],
                "Attachments that have ended, and still have their addresses.",
            )?,
            registry,
        })
    }

    pub(super) fn reply(&self) -> Reply {
        scrape(&self.registry)
    }
}
