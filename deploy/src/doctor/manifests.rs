//! For `doctor --migrate`: what in thick multus's DaemonSet needs more than a new image.

use std::path::Path;

use ferrule_k8s::Client;
use ferrule_multus::SHIM;
use serde_json::Value;

use super::cluster::Cluster;
use super::report::{Finding, Findings};
use crate::daemon_config::DaemonConfig;
use crate::node::Node;

const DAEMON: &str = "multus-daemon";
/// The programs of Ferrule's thick image that a manifest may run.
const PROGRAMS: [&str; 4] = [DAEMON, "install_multus", "thin_entrypoint", "cp"];

pub(super) async fn check(node: &Node, cluster: &Cluster) -> Findings {
    if !node.config_file.as_ref().is_some_and(|file| file.network.types().any(|it| it == SHIM)) {
        return Ok(Vec::new());
    }
    match of_cluster(cluster).await {
        Err(error) => Ok(vec![Finding::warning(
            format!("not checked: cannot read thick multus's DaemonSet and config: {error}"),
            "give an administrator's --kubeconfig",
        )]),
        findings => findings,
    }
}

async fn of_cluster(cluster: &Cluster) -> Findings {
    let (api, mut findings) = (cluster.api()?, Vec::new());
    for set in api.objects("apis/apps/v1", None, "daemonsets")?.list::<Value>().await? {
        let (metadata, pod) = (&set["metadata"], &set["spec"]["template"]["spec"]);
        let mentions_daemon =
            |it: &&Value| format!("{}{}", it["command"], it["args"]).contains(DAEMON);
        let Some(daemon) = items(&pod["containers"]).iter().find(mentions_daemon) else { continue };
        let [namespace, name] =
            ["namespace", "name"].map(|key| metadata[key].as_str().unwrap_or_default());
        let found =
            commands(pod, &daemon["image"]).into_iter().chain(configs(api, namespace, pod).await?);
        findings.extend(found.map(|it| it.about(format_args!("DaemonSet {namespace}/{name}"))));
    }
    Ok(findings)
}

fn commands(pod: &Value, image: &Value) -> Vec<Finding> {
    let containers = ["initContainers", "containers"].iter().flat_map(|key| items(&pod[key]));
    let mut findings = Vec::new();
    for container in containers.filter(|container| container["image"] == *image) {
        let hooks = ["postStart", "preStop"].map(|key| &container["lifecycle"][key]);
        let probes = ["startupProbe", "livenessProbe", "readinessProbe"].map(|key| &container[key]);
        let others = hooks.into_iter().chain(probes).map(|action| &action["exec"]);
        for program in
            [container].into_iter().chain(others).filter_map(|it| it["command"][0].as_str())
        {
            if !PROGRAMS.iter().any(|known| Path::new(program).ends_with(known)) {
                findings.push(Finding::problem(
                    format!("container {} runs {program}, which Ferrule's image lacks", container["name"]),
                    "run install_multus -t thick and multus-daemon directly, and drop such hooks and probes",
                ));
            }
        }
    }
    findings
}

async fn configs(api: &Client, namespace: &str, pod: &Value) -> Findings {
    let mut findings = Vec::new();
    for map in items(&pod["volumes"]).iter().filter_map(|it| it["configMap"]["name"].as_str()) {
        let Some(text) = api.config_map_entry(namespace, map, "daemon-config.json").await? else {
            continue;
        };
        let about = |text: &dyn std::fmt::Display| format!("ConfigMap {map}: {text}");
        match DaemonConfig::parse(text.as_bytes()) {
            Err(error) => {
                findings.push(Finding::problem(about(&error), "change that before the switch"))
            }
            Ok(config) => findings.extend(
                config
                    .warnings
                    .iter()
                    .map(|it| Finding::warning(about(it), "correct or remove the key")),
            ),
        }
    }
    Ok(findings)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
