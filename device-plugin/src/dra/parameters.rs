//! `VfConfig`, the parameters of a claim or a class. They are a tenant's text.

use anyhow::{Context, Result, ensure};
use ferrule_cni::{IfName, NetworkName};
use ferrule_json::empty_as_none;
use ferrule_kubelet::{ClaimedNetwork, DRA_DRIVER};
use serde::Deserialize;
use serde_json::Value;

use crate::text::excerpt;

const KIND: &str = "VfConfig";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct VfConfig {
    api_version: String,
    kind: String,
    #[serde(deserialize_with = "empty_as_none")]
    pub driver: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    if_name: Option<IfName>,
    #[serde(deserialize_with = "empty_as_none")]
    net_attach_def_name: Option<NetworkName>,
    #[serde(deserialize_with = "empty_as_none")]
    net_attach_def_namespace: Option<NetworkName>,
    pub add_vhost_mount: Option<bool>,
}

impl VfConfig {
    /// Of each key, the last value that is set wins.
    pub(super) fn merge(all: &[&Value]) -> Result<Self> {
        all.iter().try_fold(Self::default(), |earlier, parameters| {
            let later = Self::read(parameters).context(KIND)?;
            Ok(Self {
                driver: later.driver.or(earlier.driver),
                if_name: later.if_name.or(earlier.if_name),
                net_attach_def_name: later.net_attach_def_name.or(earlier.net_attach_def_name),
                net_attach_def_namespace: later
                    .net_attach_def_namespace
                    .or(earlier.net_attach_def_namespace),
                add_vhost_mount: later.add_vhost_mount.or(earlier.add_vhost_mount),
                ..earlier
            })
        })
    }

    /// An unknown key fails, as upstream: the pod would run without what it asked for.
    fn read(parameters: &Value) -> Result<Self> {
        let (config, unknown): (Self, _) = ferrule_json::from_value_with_unknown(parameters)?;
        let version = format!("{DRA_DRIVER}/v1alpha1");
        ensure!(
            config.api_version == version && config.kind == KIND,
            "the parameters need apiVersion {version} and kind {KIND}"
        );
        match unknown.first() {
            Some(key) => Err(anyhow::Error::msg(excerpt(&key.to_string()))),
            None => Ok(config),
        }
    }

    /// multus decides whether the pod may use it. `namespace` is the claim's.
    pub(super) fn network(&self, namespace: &str) -> Option<ClaimedNetwork> {
        Some(ClaimedNetwork {
            name: self.net_attach_def_name.as_ref()?.to_string(),
            namespace: self
                .net_attach_def_namespace
                .as_ref()
                .map_or(namespace, NetworkName::as_str)
                .into(),
            interface: self.if_name.as_ref().map(ToString::to_string),
        })
    }
}

/// Why the driver would fail a claim that has these parameters, whatever its pool.
pub fn validate_claim_parameters(parameters: &Value) -> Option<String> {
    VfConfig::merge(&[parameters]).err().map(|error| format!("{error:#}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::TestRunner;
    use serde_json::json;

    use super::*;

    fn parameters(mut keys: Value) -> Value {
        keys["apiVersion"] = json!(format!("{DRA_DRIVER}/v1alpha1"));
        keys["kind"] = json!(KIND);
        keys
    }

    #[test]
    fn a_claims_keys_win_and_the_classs_others_stay() {
        let class = parameters(
            json!({"netAttachDefNamespace": "shared", "addVhostMount": true, "driver": "a"}),
        );
        let claim = parameters(json!({"netAttachDefName": "fast", "driver": "b", "ifName": ""}));
        let merged = VfConfig::merge(&[&class, &claim]).unwrap();
        let network =
            ClaimedNetwork { namespace: "shared".into(), name: "fast".into(), interface: None };
        assert_eq!(merged.network("own"), Some(network));
        assert_eq!((merged.driver.as_deref(), merged.add_vhost_mount), (Some("b"), Some(true)));
    }

    #[test]
    fn a_mistake_is_named() {
        for (given, cause) in [
            (json!({"driver": "a"}), "need apiVersion"),
            (parameters(json!({"drivr": "a"})), "did you mean \"driver\""),
            (parameters(json!({"ifName": "../x"})), "ifName"),
            (json!([1]), "VfConfig"),
        ] {
            let error = validate_claim_parameters(&given).unwrap();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn no_name_that_is_accepted_can_leave_a_path_or_a_variable() {
        let keys = select(vec!["ifName", "netAttachDefName", "netAttachDefNamespace"]);
        let check = |(key, text): (&str, String)| {
            let given = parameters(json!({"netAttachDefName": "a", key: text}));
            if let Some(network) = VfConfig::merge(&[&given]).ok().and_then(|it| it.network("own"))
            {
                let all =
                    network.name + &network.namespace + &network.interface.unwrap_or_default();
                prop_assert!(!all.contains(['/', '\n', '\0', ' ']), "{all:?}");
            }
            Ok(())
        };
        TestRunner::deterministic().run(&(keys, "[a./ \n\0=;]{0,6}"), check).unwrap();
    }
}
