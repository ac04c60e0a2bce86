//! What the files hold, and what has been found in them.

use std::collections::BTreeMap;
use std::fmt;

use ferrule_cni::{Error, Network};
use ferrule_multus::Selection;
use serde::Serialize;

use crate::finding::Finding;
use crate::mistakes;

/// A file, and an object or a key in it.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Place {
    pub file: String,
    pub place: String,
}

#[derive(Serialize)]
pub(super) struct Row {
    #[serde(flatten)]
    pub at: Place,
    #[serde(flatten)]
    pub finding: Finding,
}

pub(super) struct Definition {
    pub at: Place,
    pub resource: Option<String>,
    /// None if it does not parse, or is a file on the node.
    pub network: Option<Network>,
}

/// A pod, or a workload's template for them.
pub(super) struct Pod {
    pub at: Place,
    pub replicas: u64,
    pub selections: Vec<Selection>,
    /// Its containers' requests together.
    pub requests: BTreeMap<String, u64>,
    /// Only the scheduler can tell which devices those will bring.
    pub has_claims: bool,
}

#[derive(Default)]
pub(super) struct Inventory {
    /// For the objects and the pools that name none.
    pub namespace: String,
    pub prefix: String,
    /// Those of the pools.
    pub resources: Vec<String>,
    /// The chart adds the requests that a pod lacks.
    pub injects: bool,
    /// By `namespace/name`.
    pub definitions: BTreeMap<String, Definition>,
    pub pods: Vec<Pod>,
    pub rows: Vec<Row>,
}

impl Place {
    pub(super) fn within(&self, part: impl fmt::Display) -> Self {
        let place = if self.place.is_empty() {
            part.to_string()
        } else {
            format!("{}, {part}", self.place)
        };
        Self { file: self.file.clone(), place }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.file, if self.place.is_empty() { "" } else { ": " }, self.place)
    }
}

impl Inventory {
    pub(super) fn new(namespace: String, prefix: String) -> Self {
        Self { namespace, prefix, ..Self::default() }
    }

    pub(super) fn report(&mut self, at: &Place, findings: impl IntoIterator<Item = Finding>) {
        self.rows.extend(findings.into_iter().map(|finding| Row { at: at.clone(), finding }));
    }

    /// A config as the device plugin reads it.
    pub(super) fn add_pools(&mut self, at: &Place, config: &[u8]) {
        let (findings, resources) = mistakes::of_pools(config, &self.prefix);
        self.report(at, findings);
        self.resources.extend(resources);
    }

    pub(super) fn add_definition(
        &mut self,
        at: Place,
        name: String,
        resource: Option<String>,
        network: Result<Option<Network>, Error>,
    ) {
        let network = network.unwrap_or_else(|error| {
            self.report(&at, [Finding::problem(error, "correct the config")]);
            None
        });
        self.report(
            &at,
            network.iter().flat_map(|it| mistakes::of_network(it, resource.is_some())),
        );
        let definition = Definition { at: at.clone(), resource, network };
        if let Some(first) = self.definitions.insert(name.clone(), definition) {
            let message = format!("network {name} is also defined in {}", first.at);
            self.report(&at, [Finding::warning(message, "rename one, or it replaces the other")]);
        }
    }

    /// How much was recognised, so that a file that was passed over shows.
    pub(super) fn census(&self) -> String {
        let counts = [
            (self.resources.len(), "pool"),
            (self.definitions.len(), "network"),
            (self.pods.len(), "pod"),
        ];
        let [pools, networks, pods] = counts
            .map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
        format!("{pools}, {networks} and {pods}")
    }
}
