//! One chart, from ports with no VFs to a cluster that is watched.

use ferrule_lab::{Lab, Node, binaries, pod, quote};
use serde_json::{Value, json};

use crate::release::{POOL, deploy, import};

fn install(lab: &Lab, options: &str) {
    lab.control().sh(&format!(
        "helm upgrade --install ferrule {} -n kube-system -f {} --set injector.enabled=true,metrics.enabled=true \
             --set-string 'policies[0].nodeSelector.sriov=yes' {options}
         kubectl -n kube-system rollout status daemonset/ferrule
         # This has the kubelet fetch the ConfigMap now.
         kubectl -n kube-system annotate pods --all --overwrite at=$EPOCHREALTIME",
        deploy("chart"),
        deploy("examples/policies.yaml")
    ));
}

/// Waits for a line of the node's metrics that matches.
fn metric(node: &Node, pattern: &str) -> String {
    node.until(&format!(
        "busybox wget -qO- http://127.0.0.1:9472/metrics | grep -E {}",
        quote(pattern)
    ))
}

fn kubectl_ferrule(lab: &Lab, arguments: &str) -> (bool, String) {
    let ferrule = quote(&binaries().join("ferrule").to_string_lossy());
    let output = lab.control().run(&format!(
        "ln -sf {ferrule} /run/work/kubectl-ferrule; PATH=$PATH:/run/work kubectl ferrule {arguments} 2>&1"
    ));
    println!("$ kubectl ferrule {arguments}\n{}", output.stdout);
    (output.ok(), output.stdout)
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn one_chart_makes_vfs_adds_requests_and_shows_the_cluster() {
    let lab = Lab::bare_cluster(2);
    let [first, second] = lab.nodes() else { unreachable!() };
    import(&lab, &["ferrule"]);
    lab.kubectl("label nodes --all sriov-; kubectl label node node1 sriov=yes");
    install(&lab, "");
    lab.wait_allocatable(first, POOL, 14);
    assert_eq!(second.sh("cat /sys/class/net/pf0/device/sriov_numvfs"), "0");
    lab.kubectl("label node node2 sriov=yes");
    lab.wait_allocatable(second, POOL, 14);

    let twice = r#"[{"name": "vlan100"}, {"name": "vlan100", "namespace": "default"}]"#;
    lab.apply(&[pod("left", first, "vlan100", &[]), pod("right", second, twice, &[(POOL, 1)])]);
    lab.wait_ready(&["left", "right"]);
    let status = lab.network_status("right");
    lab.control()
        .until("kubectl exec right -- grep -q 'network-status.*net2' /etc/podnetinfo/annotations");
    lab.in_pod("left", &format!("ping -c 100 -i 0.02 -w 60 -I net1 {}", status[1]["ips"][0]));

    let vf = lab.network_status("left")[1]["device-info"]["pci"]["pci-address"].take();
    metric(first, &format!(r#"^sriov_vf_tx_packets.*pciAddr={vf},pf="pf.",vf="."\}} [0-9]{{3}}$"#));
    assert_eq!(
        metric(first, "^sriov_kubepoddevice"),
        format!(
            r#"sriov_kubepoddevice{{container="main",dev_type="{POOL}",namespace="default",pciAddr={vf},pod="left"}} 1"#
        )
    );
    metric(second, "^sriovdp_devices_free.* 12$");
    metric(second, r#"^ferrule_cni_calls_total.*"sriov",result="ok",verb="ADD"\} 2$"#);

    assert!(kubectl_ferrule(&lab, "status").1.contains("default/right"));
    let all: Value = serde_json::from_str(&kubectl_ferrule(&lab, "status -o json").1).unwrap();
    let counts = |node, free, allocated| json!({"node": node, "pool": POOL, "free": free, "allocated": allocated});
    assert_eq!(all["pools"], json!([counts("node1", 13, 1), counts("node2", 12, 2)]));
    assert_eq!(kubectl_ferrule(&lab, "doctor"), (true, "2 of 2 nodes have no finding.\n".into()));

    // What the policy cannot read, multus names.
    lab.apply(&[pod("odd", first, r#"[{"name": "vlan10\u0030"}]"#, &[])]);
    lab.control().until(
        "kubectl get events --field-selector involvedObject.name=odd | grep intel.com/sriov",
    );
    metric(first, r#"^ferrule_cni_failures_total.*plugin="multus",verb="ADD""#);
    lab.delete_pods(&["odd"]);

    // The PF that has the pod's VF waits for it, and the other goes ahead.
    install(&lab, "--set 'policies[0].numVfs=3'");
    lab.wait_allocatable(first, POOL, 3);
    metric(first, &format!(r#"^sriovdp_policy_waits_for.holder="pod default/left",pciAddr={vf}"#));
    assert!(kubectl_ferrule(&lab, "doctor").1.contains("waits on pod default/left"));
    lab.in_pod("left", &format!("ping -c 1 -w 20 -I net1 {}", status[1]["ips"][0]));
    lab.delete_pods(&["left", "right"]);
    lab.wait_allocatable(first, POOL, 6);

    // A node that is frozen is named, and holds up no other.
    lab.control().sh("kill -STOP $(</run/lab/node2.pid)");
    let answers =
        ["status --timeout 20", "doctor --timeout 20 -o json"].map(|it| kubectl_ferrule(&lab, it));
    lab.control().sh("kill -CONT $(</run/lab/node2.pid)");
    let [(status_ok, status), (doctor_ok, doctor)] = answers;
    assert!(
        !status_ok
            && status.contains("node1  intel.com/sriov  6")
            && status.contains("node2 is left out: no answer")
    );
    let findings: Vec<Value> = serde_json::from_str(&doctor).unwrap();
    let problems: Vec<_> = findings
        .iter()
        .filter(|it| it["level"] != "ok")
        .map(|it| json!([it["node"], it["check"]]))
        .collect();
    assert_eq!((doctor_ok, problems), (false, vec![json!(["node2", "answer"])]));

    install(
        &lab,
        &format!(
            "-f {} --set-string 'policies[1].nodeSelector.sriov=yes'",
            deploy("examples/dpdk-policies.yaml")
        ),
    );
    lab.wait_allocatable(first, "intel.com/dpdk", 1);
    first.reboot();
    metric(first, r#"^sriovdp_devices\{.*sriov",state="healthy"\} 13$"#);
    metric(first, r#"^sriovdp_devices\{.*dpdk",state="healthy"\} 1$"#);
    lab.kubectl("label nodes --all sriov-");
}
