//! The plugin's own config.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule_cni::log::Rotation;
use ferrule_cni::{Code, Error, Network, NetworkName};
use ferrule_json::{Object, UnknownKey, empty_as_none};
use ferrule_kubelet::KubeletDir;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::error::{Result, invalid};

/// The name under which thick multus installs its plugin. Ours is the whole plugin under either name.
pub const SHIM: &str = "multus-shim";

/// A multus config: one entry of a config list, or a whole config.
///
/// In Go an empty string is an absent key, so the optional texts here read `""` as None.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The networks that every pod gets, unless `clusterNetwork` names them.
    pub delegates: Vec<Value>,
    /// The name or the path of the cluster network.
    #[serde(deserialize_with = "empty_as_none")]
    pub cluster_network: Option<String>,
    pub(crate) default_networks: Vec<String>,
    #[serde(rename = "auxiliaryCNIChainName", deserialize_with = "empty_as_none")]
    pub(crate) auxiliary_chain: Option<NetworkName>,
    pub(crate) runtime_config: Object,
    r#type: String,

    /// The credentials for the API server.
    #[serde(deserialize_with = "empty_as_none")]
    pub kubeconfig: Option<PathBuf>,
    /// Where the node's agent relays requests to the API server.
    #[serde(deserialize_with = "empty_as_none")]
    pub(crate) agent_socket: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    multus_namespace: Option<String>,
    system_namespaces: Option<Vec<String>>,
    pub(crate) namespace_isolation: bool,
    #[serde(deserialize_with = "comma_list")]
    global_namespaces: Option<Vec<String>>,
    /// Lets every network fail CHECK, and not only those of this config.
    pub(crate) strict_check: bool,

    #[serde(deserialize_with = "empty_as_none")]
    pub(crate) cni_dir: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    conf_dir: Option<PathBuf>,
    /// Where plugins are looked for first, if not in `/opt/cni/bin`.
    #[serde(deserialize_with = "empty_as_none")]
    pub bin_dir: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    kubelet_dir: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    device_plugins_dir: Option<PathBuf>,
    #[serde(deserialize_with = "empty_as_none")]
    device_info_dir: Option<PathBuf>,
    /// ADD waits until this file exists.
    #[serde(rename = "readinessindicatorfile", deserialize_with = "empty_as_none")]
    pub readiness_file: Option<PathBuf>,

    api_timeout: Option<NonZeroU16>,
    delegate_timeout: Option<NonZeroU16>,
    readiness_timeout: Option<NonZeroU16>,

    #[serde(deserialize_with = "empty_as_none")]
    pub(crate) log_level: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    pub(crate) log_file: Option<PathBuf>,
    pub(crate) log_to_stderr: Option<bool>,
    pub(crate) log_options: Rotation,
}

/// Reads `"a, b"`, which is upstream's form, or `["a", "b"]`. Only `""` and `[]` are unset: `","` names none.
fn comma_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let items = match Value::deserialize(deserializer)? {
        Value::String(text) => vec![text],
        list => ferrule_json::from_value(&list).map_err(serde::de::Error::custom)?,
    };
    let is_set = items.iter().any(|item| !item.is_empty());
    let names = items.iter().flat_map(|item| item.split(',')).map(str::trim);
    Ok(is_set.then(|| names.filter(|name| !name.is_empty()).map(str::to_owned).collect()))
}

impl Config {
    /// Half of the four minutes that the kubelet gives a sandbox, which leaves time to undo.
    pub(crate) const DELEGATE_TIMEOUT: Duration = Duration::from_secs(120);

    /// Whether a network runs multus. It goes by the type, since a multus config can have any name.
    pub fn is_multus(network: &Network) -> bool {
        Self::position_in(network).is_some()
    }

    /// Which of a network's plugins is multus. Other agents chain theirs to it.
    pub fn position_in(network: &Network) -> Option<usize> {
        network.types().position(is_multus_type)
    }

    /// Reads a config as the plugin does.
    pub fn read(config: &Value) -> Result<Self> {
        Ok(ferrule_json::from_value(config)?)
    }

    /// Reads what it can: a key that the plugin would refuse counts as absent.
    /// An operator's commands must find the records on a node whose config is broken.
    pub fn read_valid_keys(config: &Object) -> Self {
        let mut valid = config.clone();
        valid.retain(|key, value| Self::read(&json!({key: value})).is_ok());
        Self::read(&valid.into()).unwrap_or_default()
    }

    /// As [`read`](Self::read), and also returns the keys that look misspelt.
    pub fn read_with_misspelt(config: &Value) -> Result<(Self, Vec<UnknownKey>)> {
        let (config, mut unknown) = ferrule_json::from_value_with_unknown(config)?;
        unknown.retain(|key| key.suggestion.is_some());
        Ok((config, unknown))
    }

    /// The namespace of the definitions that the config names, and of a pod's default network.
    pub fn multus_namespace(&self) -> &str {
        self.multus_namespace.as_deref().unwrap_or("kube-system")
    }

    pub(crate) fn is_system_namespace(&self, namespace: &str) -> bool {
        self.system_namespaces
            .as_ref()
            .map_or(namespace == "kube-system", |all| all.iter().any(|one| one == namespace))
    }

