//! ResourceClaims, as far as a node needs them.

use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;

use crate::client::Client;
use crate::error::Result;

pub(crate) const GROUP: &str = "apis/resource.k8s.io/v1";

/// A ResourceClaim.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    metadata: Metadata,
    status: Status,
}

/// A device that the scheduler has given to a claim.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Allocated {
    /// The request that it answers: `main`, or `main/sub` for one of several alternatives.
    pub request: String,
    /// Its driver.
    pub driver: String,
    /// That driver's pool.
    pub pool: String,
    /// Its name in that pool.
    pub device: String,
    /// The claim only watches it, and another may hold it.
    pub admin_access: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    uid: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocation: Allocation,
    reserved_for: Vec<Consumer>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Consumer {
    resource: String,
    name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Allocation {
    devices: Devices,
    node_selector: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Devices {
    results: Vec<Allocated>,
    config: Vec<Config>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Config {
    source: String,
    requests: Vec<String>,
    opaque: Opaque,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Opaque {
    driver: String,
    parameters: Value,
}

impl Claim {
    /// Its UID.
    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    /// Its devices, of all drivers. None until it is allocated.
    pub fn devices(&self) -> &[Allocated] {
        &self.status.allocation.devices.results
    }

    /// Whether it is the claim with this UID, and still has devices.
    pub fn is_allocated_as(&self, uid: &str) -> bool {
        self.uid() == uid && !self.devices().is_empty()
    }

    /// Whether some of its devices belong to one node, as those of a card do.
    pub fn is_local(&self) -> bool {
        self.status.allocation.node_selector["nodeSelectorTerms"][0]["matchFields"].is_array()
    }

    /// The names of the pods that it is reserved for.
    pub fn pods(&self) -> impl Iterator<Item = &str> {
        let consumers = self.status.reserved_for.iter();
        consumers.filter(|it| it.resource == "pods").map(|it| it.name.as_str())
    }

    /// The parameters for one of its devices: the class's, and then its own, which are to win.
    pub fn parameters(&self, device: &Allocated) -> Vec<&Value> {
        let applies = |config: &&Config| {
            config.opaque.driver == device.driver
                && (config.requests.is_empty()
                    || config.requests.iter().any(|it| device.answers(it)))
        };
        let mut all: Vec<_> =
            self.status.allocation.devices.config.iter().filter(applies).collect();
        all.sort_by_key(|config| config.source != "FromClass");
        all.into_iter().map(|config| &config.opaque.parameters).collect()
    }
}

impl Allocated {
    /// The name by which a container asks for the devices of `request`.
    pub fn main_request(request: &str) -> &str {
        request.split_once('/').map_or(request, |(main, _)| main)
    }

    fn answers(&self, request: &str) -> bool {
        request == self.request || request == Self::main_request(&self.request)
    }
}

impl Client {
    /// Reads a ResourceClaim.
    pub async fn claim(&self, namespace: &str, name: &str) -> Result<Option<Claim>> {
        self.objects(GROUP, Some(namespace), "resourceclaims")?.get(name).await
    }

    /// Hands `visit` each ResourceClaim, of all namespaces.
    pub async fn each_claim(&self, visit: impl FnMut(Claim)) -> Result<()> {
        self.list(&format!("/{GROUP}/resourceclaims"), ListParams::default(), visit).await
    }
}
