//! The entry points of upstream's images, with their flags, so that a manifest needs only a new image.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use ferrule_json::Object;
use ferrule_multus::SHIM;

use super::thick;
use crate::go_flags::{go_bool, parse};
use crate::install::{ConfigTemplate, Credentials, Installer, Source, Stop};
use crate::node::place;

const MULTUS_BINARY: &str = "/usr/src/multus-cni/bin/multus";
const HOST_BIN_DIR: &str = "/host/opt/cni/bin";
const HOST_CONF_DIR: &str = "/host/etc/cni/net.d";
const MAX_LINKS: usize = 8;

#[derive(Debug, Clone, Copy)]
pub(super) enum Entrypoint {
    InstallMultus,
    Thin,
    Sriov,
    Daemon,
    Copy,
}

impl Entrypoint {
    /// Goes by the program's name. Each image has an `/entrypoint.sh`, so the names of the links
    /// that lead from there to the binary count too.
    pub(super) fn called_as(arguments: &[OsString]) -> Option<Self> {
        let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
        let names = iter::successors(arguments.first().map(PathBuf::from), follow);
        names.take(MAX_LINKS).find_map(|path| match path.file_name()?.to_str()? {
            "install_multus" => Some(Self::InstallMultus),
            "thin_entrypoint" => Some(Self::Thin),
            "sriov_entrypoint" => Some(Self::Sriov),
            "multus-daemon" => Some(Self::Daemon),
            "cp" => Some(Self::Copy),
            _ => None,
        })
    }

    pub(super) async fn run(self, arguments: &[OsString]) -> Result<()> {
        match self {
            Self::InstallMultus => parse::<InstallMultus>(arguments).run(),
            Self::Thin => parse::<Thin>(arguments).run().await,
            Self::Sriov => parse::<Sriov>(arguments).run().await,
            Self::Daemon => thick::Daemon::from_go(arguments).run().await,
            Self::Copy => thick::Copy::parse_from(arguments).run(),
        }
    }
}

/// Installs Ferrule's multus binary on the node
#[derive(Parser)]
#[command(name = "install_multus", version)]
struct InstallMultus {
    /// Which multus to install
    #[arg(short = 't', long = "type", value_name = "TYPE")]
    flavour: Flavour,
    /// The node's CNI binary folder
    #[arg(short, long, default_value = HOST_BIN_DIR)]
    dest_dir: PathBuf,
    /// The binary to install
    #[arg(long, default_value = MULTUS_BINARY)]
    multus_bin_file: PathBuf,
}

#[derive(Clone, ValueEnum)]
enum Flavour {
    Thin,
    Thick,
}

impl InstallMultus {
    fn run(self) -> Result<()> {
        let name = match self.flavour {
            Flavour::Thin => "multus",
            Flavour::Thick => SHIM,
        };
        place::require_dir("--dest-dir", &self.dest_dir)?;
        place::binary(&self.multus_bin_file, &self.dest_dir, name)
    }
}

/// Installs Ferrule's multus on the node, and keeps its config and credential current
#[derive(Parser)]
#[command(name = "thin_entrypoint", version)]
struct Thin {
    /// The node's CNI binary folder
    #[arg(long, default_value = HOST_BIN_DIR)]
    cni_bin_dir: PathBuf,
    /// The node's CNI config folder
    #[arg(long, default_value = HOST_CONF_DIR)]
    cni_conf_dir: PathBuf,
    /// The binary to install
    #[arg(long, default_value = MULTUS_BINARY)]
    multus_bin_file: PathBuf,
    /// Install no binary
    #[arg(long)]
    skip_multus_binary_copy: bool,
    /// A multus config to copy, or `auto` to wrap the primary's
    #[arg(long, default_value = "auto")]
    multus_conf_file: PathBuf,
    /// Remove the config when stopped. Pods that start meanwhile get no secondary network
    #[arg(long)]
    cleanup_config_on_exit: bool,
    #[command(flatten)]
    credentials: Credentials,
    #[command(flatten)]
    auto: Auto,
    // Upstream writes this to a key that nothing reads.
    #[arg(long, hide = true)]
    multus_cni_conf_dir: Option<String>,
    // Before v4.
    #[arg(long, hide = true)]
    restart_crio: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --multus-conf-file=auto")]
struct Auto {
    /// Where the primary CNI writes its config
    #[arg(long, default_value = HOST_CONF_DIR)]
    multus_autoconfig_dir: PathBuf,
    /// The primary's file [default: the first that is not a multus config]
    #[arg(long)]
    multus_master_cni_file_name: Option<String>,
    /// The kubeconfig's path as the node sees it
    #[arg(long, default_value = "/etc/cni/net.d/multus.d/multus.kubeconfig")]
    multus_kubeconfig_file_host: String,
    /// The config's cniVersion [default: the primary's]
    #[arg(long)]
    cni_version: Option<String>,
    /// Give the primary that version too
    #[arg(long)]
    force_cni_version: bool,
    /// Take the primary's network name
    #[arg(long)]
    override_network_name: bool,
    /// Rename the primary's file to *.old
    #[arg(long)]
    rename_conf_file: bool,
    /// Follow no change of the primary's config. The token and CA are still followed
    #[arg(long)]
    skip_config_watch: bool,
    /// Sets namespaceIsolation
    #[arg(long)]
    namespace_isolation: bool,
    /// Sets globalNamespaces
    #[arg(long)]
    global_namespaces: Option<String>,
    /// Sets readinessindicatorfile
    #[arg(long)]
    readiness_indicator_file: Option<String>,
    /// Sets binDir
    #[arg(long)]
    additional_bin_dir: Option<String>,
    /// Sets logToStderr
    #[arg(long, value_name = "BOOL", value_parser = go_bool, num_args = 0..=1,
        require_equals = true, default_missing_value = "true")]
    multus_log_to_stderr: Option<bool>,
    /// Sets logLevel: debug, verbose, error or panic
    #[arg(long)]
    multus_log_level: Option<String>,
    /// Sets logFile
    #[arg(long)]
    multus_log_file: Option<String>,
}

