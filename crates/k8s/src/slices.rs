//! ResourceSlices: the devices that one driver offers on one node.

use std::path::Path;

use kube::api::ListParams;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::claims::GROUP;
use crate::client::Client;
use crate::error::Result;
use crate::objects::Objects;
use crate::watch::watch;

const PLURAL: &str = "resourceslices";

/// A ResourceSlice. The caller chooses how much of each part to keep, since a node's may be megabytes.
#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct Slice<M, S> {
    /// Its `metadata`.
    pub metadata: M,
    /// Its `spec`.
    pub spec: S,
}

impl Client {
    /// Lists a driver's slices of one node.
    pub async fn slices_of<M: DeserializeOwned, S: DeserializeOwned>(
        &self,
        node: &str,
        driver: &str,
    ) -> Result<Vec<Slice<M, S>>> {
        let (query, mut all) = (ListParams::default().fields(&fields(node, driver)), Vec::new());
        self.list(&format!("/{GROUP}/{PLURAL}"), query, |slice| all.push(slice)).await?;
        Ok(all)
    }

    /// For writing slices.
    pub fn slices(&self) -> Result<Objects<'_>> {
        self.objects(GROUP, None, PLURAL)
    }
}

/// Calls `deleted` whenever one of these slices is, until the server ends the watch after some minutes.
pub async fn watch_slice_deletions(
    kubeconfig: Option<&Path>,
    node: &str,
    driver: &str,
    mut deleted: impl FnMut(),
) -> Result<()> {
    let visit = |_: IgnoredAny, is_gone| {
        if is_gone {
            deleted();
        }
    };
    watch(kubeconfig, &format!("/{GROUP}/{PLURAL}"), &fields(node, driver), visit).await
}

fn fields(node: &str, driver: &str) -> String {
    format!("spec.nodeName={node},spec.driver={driver}")
}
