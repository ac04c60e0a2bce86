//! What a scrape says of traffic, of free devices and of CNI calls.

use std::io::Write;
use std::os::unix::net::UnixStream;

use serde_json::json;

use crate::rig::{Rig, free_address, http_get, until};

#[tokio::test]
async fn a_scrape_has_a_vendors_counters_the_free_devices_and_the_calls() {
    let (rig, address) = (Rig::new(), free_address());
    rig.add_ice(1, 3);
    let pf = rig.tree.function("10:00.0", 0x8086, 0x1592);
    pf.attribute("sriov/1/stats/tx_errors", "7").attribute("sriov/1/stats/no name", "1");
    rig.configure(json!([{"resourceName": "a", "selectors": {}}]));
    rig.hold("intel.com/a", &["0000:11:00.2"]);
    let plugin = rig.start(&format!("-listen {address}"));
    rig.pool("a").await.next().await;
    for message in [
        "torn",
        r#"{"plugin": "sriov", "verb": "ADD", "code": null, "seconds": 0.2}"#,
        r#"{"plugin": "sriov", "verb": "ADD", "code": 11, "seconds": 4}"#,
    ] {
        UnixStream::connect(rig.path("info/.cni-calls.sock"))
            .unwrap()
            .write_all(message.as_bytes())
            .unwrap();
    }

    let scrape = async || Some(http_get(address, "/metrics")).filter(|text| text.contains("code="));
    let text = until("the calls", scrape).await;
    for line in [
        r#"sriov_vf_tx_errors{numa_node="1",pciAddr="0000:11:00.1",pf="ice1",vf="1"} 7"#,
        r#"sriovdp_devices_free{resource="intel.com/a"} 2"#,
        r#"sriovdp_devices_allocated{resource="intel.com/a"} 1"#,
        r#"ferrule_cni_calls_total{plugin="sriov",result="ok",verb="ADD"} 1"#,
        r#"ferrule_cni_calls_total{plugin="multus",result="error",verb="DEL"} 0"#,
        r#"ferrule_cni_failures_total{code="11",plugin="sriov",verb="ADD"} 1"#,
        r#"ferrule_cni_call_duration_seconds_bucket{plugin="sriov",verb="ADD",le="0.25"} 1"#,
    ] {
        assert!(text.lines().any(|it| it == line), "no {line} in {text}");
    }
    plugin.stop().await;

    let _plugin = rig.start(&format!("-listen {address} -basic-metrics"));
    rig.pool("a").await.next().await;
    let text = http_get(address, "/metrics");
    assert!(
        text.contains("sriovdp_devices{")
            && !text.contains("sriov_vf")
            && !text.contains("ferrule_cni")
    );
    assert!(UnixStream::connect(rig.path("info/.cni-calls.sock")).is_err());
}
