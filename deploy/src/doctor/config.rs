//! Whether the runtime reaches multus, and multus its delegates.

use std::collections::BTreeSet;
use std::path::Path;

use ferrule_cni::{Network, files, find_plugin};
use ferrule_ipam::{DEFAULT_DATA_DIR, HOST_LOCAL, NODE_RANGES};
use ferrule_multus::Config;

use super::networks::KnownNetwork;
use super::report::{Finding, Findings};
use crate::mistakes::Plugin;
use crate::node::Node;
use crate::node::conf_dir::{self, CILIUM_FIX, ConfigFile};

const FLANNEL_SUBNET_FILE: &str = "/run/flannel/subnet.env";
const MAX_SUBNET_FILE: usize = 64 << 10;
const DHCP_SOCKET: &str = "/run/cni/dhcp.sock";
const INSTALLER_FIX: &str =
    "read the installer's log; if the runtime uses another folder, set hostPaths.cniConf";

pub(super) fn order(node: &Node) -> Findings {
    let dir = &node.paths.cni_conf_dir;
    let files = conf_dir::list(dir)?;
    let multus = conf_dir::first_multus(&files);
    let problem = |message: String, fix: &str| Ok(vec![Finding::problem(message, fix)]);
    let (Some(first), Some(multus)) = (files.first(), multus) else {
        if let Some(displaced) = conf_dir::displaced(dir)?.first() {
            let message = format!("Cilium moved the multus config to {}", displaced.display());
            return problem(message, CILIUM_FIX);
        }
        let message = match files.iter().find_map(|path| ConfigFile::read(path).err()) {
            Some(error) => format!("{error:#}"),
            None => format!("{} has no multus config", dir.display()),
        };
        return problem(message, INSTALLER_FIX);
    };
    if *first != multus.path {
        let (first, multus) = (first.display(), multus.path.display());
        let message = format!("{first} sorts before {multus}, so new pods bypass multus");
        return problem(message, "rename or remove the former");
    }
    if let Err(error) = Config::read(&multus.multus_entry().clone().into()) {
        return problem(
            format!("{}: {error}", multus.path.display()),
            "correct that key, in the chart's multus value if it is there",
        );
    }
    let delegates = node.config.delegates.iter().flat_map(Network::from_json);
    if delegates.into_iter().any(|network| Config::is_multus(&network)) {
        let message = format!("{} delegates to multus itself", first.display());
        return problem(message, "restart the installer, which writes it anew");
    }
    Ok(Vec::new())
}

/// Every ADD writes a record, and most write a lease.
pub(super) fn disk(node: &Node) -> Vec<Finding> {
    let others =
        [node.sriov.state_dir.as_path(), Path::new(DEFAULT_DATA_DIR)].map(files::check_writable);
    let errors = [node.multus.check_writable()].into_iter().chain(others).filter_map(Result::err);
    errors
        .map(|error| Finding::problem(error, "make room there; until then no pod can start"))
        .collect()
}

pub(super) fn delegates(node: &Node, known: &KnownNetwork) -> Vec<Finding> {
    let dirs = node.plugin_dirs();
    let searched = dirs.iter().map(|dir| dir.to_string_lossy()).collect::<Vec<_>>().join(" or ");
    let mut findings = Vec::new();
    let KnownNetwork { origin, network, .. } = known;
    if let Err(error) = network {
        findings.push(Finding::problem(format!("{origin}: {error:#}"), "correct its config"));
    }
    for plugin in known.plugins() {
        for program in programs(&plugin).filter(|name| find_plugin(name, &dirs).is_err()) {
            let fix = match program {
                NODE_RANGES => "only sriov has node-ranges; use another IPAM type here",
                _ => "install that plugin on this node, or set hostPaths.cniBin if it is elsewhere",
            };
            let message = format!("{origin} needs {program:?}, which is not in {searched}");
            findings.push(Finding::problem(message, fix));
        }
        let socket = or(plugin.text(&["ipam", "daemonSocketPath"]), DHCP_SOCKET);
        if plugin.ipam() == "dhcp" && !Path::new(socket).exists() {
            findings.push(Finding::problem(
                format!("{origin} needs the DHCP daemon, but {socket} does not exist"),
                "run `dhcp daemon`; the Ansible role does with ferrule_dhcp_daemon",
            ));
        }
    }
    findings
}

/// The binaries that running this plugin takes.
fn programs(plugin: &Plugin) -> impl Iterator<Item = &str> {
    let more = match plugin.kind() {
        "flannel" => {
            [or(plugin.text(&["delegate", "type"]), "bridge"), or(plugin.ipam(), HOST_LOCAL)]
        }
        "sriov" if ferrule_ipam::serves(plugin.ipam()) => ["", ""],
        _ => [plugin.ipam(), ""],
    };
    [plugin.kind()].into_iter().chain(more).filter(|name| !name.is_empty())
}

/// The file that the plugin needs from flanneld, if it is flannel.
pub(super) fn subnet_file(plugin: &Plugin) -> Option<String> {
    (plugin.kind() == "flannel")
        .then(|| or(plugin.text(&["subnetFile"]), FLANNEL_SUBNET_FILE).into())
}

pub(super) fn flannel(node: &Node, subnet_files: &BTreeSet<String>) -> Findings {
    let mut findings = Vec::new();
    for file in subnet_files {
        let text = files::read(Path::new(file), MAX_SUBNET_FILE)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        if !text.contains("FLANNEL_SUBNET=") && !text.contains("FLANNEL_IPV6_SUBNET=") {
            findings.push(Finding::problem(
                format!("flanneld has not written this node's subnet to {file}"),
                "read flanneld's log on this node; the node needs a podCIDR inside flannel's network",
            ));
        }
    }
    let awaited = node.config.readiness_file.as_ref();
    if let Some(file) = awaited.filter(|file| findings.is_empty() && !file.exists()) {
        findings.push(Finding::problem(
            format!("multus waits for {}, which does not exist", file.display()),
            "start the primary CNI's agent, or correct readinessindicatorfile",
        ));
    }
    Ok(findings)
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;
    use crate::node::NodeArgs;

    #[test]
    fn a_multus_config_with_a_key_of_the_wrong_type_is_a_problem() {
        let dir = tempfile::tempdir().unwrap();
        let findings = |config: &str| {
            std::fs::write(dir.path().join("00-multus.conf"), config).unwrap();
            let line = ["ferrule", "--cni-conf-dir", dir.path().to_str().unwrap()];
            let matches = NodeArgs::augment_args(Command::new("ferrule")).get_matches_from(line);
            let node = NodeArgs::from_arg_matches(&matches).unwrap().open().unwrap();
            serde_json::to_string(&order(&node).unwrap()).unwrap()
        };
        assert_eq!(findings(r#"{"type": "multus", "namespaceIsolation": true}"#), "[]");
        let found = findings(r#"{"type": "multus", "namespaceIsolation": "maybe"}"#);
        assert!(found.contains("problem") && found.contains("namespaceIsolation"), "{found}");
    }
}
