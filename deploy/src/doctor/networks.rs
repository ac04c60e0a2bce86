//! Every network config that this node may run: on its disk, inside a multus config, or in a NAD.

use std::path::Path;

use anyhow::Result;
use ferrule_cni::Network;

use super::cluster::Cluster;
use crate::mistakes::Plugin;
use crate::node::Node;
use crate::node::conf_dir::{self, ConfigFile};

/// One broken config must not bury the other findings.
pub(super) const MAX_FINDINGS_EACH: usize = 8;

pub(super) struct KnownNetwork {
    /// Where it is defined, for a message.
    pub origin: String,
    /// `namespace/name` if it is a NAD.
    pub definition: Option<String>,
    pub has_resource: bool,
    pub network: Result<Network>,
}

impl KnownNetwork {
    fn local(origin: impl ToString, network: Result<Network>) -> Self {
        Self { origin: origin.to_string(), definition: None, has_resource: false, network }
    }

    /// None if the network does not parse.
    pub(super) fn plugins(&self) -> impl Iterator<Item = Plugin> {
        self.network.iter().flat_map(Plugin::all)
    }
}

/// An error means that the cluster's were not all seen. The node's own always are.
pub(super) async fn each(
    node: &Node,
    cluster: &Cluster,
    mut visit: impl FnMut(KnownNetwork),
) -> Result<()> {
    let on_disk = |path: &Path| {
        KnownNetwork::local(path.display(), ConfigFile::read(path).map(|it| it.network))
    };
    // Of the runtime's folder only the first file is in use, and `config` reports it if it is broken.
    let files = conf_dir::list(&node.paths.cni_conf_dir).unwrap_or_default();
    files
        .iter()
        .take(1)
        .map(|path| on_disk(path))
        .filter(|it| it.network.is_ok())
        .for_each(&mut visit);
    for delegate in &node.config.delegates {
        let network = Network::from_json(delegate).map_err(Into::into);
        visit(KnownNetwork::local("the multus config's delegate", network));
    }
    let cluster_network = node.config.cluster_network.as_deref().map(Path::new);
    cluster_network.filter(|path| path.is_file()).map(on_disk).into_iter().for_each(&mut visit);
    for path in conf_dir::list(node.config.conf_dir()).unwrap_or_default() {
        // The definition that stands for it may have a resource.
        visit(KnownNetwork { has_resource: true, ..on_disk(&path) });
    }
    let listed = cluster.each_definition(|definition| {
        // One with no config names a file in confDir.
        let Some(network) = definition.network().transpose() else { return };
        visit(KnownNetwork {
            origin: format!("network {definition}"),
            definition: Some(definition.to_string()),
            has_resource: definition.resource.is_some(),
            network: network.map_err(Into::into),
        });
    });
    listed.await
}
