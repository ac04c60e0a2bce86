//! Every network config that this node may run: on its disk, inside a multus config, or in a NAD.

use std::path::Path;

use anyhow::Result;
use ferrule_cni::Network;
use ferrule_json::Object;

use super::cluster::Cluster;
use crate::node::Node;
use crate::node::conf_dir::{self, ConfigFile};

pub(super) struct KnownNetwork {
    /// Where it is defined, for a message.
    pub origin: String,
    /// `namespace/name` if it is a NAD.
    pub definition: Option<String>,
    pub network: Result<Network>,
}

impl KnownNetwork {
    /// Each plugin's config as it would be handed over. None if the network does not parse.
    pub(super) fn plugins(&self) -> impl Iterator<Item = Plugin> {
        self.network.iter().flat_map(|network| {
            network.plugins.iter().cloned().map(|mut config| {
                if let Some(name) = &network.name {
                    ferrule_json::set(&mut config, "name", name.as_str());
                }
                if let Some(version) = network.version {
                    ferrule_json::set(&mut config, "cniVersion", version.as_str());
                }
                Plugin(config)
            })
        })
    }
}

pub(super) struct Plugin(pub Object);

impl Plugin {
    /// The text at a path of keys, in any case, or empty.
    pub(super) fn text(&self, keys: &[&str]) -> &str {
        let Some((last, parents)) = keys.split_last() else { return "" };
        let parent = parents
            .iter()
            .try_fold(&self.0, |object, key| ferrule_json::get(object, key)?.as_object());
        parent.and_then(|parent| ferrule_json::get(parent, last)?.as_str()).unwrap_or_default()
    }

    pub(super) fn kind(&self) -> &str {
        self.text(&["type"])
    }

    pub(super) fn ipam(&self) -> &str {
        self.text(&["ipam", "type"])
    }
}

pub(super) fn all(node: &Node, cluster: Option<&Cluster>) -> Vec<KnownNetwork> {
    let on_disk = |path: &Path| KnownNetwork {
        origin: path.display().to_string(),
        definition: None,
        network: ConfigFile::read(path).map(|config| config.network),
    };
    // Of the runtime's folder only the first file is in use, and `config` reports it if it is broken.
    let files = conf_dir::list(&node.paths.cni_conf_dir).unwrap_or_default();
    let mut known: Vec<_> = files
        .first()
        .map(|path| on_disk(path))
        .filter(|it| it.network.is_ok())
        .into_iter()
        .collect();
    known.extend(node.config.delegates.iter().map(|delegate| KnownNetwork {
        origin: "the multus config's delegate".into(),
        definition: None,
        network: Network::from_json(delegate).map_err(Into::into),
    }));
    let dir = node.config.conf_dir();
    known.extend(conf_dir::list(dir).unwrap_or_default().iter().map(|path| on_disk(path)));

    for definition in cluster.into_iter().flat_map(|cluster| &cluster.definitions) {
        // One with no config names a file in confDir.
        let Some(network) = definition.network().transpose() else { continue };
        known.push(KnownNetwork {
            origin: format!("network {definition}"),
            definition: Some(definition.to_string()),
            network: network.map_err(Into::into),
        });
    }
    known
}
