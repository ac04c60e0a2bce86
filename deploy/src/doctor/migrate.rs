//! `doctor --migrate`: each config that means one thing to the Go programs and another to Ferrule.

use ferrule_k8s::PodSummary;
use ferrule_multus::{Config, DEFAULT_NETWORK_ANNOTATION, NETWORKS_ANNOTATION, parse_networks};

use super::cluster::{Cluster, selections};
use super::manifests;
use super::networks::{self, KnownNetwork, MAX_FINDINGS_EACH};
use super::report::{Finding, Findings, Report};
use crate::node::Node;

const REWORD: &str = "write what you mean in a way that both read alike, before the switch";

pub(super) async fn check(node: &Node, cluster: &Cluster, pools: Option<Vec<u8>>) -> Report {
    let (mut of_networks, mut of_pods) = (Vec::new(), Vec::new());
    let seen = async {
        let visit = |known| of_networks.extend(network(&known).into_iter().take(MAX_FINDINGS_EACH));
        networks::each(node, cluster, visit).await?;
        cluster.each_pod(|summary| of_pods.extend(pod(&summary, &node.config))).await
    }
    .await;
    let mut report = Report::default();
    if let Err(error) = &seen {
        let message = format!("cannot read the cluster's networks and pods: {error}");
        report.add("cluster", Ok(vec![Finding::problem(message, "give --kubeconfig")]));
    }
    report.add("networks", Ok(of_networks));
    report.add("manifests", manifests::check(node, cluster).await);
    report.add("pools", self::pools(pools, cluster).await);
    match &seen {
        Ok(()) => report.add("pods", Ok(of_pods)),
        Err(error) => report.skip("pods", error),
    }
    report
}

fn network(known: &KnownNetwork) -> Vec<Finding> {
    let origin = &known.origin;
    if let Err(error) = &known.network {
        return vec![Finding::problem(format!("{origin}: {error:#}"), "correct its config")];
    }
    let mut findings = Vec::new();
    for plugin in known.plugins() {
        match plugin.kind() {
            "sriov" => findings.extend(
                ferrule_sriov::go_differences(&plugin.0)
                    .iter()
                    .map(|difference| Finding::problem(format!("{origin}: {difference}"), REWORD)),
            ),
            _ if plugin.get(&["masterplugin"]).is_some_and(|key| key == true) => {
                findings.push(Finding::warning(
                    format!("{origin}: \"masterplugin\" means nothing to multus v3 and later, and turns on Ferrule's 2018 dialect"),
                    "remove it, unless this cluster still uses that dialect",
                ));
            }
            _ => {}
        }
    }
    findings
}

async fn pools(given: Option<Vec<u8>>, cluster: &Cluster) -> Findings {
    let config = match (given, cluster.api()) {
        (None, Ok(api)) => {
            let entry = api.config_map_entry("kube-system", "sriovdp-config", "config.json");
            entry.await.unwrap_or_default().map(String::into_bytes)
        }
        (given, _) => given,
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

fn pod(pod: &PodSummary, config: &Config) -> Vec<Finding> {
    let annotation = |key| pod.annotations.get(key).map_or("", String::as_str);
    let mut findings = Vec::new();
    match selections(pod) {
        Ok(selections) if selections.iter().any(|it| it.default_route.is_some()) => {
            findings.push(Finding::problem(
                format!(
                    "pod {pod}: multus v4.2.2 and later leave the default route on eth0, and \
                     Ferrule moves it as \"default-route\" asks"
                ),
                "drop that key from the pod's template, unless it is what you want",
            ));
        }
        Ok(_) => {}
        Err(error) => findings.push(Finding::problem(
            format!("pod {pod} would be refused: {error}"),
            format!("correct {NETWORKS_ANNOTATION} in the pod's template"),
        )),
    }
    if annotation(NETWORKS_ANNOTATION).to_lowercase().contains("\"deviceid\"") {
        findings.push(Finding::warning(
            format!("pod {pod}: Ferrule takes a \"deviceID\" only among the pod's own devices"),
            "request the device as a resource, and drop that key",
        ));
    }

    let home = config.multus_namespace();
    let defaults = parse_networks(annotation(DEFAULT_NETWORK_ANNOTATION), home).unwrap_or_default();
    for network in defaults.iter().filter(|network| network.namespace != home) {
        if config.check_isolation(&pod.namespace, &network.namespace).is_err() {
            findings.push(Finding::problem(
                format!("pod {pod} would be refused: isolation also covers its default network {network}"),
                format!("add {} to globalNamespaces", network.namespace),
            ));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn count(annotations: Value, config: Value) -> usize {
        let mut summary = PodSummary::default();
        summary.namespace = "own".into();
        summary.annotations = serde_json::from_value(annotations).unwrap();
        pod(&summary, &Config::read(&config).unwrap()).len()
    }

    #[test]
    fn only_annotations_whose_meaning_changes_are_listed() {
        for (networks, expected) in [
            ("a, other/b@net5", 0),
            (r#"[{"name": "a", "default-route": []}]"#, 1),
            (r#"[{"name": "a", "deviceID": "0000:01:10.0"}]"#, 1),
            (r#"[{"name": "a", "interface": "net%d"}]"#, 1),
        ] {
            assert_eq!(
                count(json!({NETWORKS_ANNOTATION: networks}), json!({})),
                expected,
                "{networks}"
            );
        }
        let isolated = json!({"namespaceIsolation": true, "globalNamespaces": "a, b"});
        for (network, expected) in [("n", 0), ("own/n", 0), ("b/n", 0), ("default/n", 1)] {
            let annotations = json!({DEFAULT_NETWORK_ANNOTATION: network});
            assert_eq!(count(annotations.clone(), isolated.clone()), expected, "{network}");
            assert_eq!(count(annotations, json!({})), 0);
        }
    }
}
