//! The command line: upstream's binary's, its image's entry point's, and our own additions.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, ValueEnum};
use ferrule_cni::log::{Level, Log};
use ferrule_kubelet::KubeletDir;
use ferrule_pci::device_info;

use crate::dra;
use crate::kubelet::Mode;

const DEBUG_VERBOSITY: u32 = 4;
/// glog's flags that mean nothing here, since the log always goes to stderr.
const IGNORED_SWITCHES: [&str; 2] = ["logtostderr", "alsologtostderr"];
const IGNORED_OPTIONS: [&str; 5] =
    ["stderrthreshold", "vmodule", "log_backtrace_at", "log_link", "logbuflevel"];

/// Offers SR-IOV virtual functions to the kubelet, in pools that follow the hardware.
///
/// Flags take one dash or two, as in Go.
#[derive(Debug, Parser)]
#[command(name = "sriovdp", version, args_override_self = true)]
pub(crate) struct Flags {
    /// The pools and policies; read again whenever it changes
    #[arg(long, value_name = "FILE", default_value = "/etc/pcidp/config.json")]
    pub config_file: PathBuf,

    /// The prefix of pools that name none
    #[arg(long, value_name = "DOMAIN", default_value = "intel.com")]
    pub resource_prefix: String,

    /// Hand device nodes over through the Container Device Interface
    #[arg(long, action = ArgAction::Set, value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    pub use_cdi: bool,

    /// Print each device with its pool, or why it has none, and what the policies would do; change nothing
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "table")]
    pub dry_run: Option<Format>,

    /// Serve /healthz, /readyz and /metrics, for example on 127.0.0.1:9808
    #[arg(long, value_name = "ADDRESS", value_parser = listen_address)]
    pub listen: Option<SocketAddr>,

    /// Leave out the metrics of the VFs' traffic, of pods and of CNI calls
    #[arg(long)]
    basic_metrics: bool,

    /// A JSON object of this node's labels, for policies with a nodeSelector; read again whenever it changes
    #[arg(long, value_name = "FILE")]
    pub node_labels: Option<PathBuf>,

    /// This node's name in Kubernetes, for pools with the allocator dra
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,

    /// The credential for those pools [default: the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubelet's root folder, as this process sees it
    #[arg(long, value_name = "DIR", default_value = KubeletDir::DEFAULT)]
    kubelet_dir: PathBuf,

    /// The same folder as the kubelet sees it, if that differs
    #[arg(long, value_name = "DIR")]
    kubelet_host_dir: Option<PathBuf>,

    /// The kubelet's device-plugins folder, which its --root-dir does not move [default: in --kubelet-dir]
    #[arg(long, value_name = "DIR")]
    device_plugins_dir: Option<PathBuf>,

    /// Keep each pool's config and devices as they are at the start, for an operator that restarts the plugin
    #[arg(long, env = "FERRULE_FIXED_POOLS", value_parser = BoolishValueParser::new())]
    pub fixed_pools: bool,

    /// How to make pools known to the kubelet
    #[arg(long, value_name = "MODE", default_value = "auto")]
    pub registration: Mode,

    /// Where device-info files go
    #[arg(long, value_name = "DIR", default_value = device_info::PLUGIN_DIR)]
    pub device_info_dir: PathBuf,

    /// Where CDI specs go
    #[arg(long, value_name = "DIR", default_value = "/var/run/cdi")]
    pub cdi_dir: PathBuf,

    /// Where sysfs is; device nodes are looked for in `dev` beside it
    #[arg(long, value_name = "DIR", default_value = "/sys")]
    pub sysfs_root: PathBuf,

    /// How often to look at the node when no event says to
    #[arg(long, value_name = "N", default_value = "30", value_parser = clap::value_parser!(u32).range(1..))]
    pub rescan_seconds: u32,

    /// From 4 up, log each device's pool
    #[arg(long = "log-level", short = 'v', alias = "v", value_name = "N", default_value = "0")]
    verbosity: u32,

    /// Log to sriovdp.log in this folder too; a relative one is under /var/log
    #[arg(long, alias = "log_dir", value_name = "DIR")]
    log_dir: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