impl Thin {
    async fn run(self) -> Result<()> {
        place::require_dir("--cni-conf-dir", &self.cni_conf_dir)?;
        let source = if self.multus_conf_file == Path::new("auto") {
            Source::Primary(self.auto.into_template()?)
        } else {
            let file = self.multus_conf_file;
            ensure!(file.is_file(), "--multus-conf-file {} does not exist", file.display());
            Source::File(file, None)
        };
        if !self.skip_multus_binary_copy {
            place::require_dir("--cni-bin-dir", &self.cni_bin_dir)?;
            place::binary(&self.multus_bin_file, &self.cni_bin_dir, "multus")?;
        }
        if self.restart_crio {
            eprintln!("--restart-crio is ignored: CRI-O follows its config folder");
        }
        if self.cleanup_config_on_exit {
            eprintln!(
                "the token is renewed without --cleanup-config-on-exit; consider dropping it"
            );
        }
        let installer = Installer {
            conf_dir: self.cni_conf_dir,
            source,
            credentials: self.credentials,
            listen: None,
            remove_config_on_exit: self.cleanup_config_on_exit,
            whereabouts: None,
            agent: None,
        };
        installer.run().await
    }
}

impl Auto {
    fn into_template(self) -> Result<ConfigTemplate> {
        // Templated manifests pass `--flag=` for what is unset.
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        place::require_dir("--multus-autoconfig-dir", &self.multus_autoconfig_dir)?;
        let level = given(self.multus_log_level).map(|level| level.to_lowercase());
        if let Some(level) = &level {
            ensure!(
                matches!(level.as_str(), "debug" | "verbose" | "error" | "panic"),
                "--multus-log-level {level:?}: use debug, verbose, error or panic"
            );
        }
        let texts = [
            ("globalNamespaces", self.global_namespaces),
            ("logLevel", level),
            ("logFile", self.multus_log_file),
            ("binDir", self.additional_bin_dir),
            ("readinessindicatorfile", self.readiness_indicator_file),
            ("kubeconfig", Some(self.multus_kubeconfig_file_host)),
        ];
        let texts = texts.into_iter().filter_map(|(key, text)| Some((key, given(text)?)));
        let mut settings: Object = texts.map(|(key, text)| (key.into(), text.into())).collect();
        if self.namespace_isolation {
            settings.insert("namespaceIsolation".into(), true.into());
        }
        if self.multus_log_to_stderr == Some(false) {
            settings.insert("logToStderr".into(), false.into());
        }
        Ok(ConfigTemplate {
            primary_dir: self.multus_autoconfig_dir,
            primary_name: given(self.multus_master_cni_file_name),
            shim_primary_dir: None,
            settings,
            version: given(self.cni_version).map(|version| version.parse()).transpose()?,
            force_version: self.force_cni_version,
            take_name: self.override_network_name,
            retire_primary: self.rename_conf_file,
            once: self.skip_config_watch,
        })
    }
}

/// Installs Ferrule's sriov binary on the node
#[derive(Parser)]
#[command(name = "entrypoint.sh", version)]
struct Sriov {
    /// The node's CNI binary folder
    #[arg(long, default_value = HOST_BIN_DIR)]
    cni_bin_dir: PathBuf,
    /// The binary to install
    #[arg(long, default_value = "/usr/bin/sriov")]
    sriov_bin_file: PathBuf,
    /// Exit when done, as an init container must
    #[arg(long)]
    no_sleep: bool,
}

impl Sriov {
    async fn run(self) -> Result<()> {
        let mut stop = Stop::listen()?;
        place::require_dir("--cni-bin-dir", &self.cni_bin_dir)?;
        place::binary(&self.sriov_bin_file, &self.cni_bin_dir, "sriov")?;
        if !self.no_sleep {
            stop.asked().await;
        }
        Ok(())
    }
}
