//! From a kubeconfig to kube's settings, with no proxy but the one that the file names.

use kube::config::Kubeconfig;
use tower::BoxError;

/// kube looks at the environment only for a cluster without a `proxy-url`, and fails on what Go ignores.
const NO_PROXY_URL: &str = "http://unset.invalid/";

pub(crate) fn settings(mut kubeconfig: Kubeconfig) -> Result<kube::Config, BoxError> {
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        if cluster.proxy_url.as_deref().is_none_or(str::is_empty) {
            cluster.proxy_url = Some(NO_PROXY_URL.into());
        }
    }
    let mut config = kube::Config::try_from(kubeconfig)?;
    config.proxy_url.take_if(|url| *url == NO_PROXY_URL);
    Ok(config)
}
