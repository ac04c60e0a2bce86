//! A policy that cannot be applied, as the operator learns of it. Those that can be need the lab.

use ferrule_device_plugin::unapplied_policies;
use serde_json::json;

use crate::rig::{Rig, free_address, http_get, until};

#[tokio::test]
async fn the_log_the_metrics_the_dry_run_and_doctor_name_it_and_other_pools_serve() {
    let (rig, address) = (Rig::new(), free_address());
    rig.add_ice(1, 2);
    let policy = json!({"resourceName": "b", "nicSelector": {"pfNames": "ice1"}, "numVfs": 4, "nodeSelector": {"a": "b"}});
    let pools = json!([{"resourceName": "a", "selectors": {}}]);
    rig.write("etc/config.json", &json!({"resourceList": pools, "policies": [policy]}).to_string());
    rig.write("node/labels.json", r#"{"a": "b"}"#);
    let expected = "policies[0] (intel.com/b) on ice1: failed: the PF has no netdev on the host";

    let dry_run = rig.run("-dry-run -node-labels node/labels.json");
    assert!(!dry_run.status.success());
    assert!(
        String::from_utf8_lossy(&dry_run.stdout).contains("failed  the PF has no netdev"),
        "{dry_run:?}"
    );

    let _plugin = rig.start(&format!("-listen {address} -node-labels node/labels.json"));
    assert_eq!(rig.pool("a").await.next_ids().await.len(), 2);
    rig.logs(expected).await;
    assert!(http_get(address, "/metrics").contains(r#"resource="intel.com/b",state="failed"} 1"#));
    let noted = || unapplied_policies(&rig.path("info")).unwrap();
    assert_eq!(noted()[0].message, expected);

    rig.write("node/labels.json", r#"{"a": "c"}"#);
    until("the policy to leave the node", async || noted().is_empty().then_some(())).await;
}
