//! What a plan is made from.

use std::path::PathBuf;

use ferrule_cni::Request;
use ferrule_k8s::{Pod, RetryingClient};

use crate::config::Config;
use crate::error::Result;

#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub(crate) request: &'a Request,
    pub(crate) config: &'a Config,
    /// Where delegates are looked for.
    pub(crate) path: &'a [PathBuf],
    /// Only an ADD that has credentials knows its pod.
    pub(crate) pod: Option<&'a Pod>,
    /// None without credentials, and then no API object exists.
    pub(crate) api: Option<&'a RetryingClient>,
}

impl<'a> Inputs<'a> {
    /// Empty if the pod has no such annotation.
    pub(super) fn annotation(self, key: &str) -> &'a str {
        self.pod.and_then(|pod| pod.annotation(key)).unwrap_or_default()
    }

    /// Refuses a namespace whose networks the pod may not use.
    pub(super) fn check_isolation(self, namespace: &str) -> Result<()> {
        self.pod.map_or(Ok(()), |pod| self.config.check_isolation(pod.namespace(), namespace))
    }
}