    /// Go's daemon leaves the credential out of its shim's config, since it has its own. Going on
    /// without one would start the pod with no secondary network.
    pub(crate) fn check_credential(&self) -> Result<()> {
        if self.r#type != SHIM || self.kubeconfig.is_some() {
            return Ok(());
        }
        let message = "this multus-shim config has no \"kubeconfig\"; Ferrule's multus-daemon \
                       writes one that has, so see that its pod runs on this node";
        Err(Error::new(Code::TRY_AGAIN, message))
    }

    /// Refuses a network that namespace isolation puts out of a pod's reach.
    pub fn check_isolation(&self, pod_namespace: &str, namespace: &str) -> Result<()> {
        let is_global = match &self.global_namespaces {
            None => namespace == "default",
            Some(global) => global.iter().any(|one| one == namespace),
        };
        if !self.namespace_isolation || namespace == pod_namespace || is_global {
            return Ok(());
        }
        Err(invalid(format_args!(
            "namespace isolation enabled: a pod in {pod_namespace} may not use a network of {namespace}; \
             define the network in {pod_namespace}, or add {namespace} to globalNamespaces"
        )))
    }

    /// The folder of the configs that a definition without `spec.config` stands for.
    pub fn conf_dir(&self) -> &Path {
        self.conf_dir.as_deref().unwrap_or(Path::new("/etc/cni/multus/net.d"))
    }

    /// `binDir`, then the caller's `CNI_PATH`.
    pub(crate) fn plugin_path(&self, cni_path: &[PathBuf]) -> Vec<PathBuf> {
        let first = self.bin_dir.clone().unwrap_or_else(|| "/opt/cni/bin".into());
        let rest = cni_path.iter().filter(|&dir| *dir != first).cloned();
        std::iter::once(first.clone()).chain(rest).collect()
    }

    /// The kubelet's folders.
    pub fn kubelet_dir(&self) -> KubeletDir {
        let dir = self.kubelet_dir.as_ref().map_or_else(KubeletDir::default, KubeletDir::new);
        dir.with_device_plugins(self.device_plugins_dir.as_deref())
    }

    /// Where device plugins write their device-info files, and where the attachments' copies go.
    pub(crate) fn device_info_dirs(&self) -> (PathBuf, PathBuf) {
        use ferrule_pci::device_info::{CNI_DIR, PLUGIN_DIR};
        self.device_info_dir
            .as_ref()
            .map_or((PLUGIN_DIR.into(), CNI_DIR.into()), |dir| (dir.join("dp"), dir.join("cni")))
    }

    pub(crate) fn api_timeout(&self) -> Duration {
        self.api_timeout.map_or(Duration::from_secs(30), seconds)
    }

    pub(crate) fn delegate_timeout(&self) -> Duration {
        self.delegate_timeout.map_or(Self::DELEGATE_TIMEOUT, seconds)
    }

    pub(crate) fn readiness_timeout(&self) -> Duration {
        self.readiness_timeout.map_or(Duration::from_secs(45), seconds)
    }
}

pub(crate) fn is_multus_type(plugin: &str) -> bool {
    matches!(plugin, "multus" | SHIM)
}

fn seconds(count: NonZeroU16) -> Duration {
    Duration::from_secs(count.get().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(config: Value) -> Config {
        Config::read(&config).unwrap()
    }

    #[test]
    fn isolation_admits_the_pods_own_and_the_global_namespaces() {
        let admitted = |config: Value| {
            let config = read(config);
            ["own", "default", "a", "b"]
                .map(|namespace| config.check_isolation("own", namespace).is_ok())
        };
        assert_eq!(admitted(json!({})), [true; 4]);
        assert_eq!(
            admitted(json!({"namespaceIsolation": "true", "globalNamespaces": ""})),
            [true, true, false, false]
        );
        for none in [",", " "] {
            let config = json!({"namespaceIsolation": true, "globalNamespaces": none});
            assert_eq!(admitted(config), [true, false, false, false]);
        }
        for global in [json!("a , b"), json!(["a", "b"])] {
            let config = json!({"NamespaceIsolation": true, "globalNamespaces": global});
            assert_eq!(admitted(config), [true, false, true, true]);
        }
    }

    #[test]
    fn empty_texts_keep_the_defaults() {
        let config = read(
            json!({"kubeconfig": "", "binDir": "", "multusNamespace": null, "clusterNetwork": ""}),
        );
        assert_eq!((&config.kubeconfig, &config.cluster_network), (&None, &None));
        assert_eq!(config.multus_namespace(), "kube-system");
        assert_eq!(
            config.plugin_path(&["/x".into(), "/opt/cni/bin".into()]),
            ["/opt/cni/bin", "/x"].map(Path::new)
        );
    }

    #[test]
    fn a_bad_key_hides_no_other_from_an_operator() {
        let config = json!({"apiTimeout": "20s", "cniDir": "/records", "delegates": [{}]});
        Config::read(&config).unwrap_err();
        let valid = Config::read_valid_keys(config.as_object().unwrap());
        assert_eq!((valid.api_timeout, valid.delegates.len()), (None, 1));
        assert_eq!(valid.cni_dir, Some("/records".into()));
    }

    #[test]
    fn only_near_misses_are_reported() {
        let config = json!({"type": "multus", "name": "m", "cniVersion": "1.0.0", "capabilities": {}, "cniConf": "/x",
            "retryDeleteOnError": true, "prevResult": {}, "namespace_isolation": true});
        let unknown = Config::read_with_misspelt(&config).unwrap().1;
        let unknown: Vec<_> = unknown.iter().map(ToString::to_string).collect();
        assert_eq!(
            unknown,
            [r#"unknown key "namespace_isolation"; did you mean "namespaceIsolation"?"#]
        );
    }
}
