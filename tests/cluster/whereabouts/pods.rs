//! Real pods on two nodes, with one definition.

mod slow {
    use ferrule_lab::{Lab, binaries, checkout, nad, pod, quote};
    use serde_json::{Value, json};

    use crate::rig::{POOLS, RESERVATIONS};

    const POOL: &str = "intel.com/sriov";

    fn address(lab: &Lab, pod: &str) -> String {
        lab.network_status(pod)[1]["ips"][0].as_str().unwrap().into()
    }

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn whereabouts_serves_pods_on_two_nodes_and_gets_their_addresses_back() {
        let lab = Lab::cluster(2);
        let ([first, second], control) = ([0, 1].map(|at| &lab.nodes()[at]), lab.control());
        let [root, ferrule] = [checkout().to_owned(), binaries().join("ferrule")]
            .map(|path| quote(&path.to_string_lossy()));
        control.sh(&format!("{root}/tests/lab/control/images.sh"));
        lab.on_each_node(|node| node.import_image("/lab/scratch/ferrule-amd64.tar"));
        control.sh(&format!(
            "cd {root}/deploy; helm install ferrule chart -n kube-system -f examples/whereabouts.yaml
             kubectl -n kube-system rollout status daemonset/ferrule"
        ));
        lab.nodes().iter().for_each(|node| lab.wait_allocatable(node, POOL, 14));
        // sriov serves itself, so on this node the binary need not even run.
        first.sh("chmod -x /opt/cni/bin/whereabouts");

        let ipam = json!({"type": "whereabouts", "range": "203.0.113.0/24"});
        let labels = json!({"app": "web"});
        let set = |node| {
            let mut template = pod("", node, "vlan100", &[(POOL, 1)]);
            template["metadata"]["labels"] = labels.clone();
            let template = json!({"metadata": template["metadata"], "spec": template["spec"]});
            let spec = json!({"selector": {"matchLabels": labels}, "template": template});
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "web"}, "spec": spec})
        };
        let macvlan = nad(
            "macvlan",
            None,
            &json!({"cniVersion": "1.0.0", "type": "macvlan", "master": "eth1", "ipam": ipam}),
        );
        lab.apply(&[macvlan, set(first), pod("right", second, "vlan100,macvlan", &[(POOL, 1)])]);
        control.until("kubectl get pod web-0");
        lab.wait_ready(&["web-0", "right"]);
        let kept = address(&lab, "web-0");
        lab.in_pod("right", &format!("ping -c 1 -w 20 -I net1 {kept}"));

        println!(
            "{}",
            control.sh(&format!("{ferrule} status -A; {ferrule} status -A --addresses"))
        );
        let shown = control.json(&format!("{ferrule} status -A --addresses -o json"));
        assert_eq!(
            shown["ranges"][0],
            json!({"pool": "198.51.100.0-24", "range": "198.51.100.0/24", "used": 2, "size": 253})
        );
        let holder = shown["addresses"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["address"] == *kept)
            .unwrap();
        assert_eq!(json!([holder["pod"], holder["node"]]), json!(["default/web-0", "node1"]));
        let findings = || {
            let report = second.json("ferrule doctor -o json || true");
            let own = report.as_array().unwrap().iter().filter(|it| it["check"] == "whereabouts");
            Vec::from_iter(own.map(|it| format!("{} {}", it["level"], it["message"]))).join("\n")
        };
        assert_eq!(findings(), "\"ok\" null");

        // The Go reconciler can give a live pod's entry to another.
        let (taken, pool) = (address(&lab, "right"), format!("{POOLS} 198.51.100.0-24"));
        let path = format!("/spec/allocations/{}/podref", taken.rsplit('.').next().unwrap());
        let give_to = |pod: &str| {
            lab.kubectl(&format!(
                "patch {pool} --type json -p '{}'",
                json!([{"op": "add", "path": path, "value": pod}])
            ))
        };
        give_to("default/ghost");
        let found = findings();
        for expected in [
            "pod default/ghost, which does not exist",
            "and its reservation to default/right",
            "no pool has it for that pod",
        ] {
            assert!(found.contains(expected), "{found}");
        }
        give_to("default/right");

        lab.apply(&[set(second)]);
        control.until("kubectl get pod web-0 -o wide | grep 'Running.*node2'");
        assert_eq!(address(&lab, "web-0"), kept);
        lab.kubectl("delete statefulset web --cascade=foreground");
        lab.delete_pods(&["right"]);
        control.until(&format!("[ -z \"$(kubectl get {RESERVATIONS} -o name)\" ]"));
        let entries: Value = lab.get(POOLS)["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["spec"]["allocations"].clone())
            .collect();
        assert_eq!(entries, json!([{}, {}]));
        let metrics = lab
            .nodes()
            .iter()
            .map(|node| node.sh("busybox wget -qO- http://127.0.0.1:9471/metrics"));
        assert!(
            metrics
                .collect::<String>()
                .contains("ferrule_whereabouts_addresses{pool=\"198.51.100.0-24\"} 253")
        );

        control.sh("helm uninstall ferrule -n kube-system");
        lab.on_each_node(|node| assert_eq!(node.sh("ls /etc/cni/net.d; find /opt/cni/bin /var/lib/cni/whereabouts -type f -path '*whereabouts*'"), "10-flannel.conflist"));
    }
}
