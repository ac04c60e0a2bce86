//! The programs of thick multus's image: its daemon, and the `cp` that older manifests install with.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Parser;
use ferrule_cni::files;
use ferrule_json::Object;
use ferrule_multus::{Config, Store};
use ferrule_sriov::Sriov;

use crate::agent::{Agent, RELAY_SOCKET};
use crate::daemon_config::{DaemonConfig, Mounts, Overlay};
use crate::go_flags::parse;
use crate::install::{ConfigTemplate, Credentials, Installer, Source, retry_dels};
use crate::node::child::Launcher;
use crate::node::paths::KUBECONFIG;
use crate::node::place;

/// Keeps the config and the credential of Ferrule's multus-shim current, and serves the daemon's socket
#[derive(Parser)]
#[command(name = "multus-daemon", version)]
pub(super) struct Daemon {
    /// The daemon's config
    #[arg(long, default_value = "/etc/cni/net.d/multus.d/daemon-config.json", value_name = "FILE")]
    config: PathBuf,
    /// This node's name in Kubernetes, for hotPlug
    #[arg(long, env = "MULTUS_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
}

impl Daemon {
    /// Go's flags have one dash.
    pub(super) fn from_go(arguments: &[OsString]) -> Self {
        let respell = |word: &OsString| match word.to_str() {
            Some(flag)
                if ["-config", "-version", "-help"].iter().any(|it| flag.starts_with(it)) =>
            {
                format!("-{flag}").into()
            }
            _ => word.clone(),
        };
        parse(&arguments.iter().map(respell).collect::<Vec<_>>())
    }

    pub(super) async fn run(self) -> Result<()> {
        let file = self.config.display();
        let text = files::read(&self.config, ferrule_json::MAX_BYTES)?;
        let text =
            text.with_context(|| format!("{file} does not exist; mount it, or give -config"))?;
        let config = DaemonConfig::parse(&text).with_context(|| file.to_string())?;
        config.warnings.iter().for_each(|warning| eprintln!("{file}: {warning}"));
        place::require_dir("cniConfigDir", config.conf_dir())?;
        config.chroot_dir.iter().try_for_each(|dir| place::require_dir("chrootDir", dir))?;
        let hot_plug =
            config.hot_plug.then(|| self.node_name.context("hotPlug needs MULTUS_NODE_NAME"));

        let mounts = Mounts::read(config.chroot_dir.as_deref())?;
        let node_conf_dir = mounts.on_node(config.conf_dir());
        let additions = [
            ("kubeconfig", node_conf_dir.join(KUBECONFIG)),
            ("agentSocket", mounts.on_node(config.socket_dir()).join(RELAY_SOCKET)),
        ];
        let additions = additions.map(|(key, path)| (key.into(), path.to_string_lossy().into()));
        let additions = Object::from_iter(additions);
        let overlay = Arc::new(Overlay { mounts, keys: config.multus.clone(), additions });

        let conf_dir = match &config.chroot_dir {
            // The mount of the daemon's config then hides the node's folder for the kubeconfig.
            Some(root) if self.config.parent() == config.conf_dir().join(KUBECONFIG).parent() => {
                root.join(node_conf_dir.strip_prefix("/")?)
            }
            _ => config.conf_dir().into(),
        };
        let launcher = Launcher::under(config.chroot_dir.clone(), node_conf_dir);
        let sriov_dir = Sriov::default().state_dir;
        let sriov_dir = match &config.chroot_dir {
            Some(root) => root.join(sriov_dir.strip_prefix("/")?),
            None => sriov_dir,
        };
        let store = Store::of(&Config::read_valid_keys(&config.multus));
        tokio::spawn(retry_dels(launcher.clone(), sriov_dir, store));

        let installer = Installer {
            conf_dir: conf_dir.clone(),
            source: source(&config, &overlay)?,
            credentials: self.credentials,
            listen: None,
            remove_config_on_exit: false,
            whereabouts: None,
            agent: Some(Agent {
                launcher,
                kubeconfig: conf_dir.join(KUBECONFIG),
                socket_dir: Some(config.socket_dir().into()),
                hot_plug: hot_plug.transpose()?,
                overlay: Some(overlay),
                metrics_port: config.metrics_port.map(Into::into),
            }),
        };
        installer.run().await
    }
}

fn source(config: &DaemonConfig, overlay: &Arc<Overlay>) -> Result<Source> {
    if let Some(file) = config.config_file() {
        anyhow::ensure!(file.is_file(), "multusConfigFile {} does not exist", file.display());
        return Ok(Source::File(file.into(), Some(overlay.clone())));
    }
    place::require_dir("multusAutoconfigDir", config.primary_dir())?;
    let mut settings = Object::new();
    overlay.apply(&mut settings);
    Ok(Source::Primary(ConfigTemplate {
        primary_dir: config.primary_dir().into(),
        primary_name: config.primary_name.clone(),
        shim_primary_dir: Some(overlay.mounts.on_node(config.primary_dir())),
        settings,
        version: config.cni_version,
        take_name: config.override_network_name,
        ..ConfigTemplate::default()
    }))
}

/// Installs one of the image's programs on the node, even while the old one runs
#[derive(Parser)]
#[command(name = "cp", version)]
pub(super) struct Copy {
    #[arg(short, long, hide = true)]
    force: bool,
    /// The program
    source: PathBuf,
    /// Its new path, or the folder for it
    target: PathBuf,
}

impl Copy {
    pub(super) fn run(self) -> Result<()> {
        let (dir, named) = match self.target.is_dir() {
            true => (self.target.as_path(), &self.source),
            false => (self.target.parent().unwrap_or(Path::new(".")), &self.target),
        };
        place::require_dir("the target", dir)?;
        place::binary(&self.source, dir, &named.file_name().unwrap_or_default().to_string_lossy())
    }
}
