//! `daemon-config.json` of thick multus.
//!
//! Go's daemon reads its paths inside its container. Here the plugin runs on the node, so the keys
//! that are multus's get the node's paths and go into its config.

mod mounts;

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ferrule_cni::Version;
use ferrule_json::{Object, empty_as_none};
use ferrule_multus::Config;
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::mounts::Mounts;

/// The keys of [`DaemonConfig`], and those that have no meaning here.
const OWN_KEYS: [&str; 16] = [
    "chrootDir",
    "socketDir",
    "multusConfigFile",
    "cniConfigDir",
    "multusAutoconfigDir",
    "multusMasterCNI",
    "cniVersion",
    "forceCNIVersion",
    "overrideNetworkName",
    "metricsPort",
    "enablePprof",
    "connectionLimit",
    "perNodeCertificate",
    "hotPlug",
    "name",
    "type",
];
/// multus's keys that may hold paths, with the folder that each stands for when it is absent.
const PATH_KEYS: [(&str, Option<&str>); 7] = [
    ("cniDir", Some("/var/lib/cni/multus")),
    ("confDir", Some("/etc/cni/multus/net.d")),
    ("kubeletDir", Some("/var/lib/kubelet")),
    ("clusterNetwork", None),
    ("defaultNetworks", None),
    ("readinessindicatorfile", None),
    ("logFile", None),
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DaemonConfig {
    #[serde(deserialize_with = "empty_as_none")]
    pub chroot_dir: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    socket_dir: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    multus_config_file: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    cni_config_dir: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    multus_autoconfig_dir: Option<PathBuf>,
    #[serde(rename = "multusMasterCNI", deserialize_with = "empty_as_none")]
    pub primary_name: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    pub cni_version: Option<Version>,
    pub override_network_name: bool,
    pub metrics_port: Option<NonZeroU16>,
    pub hot_plug: bool,
    #[serde(rename = "forceCNIVersion")]
    force_version: bool,
    enable_pprof: bool,
    per_node_certificate: Certificate,
    /// The other keys.
    #[serde(skip)]
    pub multus: Object,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Certificate {
    enabled: bool,
}

impl DaemonConfig {
    pub(crate) fn parse(text: &[u8]) -> Result<Self> {
        let value = ferrule_json::parse(text)?;
        let (mut config, unknown): (Self, _) = ferrule_json::from_value_with_unknown(&value)?;
        ensure!(
            !config.per_node_certificate.enabled,
            "perNodeCertificate is not supported; remove it, and give the pod's service account \
             the rights of the group system:multus"
        );
        config.multus = ferrule_json::from_value(&value)?;
        for key in OWN_KEYS {
            ferrule_json::remove(&mut config.multus, key);
        }
        // A value that multus refuses would fail every call on the node.
        let (_, misspelt) = Config::read_with_misspelt(&config.multus.clone().into())?;
        let misspelt = unknown.iter().filter(|key| key.suggestion.is_some()).chain(&misspelt);
        let ignored = [
            (config.enable_pprof, "enablePprof is ignored"),
            (
                config.force_version,
                "forceCNIVersion is ignored: multus converts the primary's results",
            ),
        ];
        let ignored =
            ignored.into_iter().filter(|(is_set, _)| *is_set).map(|(_, text)| text.into());
        config.warnings = misspelt.map(ToString::to_string).chain(ignored).collect();
        Ok(config)
    }

    pub(crate) fn socket_dir(&self) -> &Path {
        self.socket_dir.as_deref().unwrap_or(Path::new("/run/multus"))
    }

    pub(crate) fn conf_dir(&self) -> &Path {
        self.cni_config_dir.as_deref().unwrap_or(Path::new("/etc/cni/net.d"))
    }

    pub(crate) fn primary_dir(&self) -> &Path {
        self.multus_autoconfig_dir.as_deref().unwrap_or(self.conf_dir())
    }

    /// The multus config to copy, unless one is to be generated.
    pub(crate) fn config_file(&self) -> Option<&Path> {
        self.multus_config_file.as_deref().filter(|file| *file != Path::new("auto"))
    }
}

/// Makes a config that was written for Go's daemon into one that runs on the node.
#[derive(Debug)]
pub(crate) struct Overlay {
    pub mounts: Mounts,
    /// multus's keys in the daemon's config, which win over a config's own.
    pub keys: Object,
    /// Keys with paths that are the node's already.
    pub additions: Object,
}

impl Overlay {
    pub(crate) fn apply(&self, config: &mut Object) {
        self.keys.iter().for_each(|(key, value)| ferrule_json::set(config, key, value.clone()));
        for (key, default) in PATH_KEYS {
            let given = ferrule_json::get(config, key).filter(|value| *value != "").cloned();
            let Some(inside) = given.or(default.map(Into::into)) else { continue };
            let outside = self.on_node(&inside);
            if outside != inside {
                ferrule_json::set(config, key, outside);
            }
        }
        self.additions
            .iter()
            .for_each(|(key, value)| ferrule_json::set(config, key, value.clone()));
    }

    fn on_node(&self, value: &Value) -> Value {
        match value {
            Value::String(path) if path.starts_with('/') => {
                self.mounts.on_node(Path::new(path)).to_string_lossy().into()
            }
            Value::Array(all) => all.iter().map(|one| self.on_node(one)).collect(),
            name => name.clone(),
        }
    }
}
