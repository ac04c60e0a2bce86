//! `ferrule install`: both CNI binaries, then the installer.

mod addresses;
mod chain;
mod changes;
mod credentials;
mod installer;
mod labels;
mod notes;
mod retries;
mod state;
mod template;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use ferrule_cni::files;
use ferrule_json::Object;
use ferrule_multus::{Config, Store};
use ferrule_whereabouts::TYPE;

use self::addresses::Addresses;
pub(crate) use self::changes::Stop;
pub(crate) use self::credentials::Credentials;
pub(crate) use self::installer::{Installer, Source};
pub(crate) use self::retries::watch as retry_dels;
pub(crate) use self::template::ConfigTemplate;
use crate::agent::{Agent, RELAY_SOCKET};
use crate::node::child::Launcher;
use crate::node::paths::{NODE_NAME, Paths};
use crate::node::place;

/// Keys that the installer writes, or that would replace the primary.
const RESERVED: [&str; 6] =
    ["type", "name", "cniVersion", "plugins", "delegates", "clusterNetwork"];

#[derive(Debug, Args)]
pub(crate) struct Install {
    /// Keys to add to the generated multus config
    #[arg(long, value_name = "JSON", default_value = "{}", value_parser = settings)]
    multus_config: Object,
    /// The primary's config file [default: the first that is not a multus config]
    #[arg(long, value_name = "NAME")]
    primary_conf_file: Option<String>,
    /// This node's name in Kubernetes, by which node-ranges IPAM finds its range
    #[arg(long, env = "FERRULE_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    /// The folder with the multus and sriov to install [default: this program's]
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Answer /healthz and /readyz here
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Finish the DELs that failed. In a pod, this needs hostPID and FERRULE_ENTER_HOST=true
    #[arg(long)]
    retry_dels: bool,
    /// Serve thick multus's socket in this folder, and relay multus's requests to the API server
    #[arg(long, env = "FERRULE_SOCKET_DIR", value_name = "DIR")]
    socket_dir: Option<PathBuf>,
    /// Plug and unplug networks when a running pod's annotation changes. It needs what --retry-dels needs
    #[arg(long, requires = "node_name")]
    hot_plug: bool,
    /// Keep this node's labels in this file, for the device plugin's policies
    #[arg(long, value_name = "FILE", requires = "node_name")]
    node_labels: Option<PathBuf>,
    /// Also install whereabouts, with its objects in this namespace, and be its agent
    #[arg(long, value_name = "NAMESPACE", requires = "node_name")]
    whereabouts: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    paths: Paths,
}

impl Install {
    pub(crate) async fn run(self) -> Result<()> {
        let paths = &self.paths;
        place::require_dir("--cni-conf-dir", &paths.cni_conf_dir)?;
        place::require_dir("--cni-bin-dir", &paths.cni_bin_dir)?;
        place::require_dir("--primary-conf-dir", paths.primary_conf_dir())?;
        if let Some(name) = &self.node_name {
            files::create_dir(&paths.sriov_state_dir, 0o700)?;
            place::private(&paths.sriov_state_dir.join(NODE_NAME), name.as_bytes())?;
        }
        let from = match self.from {
            Some(dir) => dir,
            None => std::env::current_exe().context("cannot find this program")?.with_file_name(""),
        };
        for name in ["sriov", "multus"] {
            place::binary(&from.join(name), &paths.cni_bin_dir, name)?;
        }

        let mut whereabouts = None;
        if let Some((namespace, node)) = self.whereabouts.zip(self.node_name.as_deref()) {
            whereabouts =
                Some(Addresses::install(&paths.cni_conf_dir, namespace, node, &self.credentials)?);
            place::binary(&from.join(TYPE), &paths.cni_bin_dir, TYPE)?;
        }

        let kubeconfig = std::path::absolute(paths.kubeconfig())?;
        let mut settings = self.multus_config;
        if ferrule_json::get(&settings, "kubeconfig").is_none() {
            settings.insert("kubeconfig".into(), kubeconfig.to_string_lossy().into());
        }
        if let Some(dir) = &self.socket_dir {
            let socket = std::path::absolute(dir.join(RELAY_SOCKET))?;
            // The relay has the installer's credential, which must not stand in for another.
            if settings.get("kubeconfig").is_some_and(|it| it.as_str() == kubeconfig.to_str()) {
                ferrule_json::set(&mut settings, "agentSocket", socket.to_string_lossy());
            }
        }
        let agent = (self.socket_dir.is_some() || self.hot_plug).then(|| Agent {
            launcher: Launcher::new(paths),
            kubeconfig: kubeconfig.clone(),
            socket_dir: self.socket_dir,
            hot_plug: self.node_name.clone().filter(|_| self.hot_plug),
            overlay: None,
            metrics_port: None,
        });
        if let Some((name, file)) = self.node_name.zip(self.node_labels) {
            tokio::spawn(labels::follow(name, kubeconfig, file));
        }
        let multus = Store::of(&Config::read_valid_keys(&settings));
        if self.retry_dels {
            tokio::spawn(retry_dels(
                Launcher::new(paths),
                paths.sriov_state_dir.clone(),
                multus.clone(),
            ));
        }
        let template = ConfigTemplate {
            primary_dir: paths.primary_conf_dir().into(),
            primary_name: self.primary_conf_file,
            settings,
            ..ConfigTemplate::default()
        };
        let installer = Installer {
            conf_dir: paths.cni_conf_dir.clone(),
            source: Source::Primary(template),
            credentials: self.credentials,
            listen: self.listen,
            remove_config_on_exit: false,
            whereabouts: whereabouts.clone(),
            agent,
        };
        let Some(whereabouts) = whereabouts else { return installer.run().await };
        tokio::select! {
            outcome = installer.run() => outcome,
            never = whereabouts.tend(&multus) => match never {},
        }
    }
}

fn settings(text: &str) -> Result<Object> {
    let settings: Object = ferrule_json::from_slice(text.as_bytes())?;
    if let Some(key) = RESERVED.iter().find(|key| ferrule_json::get(&settings, key).is_some()) {
        bail!("{key:?} comes from the primary's config; leave it out");
    }
    // A value that multus refuses would fail every call on the node.
    let (_, misspelt) = Config::read_with_misspelt(&settings.clone().into())?;
    misspelt.iter().for_each(|key| eprintln!("--multus-config: {key}"));
    Ok(settings)
}
