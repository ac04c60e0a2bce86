//! `doctor --migrate`: each config that means one thing to the Go programs and another to Ferrule.

use std::path::Path;

use anyhow::{Context, Result};
use ferrule_cni::files;
use ferrule_multus::NETWORKS_ANNOTATION;

use super::cluster::{Cluster, selections};
use super::networks::{self, Known};
use super::report::{Finding, Findings, Report};
use crate::api;
use crate::node::Node;

const REWORD: &str = "write what you mean in a way that both read alike, before the switch";

pub(super) async fn check(
    report: &mut Report,
    node: &Node,
    cluster: &Result<Cluster>,
    pools: Option<&Path>,
) {
    let cluster = cluster.as_ref().map_err(|error| {
        let message = format!("cannot read the cluster's networks and pods: {}", api::cause(error));
        report.add("cluster", Ok(vec![Finding::problem(message, "give --kubeconfig")]));
    });
    let networks = networks::all(node, cluster.ok());
    report.add("networks", Ok(networks.iter().flat_map(network).collect()));
    report.add("pools", self::pools(pools, cluster.ok()).await);
    match cluster {
        Ok(cluster) => report.add("pods", Ok(pods(cluster))),
        Err(()) => report.skip("pods"),
    }
}

fn network(known: &Known) -> Vec<Finding> {
    let origin = &known.origin;
    if let Err(error) = &known.network {
        return vec![Finding::problem(format!("{origin}: {error:#}"), "correct its config")];
    }
    let mut findings = Vec::new();
    for plugin in known.plugins() {
        match plugin.kind() {
            "sriov" => findings.extend(
                ferrule_sriov::go_differences(&plugin.0.into())
                    .iter()
                    .map(|difference| Finding::problem(format!("{origin}: {difference}"), REWORD)),
            ),
            "multus-shim" => findings.push(Finding::warning(
                format!("{origin} is thick multus's; Ferrule has no daemon, socket API or DRA"),
                "follow \"From thick multus\" in docs/migrate.md",
            )),
            _ => {}
        }
    }
    findings
}

async fn pools(file: Option<&Path>, cluster: Option<&Cluster>) -> Findings {
    let config = match (file, cluster) {
        (Some(file), _) => files::read(file, ferrule_json::MAX_BYTES)?
            .with_context(|| format!("{} does not exist", file.display()))
            .map(Some)?,
        (None, Some(cluster)) => {
            let map =
                cluster.api.get("/api/v1/namespaces/kube-system/configmaps", "sriovdp-config");
            map.await.ok().and_then(|map| Some(map["data"]["config.json"].as_str()?.into()))
        }
        (None, None) => None,
    };
    let Some(config) = config else {
        return Ok(vec![Finding::warning(
            "not checked: cannot read config.json in the ConfigMap kube-system/sriovdp-config",
            "give --pools FILE, or an administrator's --kubeconfig",
        )]);
    };
    let notes = ferrule_device_plugin::migration_notes(&config);
    Ok(notes.iter().map(|note| Finding::problem(note, REWORD)).collect())
}

fn pods(cluster: &Cluster) -> Vec<Finding> {
    let finding = |pod: &api::Pod| match selections(pod) {
        Ok(selections) if selections.iter().any(|it| it.default_route.is_some()) => {
            Some(Finding::problem(
                format!(
                    "pod {}: multus v4.2.2 and later leave the default route on eth0, and Ferrule \
                     moves it as \"default-route\" asks",
                    pod.metadata
                ),
                "drop that key from the pod's template, unless it is what you want",
            ))
        }
        Ok(_) => None,
        Err(error) => Some(Finding::problem(
            format!("pod {} would be refused: {error}", pod.metadata),
            format!("correct {NETWORKS_ANNOTATION} in the pod's template"),
        )),
    };
    cluster.pods.iter().filter_map(finding).collect()
}