impl Flags {
    pub(crate) fn from_go_style(
        args: impl IntoIterator<Item = OsString>,
    ) -> clap::error::Result<Self> {
        let ignored = |name| Arg::new(name).long(name).hide(true);
        let command = Self::command()
            .args(IGNORED_SWITCHES.map(|name| ignored(name).num_args(0..=1).require_equals(true)))
            .args(IGNORED_OPTIONS.map(|name| ignored(name).allow_negative_numbers(true)));
        Self::from_arg_matches(&command.try_get_matches_from(args.into_iter().filter_map(respell))?)
    }

    /// The kubelet's folder as this process sees it, and as the kubelet does.
    pub(crate) fn kubelet_dirs(&self) -> [KubeletDir; 2] {
        let host_root = self.kubelet_host_dir.as_ref().unwrap_or(&self.kubelet_dir);
        let host_root = std::path::absolute(host_root).unwrap_or_else(|_| host_root.into());
        [&self.kubelet_dir, &host_root].map(|root| {
            KubeletDir::new(root).with_device_plugins(self.device_plugins_dir.as_deref())
        })
    }

    pub(crate) fn dra(&self) -> dra::Settings {
        dra::Settings {
            node_name: self.node_name.clone().filter(|name| !name.is_empty()),
            kubeconfig: self.kubeconfig.clone(),
            cdi_dir: self.cdi_dir.clone(),
        }
    }

    pub(crate) fn serves_all_metrics(&self) -> bool {
        self.listen.is_some() && !self.basic_metrics
    }

    pub(crate) fn open_log(&self) -> Log {
        let level = if self.verbosity < DEBUG_VERBOSITY { Level::Info } else { Level::Debug };
        let file = self.log_file().filter(|_| self.dry_run.is_none());
        Log::new(level, "sriovdp", file.as_deref(), true)
    }

    fn log_file(&self) -> Option<PathBuf> {
        Some(Path::new("/var/log").join(self.log_dir.as_ref()?).join("sriovdp.log"))
    }
}

/// Gives a long flag its second dash. Drops one with an empty value, which a template leaves when
/// it means the default.
fn respell(arg: OsString) -> Option<OsString> {
    let Some(flag) = arg.to_str().and_then(|arg| arg.strip_prefix('-')) else { return Some(arg) };
    let (name, value) =
        flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
    let is_long =
        name.len() > 1 && name.chars().all(|c| c.is_ascii_lowercase() || "-_".contains(c));
    match value {
        Some("") => None,
        _ if is_long && !name.starts_with('-') => Some(format!("--{flag}").into()),
        _ => Some(arg),
    }
}

/// Takes Go's `:9808` for all addresses.
fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
    format!("{host}{text}")
        .parse()
        .or(Err("expected an IP address and a port, such as 127.0.0.1:9808"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> clap::error::Result<Flags> {
        Flags::from_go_style(format!("sriovdp {line}").split_whitespace().map(OsString::from))
    }

    #[test]
    fn gos_spellings_mean_the_same() {
        for line in [
            "-v 10 -logtostderr -config-file /c -resource-prefix a.io -use-cdi -log_dir /var/log/dp",
            "-v=10 --alsologtostderr=true -config-file=/c --resource-prefix=a.io -use-cdi=1 --log_dir=/var/log/dp",
            "--v 3 --v=10 -logbuflevel -1 --config-file /c -resource-prefix=a.io --use-cdi --log-dir=dp",
            "--log-dir=dp --log-level=10 --config-file=/c --resource-prefix=a.io --use-cdi",
        ] {
            let flags = parse(line).unwrap();
            assert_eq!(
                (flags.verbosity, flags.use_cdi, &*flags.resource_prefix),
                (10, true, "a.io")
            );
            assert_eq!(flags.config_file, Path::new("/c"));
            assert_eq!(flags.log_file().unwrap(), Path::new("/var/log/dp/sriovdp.log"));
        }
    }

    #[test]
    fn empty_values_keep_the_defaults() {
        let flags = parse("--resource-prefix= --log-dir= --use-cdi=false").unwrap();
        assert_eq!(
            (&*flags.resource_prefix, flags.log_file(), flags.use_cdi),
            ("intel.com", None, false)
        );
    }

    #[test]
    fn an_unknown_flag_is_refused_with_the_nearest() {
        assert!(parse("-config-fle /c").unwrap_err().to_string().contains("--config-file"));
    }
}
