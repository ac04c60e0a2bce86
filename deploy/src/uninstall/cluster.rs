//! `ferrule uninstall --all-nodes`, the chart's pre-delete hook: one short-lived pod on each node.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ferrule_k8s::Client;
use serde_json::{Value, json};

const LABEL: &str = "app.kubernetes.io/name";
const WORKER: &str = "ferrule-uninstall-node";
/// Two rounds fit in the five minutes that Helm gives a hook.
const ROUND_LIMIT: Duration = Duration::from_secs(140);
const POLL: Duration = Duration::from_secs(1);

pub(super) struct Cluster {
    api: Client,
    /// The DaemonSet's.
    namespace: String,
}

impl Cluster {
    pub(super) fn connect(api_server: Option<&str>, namespace: String) -> Result<Self> {
        ensure!(
            namespace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'),
            "--namespace {namespace:?} is no namespace's name"
        );
        Ok(Self { api: Client::from_environment(api_server)?, namespace })
    }

    pub(super) async fn uninstall(&self, force: bool, dry_run: bool) -> Result<()> {
        let mut installers = self.list("ferrule").await?;
        // A pod that was never scheduled has installed nothing.
        installers.retain(|pod| pod["spec"]["nodeName"].is_string());
        if installers.is_empty() {
            eprintln!("no node runs the ferrule DaemonSet in {}", self.namespace);
            return Ok(());
        }

        let mut arguments = vec!["uninstall"];
        arguments.extend(force.then_some("--force"));
        // So that one node's refusal leaves every node as it was.
        if dry_run || installers.len() > 1 {
            let rehearsal = [&arguments[..], &["--dry-run"]].concat();
            self.round(&installers, &rehearsal).await.context("no node was changed")?;
        }
        if !dry_run {
            self.round(&installers, &arguments).await?;
        }
        Ok(())
    }

    async fn list(&self, name: &str) -> Result<Vec<Value>> {
        self.api.labelled_pods(&self.namespace, &named(name)).await.context("cannot list pods")
    }

    /// Runs `ferrule` beside each installer, and fails unless it succeeds on every node.
    async fn round(&self, installers: &[Value], arguments: &[&str]) -> Result<()> {
        let outcome = self.run_workers(installers, arguments).await;
        let cleared = self.api.delete_pods(&self.namespace, &named(WORKER)).await;
        outcome.and(cleared.context("cannot delete pods"))
    }

    async fn run_workers(&self, installers: &[Value], arguments: &[&str]) -> Result<()> {
        // An earlier round's pods may linger, so ours are told by their UIDs.
        let mut waiting = Vec::new();
        for installer in installers {
            let created = self.api.create_pod(&self.namespace, worker(installer, arguments)).await;
            let pod = created.context("cannot start a pod")?;
            waiting
                .push((pod["metadata"]["uid"].clone(), text(&pod["spec"]["nodeName"]).to_owned()));
        }
        let deadline = Instant::now() + ROUND_LIMIT;
        let mut failures = Vec::new();
        while !waiting.is_empty() && Instant::now() < deadline {
            tokio::time::sleep(POLL).await;
            let pods = self.list(WORKER).await?;
            waiting.retain(|(uid, node)| {
                let pod = pods.iter().find(|pod| pod["metadata"]["uid"] == *uid);
                match pod.and_then(|pod| outcome(&pod["status"])) {
                    None => return true,
                    Some(Ok(())) => {
                        eprintln!("{node}: `ferrule {}` succeeded", arguments.join(" "))
                    }
                    Some(Err(message)) => failures.push(format!("{node}: {}", message.trim_end())),
                }
                false
            });
        }
        failures.extend(waiting.iter().map(|(_, node)| {
            format!("{node}: no result in {ROUND_LIMIT:?}; is it up, and does it have the image?")
        }));
        ensure!(failures.is_empty(), "these nodes were not uninstalled\n{}", failures.join("\n"));
        Ok(())
    }
}

/// A pod like the installer's, with its image, rights and folders, that runs once.
fn worker(installer: &Value, arguments: &[&str]) -> Value {
    let pick = |from: &Value, keys: &[&str]| -> Value {
        keys.iter().map(|key| (*key, from[key].clone())).collect()
    };
    let containers = installer["spec"]["containers"].as_array().into_iter().flatten();
    let container = containers.into_iter().find(|container| container["name"] == "installer");
    let mut container = pick(
        container.unwrap_or(&Value::Null),
        &["name", "image", "imagePullPolicy", "env", "securityContext", "terminationMessagePolicy"],
    );
    container["args"] = json!(arguments);
    let mut spec = pick(
        &installer["spec"],
        &["nodeName", "hostNetwork", "tolerations", "priorityClassName", "imagePullSecrets"],
    );
    spec["containers"] = json!([container]);
    // To enter the node, whether or not the installer may.
    spec["hostPID"] = json!(true);
    spec["restartPolicy"] = json!("Never");
    spec["automountServiceAccountToken"] = json!(false);
    let metadata = json!({"generateName": format!("{WORKER}-"), "labels": {LABEL: WORKER}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// None while the pod runs.
fn outcome(status: &Value) -> Option<Result<(), &str>> {
    let ended = &status["containerStatuses"][0]["state"]["terminated"];
    match ended["exitCode"].as_i64() {
        Some(0) => Some(Ok(())),
        Some(_) => Some(Err(ended["message"].as_str().unwrap_or(text(&ended["reason"])))),
        None => (status["phase"] == "Failed").then(|| Err(text(&status["message"]))),
    }
}

fn named(name: &str) -> String {
    format!("{LABEL}={name}")
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It has no volume: the node's folders and CRI-O's socket are in sight only from within.
    #[test]
    fn a_worker_keeps_all_that_it_needs_to_enter_the_node() {
        let container = json!({
            "name": "installer",
            "env": [{"name": "FERRULE_ENTER_HOST", "value": "true"}],
            "securityContext": {"privileged": true},
        });
        let spec = json!({"containers": [{"name": "device-plugin"}, container]});
        let spec = &worker(&json!({"spec": spec}), &["uninstall"])["spec"];
        assert_eq!(spec["hostPID"], true);
        for key in ["env", "securityContext"] {
            assert_eq!(spec["containers"][0][key], container[key]);
        }
    }
}
