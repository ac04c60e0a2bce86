//! The records of ResourceClaims, against the claims themselves.

use ferrule_kubelet::{ClaimRecord, ClaimStore};

use super::cluster::Cluster;
use super::report::{Finding, Findings};

pub(super) async fn check(store: &ClaimStore, cluster: &Cluster) -> Findings {
    let mut findings = Vec::new();
    if let Err(error) = store.offers() {
        let fix = "drain the node and remove the file; until then no pool changes";
        findings.push(Finding::problem(error, fix));
    }
    for record in store.records()? {
        let ClaimRecord { uid, namespace, name, devices, .. } = match record {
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
        if claim.is_none_or(|claim| claim.uid() != uid || claim.devices().is_empty()) {
            let ids: Vec<_> = devices.iter().map(|device| device.id.as_str()).collect();
            findings.push(Finding::warning(
                format!("claim {namespace}/{name} has ended, but still holds {}", ids.join(", ")),
                format!(
                    "if that lasts after its pod's containers have ended, remove {}",
                    store.record_path(&uid).display()
                ),
            ));
        }
    }
    Ok(findings)
}
