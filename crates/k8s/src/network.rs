//! The objects that define a network.

use std::fmt;

use ferrule_cni::{Code, Error, Network};
use kube::ResourceExt;
use kube::core::object::NotUsed;
use kube::core::{ApiResource, GroupVersionKind, Object};
use serde::Deserialize;

/// A tenant writes the config, and every node reads it. This many take about 4 MiB.
const MAX_VALUES: usize = 40_000;

/// By the text, so that nothing is built first. An array or an object takes the memory of four values.
fn value_count(byte: u8) -> usize {
    match byte {
        b'[' | b'{' => 4,
        b',' => 1,
        _ => 0,
    }
}

/// Names the resource that a definition's devices come from.
const RESOURCE_ANNOTATION: &str = "k8s.v1.cni.cncf.io/resourceName";

/// A NetworkAttachmentDefinition. It displays as `namespace/name`.
#[derive(Debug, Clone)]
pub struct Definition {
    namespace: String,
    name: String,
    config: Option<String>,
    /// The resource that its devices come from, such as `intel.com/sriov`.
    pub resource: Option<String>,
}

pub(crate) type DefinitionObject = Object<Option<Spec>, NotUsed>;

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Spec {
    config: Option<String>,
}

impl Definition {
    pub(crate) fn api_resource() -> ApiResource {
        let kind = GroupVersionKind::gvk("k8s.cni.cncf.io", "v1", "NetworkAttachmentDefinition");
        ApiResource::from_gvk_with_plural(&kind, "network-attachment-definitions")
    }

    /// Reads one from a manifest. `namespace` is for one that names none.
    pub fn from_manifest(object: serde_json::Value, namespace: &str) -> Result<Self, Error> {
        let read = serde_json::from_value(object);
        let mut object: DefinitionObject = read.map_err(|error| Error::new(Code::DECODE, error))?;
        object.metadata.namespace.get_or_insert_with(|| namespace.into());
        Ok(object.into())
    }

    /// The network in `spec.config`, which has the definition's name unless it gives its own.
    /// A definition without one stands for the file of that name on the node.
    pub fn network(&self) -> Result<Option<Network>, Error> {
        let Some(config) = &self.config else { return Ok(None) };
        if config.bytes().map(value_count).sum::<usize>() > MAX_VALUES {
            let message = format_args!("it has more than {MAX_VALUES} values; make it smaller");
            return Err(Error::new(Code::INVALID_CONFIG, message));
        }
        let mut network = Network::from_json(&ferrule_json::parse(config.as_bytes())?)?;
        if network.name.is_none() {
            let name = self.name.parse().map_err(|error| Error::new(Code::INVALID_CONFIG, error));
            network.name = Some(name?);
        }
        Ok(Some(network))
    }
}

impl From<DefinitionObject> for Definition {
    fn from(object: DefinitionObject) -> Self {
        let resource = object.annotations().get(RESOURCE_ANNOTATION).map(|name| name.trim());
        Self {
            resource: resource.filter(|name| !name.is_empty()).map(str::to_owned),
            namespace: object.metadata.namespace.unwrap_or_default(),
            name: object.metadata.name.unwrap_or_default(),
            config: object.spec.and_then(|spec| spec.config).filter(|text| !text.trim().is_empty()),
        }
    }
}

impl fmt::Display for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A `Network` of `kubernetes.com/v1`, which multus 1.2 had in place of definitions.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Network2018 {
    /// The plugin's `type`.
    pub plugin: String,
    /// The rest of its config, as the text of a JSON list of one object.
    pub args: String,
}
