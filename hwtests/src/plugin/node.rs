//! A stand-in for a node: a network namespace in which multus and flannel can make their bridge and
//! routes, so that the host gets none. Only `sriov` is sent back to the host, where the PF is.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use ferrule_link::{LinkChange, Netlink, Netns};
use serde_json::{Value, json};

use super::api_server::{ApiServer, POD};
use super::programs::Programs;
use crate::rig::{LEASE_DIR, SCRATCH_DIR};

/// From the range for benchmarks (RFC 2544), beside the peer's subnet.
const SUBNET_ENV: &str = "FLANNEL_NETWORK=198.19.0.0/16
FLANNEL_SUBNET=198.19.0.1/24
FLANNEL_MTU=1500
FLANNEL_IPMASQ=true
";

/// It has one pod, which asks for one secondary network.
pub(crate) struct Node {
    pub netns: Arc<Netns>,
    /// Its configs and state, and its `sriov`.
    pub(super) dir: PathBuf,
    api: ApiServer,
}

impl Node {
    /// The cluster network's interface in the pod, and on the node.
    pub(crate) const IFNAME: &str = "eth0";
    pub(crate) const BRIDGE: &str = "cni0";

    pub(crate) fn start(programs: &Programs, network: &Value) -> Result<Self> {
        let (netns, dir) = (Netns::anonymous()?, Path::new(SCRATCH_DIR).join("node"));
        let netlink = Netlink::open_in(&netns)?;
        netlink.set_link(netlink.link_by_name("lo")?.index, LinkChange::new().up(true))?;
        let api = ApiServer::start(&netns, network)?;

        fs::create_dir_all(dir.join("host"))?;
        fs::write(dir.join("subnet.env"), SUBNET_ENV)?;
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": POD, "cluster": {"server": format!("http://{}", api.address)}}],
            "users": [{"name": POD, "user": {}}],
            "contexts": [{"name": POD, "context": {"cluster": POD, "user": POD}}],
            "current-context": POD,
        });
        fs::write(dir.join("kubeconfig"), kubeconfig.to_string())?;
        // Through a link, so that the user's path is never part of a script.
        symlink(programs.sriov.as_ref().context("there is no sriov")?, dir.join("host/sriov"))?;
        let (pid, at) = (std::process::id(), dir.display());
        let script = format!("#!/bin/sh\nexec nsenter --net=/proc/{pid}/ns/net {at}/host/sriov\n");
        fs::write(dir.join("sriov"), script)?;
        fs::set_permissions(dir.join("sriov"), Permissions::from_mode(0o700))?;
        Ok(Self { netns: Arc::new(netns), dir, api })
    }

    /// multus's own config.
    pub(crate) fn config(&self) -> Value {
        let at = |name| self.dir.join(name);
        let flannel = json!({
            "cniVersion": "0.3.1",
            "name": "hwtests-cluster",
            "type": "flannel",
            "subnetFile": at("subnet.env"),
            "dataDir": at("flannel"),
            "ipam": {"dataDir": LEASE_DIR},
            "delegate": {"bridge": Self::BRIDGE, "isDefaultGateway": true},
        });
        json!({
            "cniVersion": "0.3.1",
            "name": "hwtests-multus",
            "type": "multus",
            "kubeconfig": at("kubeconfig"),
            "binDir": self.dir,
            "cniDir": at("multus"),
            "delegates": [flannel],
        })
    }

    /// What a runtime tells multus of the pod.
    pub(super) fn cni_args(container_id: &str) -> String {
        let pod = format!("K8S_POD_NAMESPACE={POD};K8S_POD_NAME={POD};K8S_POD_UID={POD}");
        format!("IgnoreUnknown=1;{pod};K8S_POD_INFRA_CONTAINER_ID={container_id}")
    }

    /// The entries that multus has written about the pod's interfaces.
    pub(crate) fn network_status(&self) -> Result<Vec<Value>> {
        let text = self.api.network_status().context("multus wrote no network-status")?;
        serde_json::from_str(&text).context("the pod's network-status is no JSON list")
    }
}
