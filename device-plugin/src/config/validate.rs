//! A config by itself, with no node to run it on.

use super::document::{Config, place};

/// What the plugin would make of a config. Each message starts with its place.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Validated {
    /// The `prefix/name` of each pool that it would serve.
    pub resources: Vec<String>,
    /// Why a pool would be withheld, or the plugin would not start.
    pub errors: Vec<String>,
    /// What it would ignore.
    pub warnings: Vec<String>,
    /// Some policy has a `nodeSelector`.
    pub needs_labels: bool,
}

/// Reads a pool config as the plugin does at its start.
pub fn validate_pools(config: &[u8], default_prefix: &str) -> Validated {
    match Config::parse(config, default_prefix, &Config::default()) {
        Ok(Config { pools, policies, mut errors, warnings, .. }) => {
            let mut resources: Vec<_> = pools.iter().map(|pool| pool.resource.clone()).collect();
            for (at, policy) in policies.iter().enumerate() {
                let resource = &policy.pool.resource;
                if let Some(rival) = policies[..at].iter().find(|it| it.always_overlaps(policy)) {
                    errors.push(format!(
                        "{} is withheld: its VFs overlap those of policies[{}], which has the same priority",
                        place("policies", policy.index, Some(resource)),
                        rival.index
                    ));
                }
                if !resources.contains(resource) {
                    resources.push(resource.clone());
                }
            }
            let needs_labels = policies.iter().any(|policy| !policy.node_selector.is_empty());
            Validated { resources, errors, warnings, needs_labels }
        }
        Err(error) => Validated { errors: vec![format!("{error:#}")], ..Validated::default() },
    }
}
