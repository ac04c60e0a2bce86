//! The records of ResourceClaims, against the claims themselves.

use ferrule_kubelet::{ClaimRecord, ClaimStore};

use super::cluster::Cluster;
use super::report::{Finding, Findings};

pub(super) async fn check(store: &ClaimStore, cluster: &Cluster) -> Findings {
    let mut findings = Vec::new();
    if let Err(error) = store.offers() {
        let fix = "drain the node and remove the file; until then no device joins a pool";
        findings.push(Finding::problem(error, fix));
    }
    for record in store.records()? {
        let ClaimRecord { uid, namespace, name, devices, .. } = match record {
            Ok(record) if record.devices.is_empty() => continue,
            Ok(record) => record,
            Err(error) => {
                findings.push(Finding::problem(
                    error,
                    "delete the claim's pod, and see that its VFs have their drivers",
                ));
                continue;
            }
        };
        let claim = cluster.api()?.claim(&namespace, &name).await?;
        let ids = devices.iter().map(|device| device.id.as_str()).collect::<Vec<_>>().join(", ");
        if let Some(claim) = claim.filter(|claim| claim.is_allocated_as(&uid)) {
            let pods: Vec<_> = claim.pods().collect();
            findings.extend((pods.len() > 1).then(|| {
                Finding::warning(
                    format!(
                        "pods {} share the claim {namespace}/{name}, and only one can use {ids}",
                        pods.join(", ")
                    ),
                    "give each pod a claim of its own, from a ResourceClaimTemplate",
                )
            }));
        } else {
            findings.push(Finding::warning(
                format!("claim {namespace}/{name} has ended, but still holds {ids}"),
                format!(
                    "if that lasts after its pod's containers have ended, remove {}",
                    store.record_path(&uid).display()
                ),
            ));
        }
    }
    Ok(findings)
}
