//! VFs by Dynamic Resource Allocation, under the real scheduler and kubelet.

use std::collections::BTreeSet;

use ferrule_lab::{Lab, Node, nad, pod};
use serde_json::{Value, json};

use crate::release::{self, POOL, assert_finds, deploy, doctor, import, leftovers};

const DRIVER: &str = "sriovnetwork.k8snetworkplumbingwg.io";
const CLASS: &str = "sriov.intel.com";
const RECORDS: &str = "ls /var/lib/kubelet/plugins/sriov*/claims; ls /run/cdi";

/// Installs or upgrades the chart with the DRA example, and waits until `published` VFs are in slices.
fn install(lab: &Lab, options: &str, published: usize) {
    let (chart, values) = (deploy("chart"), deploy("examples/dra.yaml"));
    lab.control().sh(&format!(
        "helm upgrade --install ferrule {chart} -n kube-system -f {values} --set metrics.enabled=true {options}
         kubectl -n kube-system rollout status daemonset/ferrule
         # The kubelet then looks at the pod's ConfigMap at once.
         kubectl -n kube-system annotate --overwrite pods --all touched=$RANDOM"
    ));
    await_published(lab, published);
}

fn await_published(lab: &Lab, count: usize) {
    lab.control().until(&format!("kubectl get resourceslices -o json | jq -e '[.items[].spec.devices[]?] | length == {count}'"));
}

fn request(name: &str, filter: &str) -> Value {
    let expression = format!(r#"device.attributes["{DRIVER}"].{filter}"#);
    json!({"name": name, "exactly": {"deviceClassName": DRIVER, "selectors": [{"cel": {"expression": expression}}]}})
}

fn any_vf() -> Value {
    json!([{"name": "vf", "exactly": {"deviceClassName": CLASS}}])
}

fn with_parameters(mut parameters: Value) -> Value {
    parameters["apiVersion"] = json!(format!("{DRIVER}/v1alpha1"));
    parameters["kind"] = json!("VfConfig");
    json!({"requests": any_vf(), "config": [{"opaque": {"driver": DRIVER, "parameters": parameters}}]})
}

/// A claim, and a pod of the same name whose container has all of it.
fn claimant(lab: &Lab, name: &str, networks: &str, devices: Value) -> [Value; 2] {
    let claim = json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": name}, "spec": {"devices": devices}});
    let mut pod = pod(name, lab.node(), networks, &[]);
    pod["spec"]["resourceClaims"] = json!([{"name": "own", "resourceClaimName": name}]);
    pod["spec"]["containers"][0]["resources"]["claims"] = json!([{"name": "own"}]);
    [claim, pod]
}

/// The VFs that a container's variable lists.
fn vfs_of(lab: &Lab, pod: &str) -> String {
    lab.kubectl(&format!("exec {pod} -- sh -c 'echo $PCIDEVICE_INTEL_COM_SRIOV'"))
}

fn address_of(lab: &Lab, pod: &str) -> String {
    lab.network_status(pod)[1]["ips"][0].as_str().unwrap().to_owned()
}

/// igbvf makes up a new permanent address each time that it is bound.
fn cards(node: &Node) -> String {
    let without_permanent = |line: &str| match line.split_once(" permaddr ") {
        Some((before, after)) => format!("{before}{}\n", &after[17..]),
        None => format!("{line}\n"),
    };
    release::cards(node).lines().map(without_permanent).collect()
}

fn assert_all_came_back(lab: &Lab, untouched: &str) {
    lab.kubectl("delete pods --all");
    let node = lab.node();
    assert_eq!([cards(node), leftovers(node), node.sh(RECORDS)], [untouched, "", ""]);
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn claims_get_what_they_ask_for_and_a_bad_one_fails_alone() {
    let lab = Lab::cluster(1);
    let (node, untouched) = (lab.node(), cards(lab.node()));
    import(&lab, &["ferrule"]);
    install(&lab, "--set multus.namespaceIsolation=true", 14);
    lab.kubectl(&format!("apply -f {}", deploy("examples/pods/dra.yaml")));
    let mut legs = claimant(
        &lab,
        "legs",
        "bare, bare",
        json!({"requests": [request("a", r#"PFName == "pf0""#), request("b", r#"PFName == "pf1""#)],
        "constraints": [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]}),
    );
    let mut one_leg = legs[1]["spec"]["containers"][0].clone();
    one_leg["name"] = json!("one-leg");
    one_leg["resources"]["claims"][0]["request"] = json!("b");
    legs[1]["spec"]["containers"].as_array_mut().unwrap().push(one_leg);
    lab.apply(&[nad("bare", Some(POOL), &json!({"cniVersion": "1.0.0", "type": "sriov"}))]);
    lab.apply(
        &[
            legs,
            claimant(&lab, "vfio", "", with_parameters(json!({"driver": "vfio-pci"}))),
            claimant(
                &lab,
                "unannotated",
                "",
                with_parameters(json!({"netAttachDefName": "vlan100", "ifName": "data0"})),
            ),
        ]
        .concat(),
    );
    lab.wait_ready(&["left", "right", "legs", "vfio", "unannotated"]);

    for pod in ["left", "unannotated"] {
        lab.in_pod(pod, &format!("ping -c 1 -w 20 {}", address_of(&lab, "right")));
        assert_eq!(
            lab.network_status(pod)[1]["device-info"]["pci"]["pci-address"],
            vfs_of(&lab, pod)
        );
    }
    let (both, one) = (vfs_of(&lab, "legs -c main"), vfs_of(&lab, "legs -c one-leg"));
    assert!(
        one.starts_with("0000:02:") && both.starts_with("0000:01:") && both.ends_with(&one),
        "{both} and {one}"
    );
    lab.in_pod("legs", "ip link add bond0 type bond mode active-backup fail_over_mac active
                        for leg in net1 net2; do ip link set $leg down; ip link set $leg master bond0; done");
    let vfio = vfs_of(&lab, "vfio");
    assert!(node.sh(&format!("readlink /sys/bus/pci/devices/{vfio}/driver")).ends_with("vfio-pci"));
    let variable = format!("SRIOVNETWORK_{}_VFIO_DEVICE", vfio.replace([':', '.'], "_"));
    lab.kubectl(&format!("exec vfio -- sh -ec 'test -c /dev/vfio/vfio; true <>${variable}'"));
    await_published(&lab, 14);

    let row = node.json(r#"ferrule status -o json | jq '.[] | select(.claim == "vfio")'"#);
    assert_eq!([&row["device"], &row["pod"], &row["pool"]], [&vfio, "default/vfio", POOL]);
    assert_finds(&doctor(node, ""), "claims", &[]);
    let metrics = node.sh("curl -s 127.0.0.1:9472/metrics");
    for line in [
        r#"_allocated{resource="intel.com/sriov"} 6"#,
        r#"_free{resource="intel.com/sriov"} 8"#,
        r#"claims_total{call="prepare",result="ok"} 5"#,
    ] {
        assert!(metrics.contains(line), "{line} in {metrics}");
    }

    let [_, mut twin] = claimant(&lab, "vfio", "", Value::Null);
    twin["metadata"]["name"] = json!("twin");
    lab.apply(&[twin]);
    lab.wait_ready(&["twin"]);
    assert_finds(&doctor(node, ""), "claims", &["share the claim default/vfio"]);
    assert!(node.sh("! ferrule uninstall --dry-run 2>&1").contains("default/vfio: the claim vfio"));

    for (name, parameters, cause) in [
        ("driver", json!({"driver": "../pci-stub"}), "claimDrivers"),
        ("vhost", json!({"addVhostMount": true}), "needVhostNet"),
        (
            "foreign",
            json!({"netAttachDefName": "a", "netAttachDefNamespace": "kube-system"}),
            "namespace isolation",
        ),
    ] {
        lab.apply(&claimant(&lab, name, "", with_parameters(parameters)));
        lab.control().until(&format!(
            "kubectl get events --field-selector involvedObject.name={name} | grep '{cause}'"
        ));
    }
    lab.apply(&[pod("no-claim", node, "vlan100", &[])]);
    lab.control().until("kubectl get events | grep 'give the pod a claim'");
    assert_all_came_back(&lab, &untouched);

    // A VF that the host takes leaves its slice, and no other slice is written.
    let versions =
        || lab.kubectl("get resourceslices -o jsonpath='{.items[*].metadata.resourceVersion}'");
    let before = versions();
    node.sh("ip link add br0 type bridge; ip link set pf1v0 master br0");
    await_published(&lab, 13);
    assert_eq!(
        versions().split(' ').zip(before.split(' ')).filter(|(now, then)| now != then).count(),
        1
    );
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn a_pool_moves_both_ways_while_pods_come_and_go() {
    let lab = Lab::cluster(1);
    let (node, untouched) = (lab.node(), cards(lab.node()));
    import(&lab, &["ferrule"]);
    // So few that the allocators would soon choose the same VF.
    let by = |allocator| {
        format!("--set 'pools[0].allocator={allocator},pools[0].selectors.pfNames={{pf0#0-2}}'")
    };
    let plain = |name| pod(name, node, "vlan100", &[(POOL, 1)]);
    let claiming =
        |name| lab.apply(&claimant(&lab, name, "vlan100", json!({"requests": any_vf()})));
    let have_their_own = |pods: [&str; 3]| {
        lab.wait_ready(&pods);
        assert_eq!(BTreeSet::from(pods.map(|pod| vfs_of(&lab, pod))).len(), 3);
    };
    install(&lab, &by("devicePlugin"), 0);
    lab.wait_allocatable(node, POOL, 3);
    lab.apply(&[plain("plain1"), plain("plain2")]);
    lab.wait_ready(&["plain1", "plain2"]);

    ["claim1", "claim2", "claim3"].into_iter().for_each(claiming);
    install(&lab, &by("dra"), 1);
    lab.wait_allocatable(node, POOL, 0);
    lab.delete_pods(&["plain1"]);
    await_published(&lab, 2);
    let running =
        "kubectl get pods --field-selector status.phase=Running -o name | grep claim | xargs";
    let two = lab.control().until(&format!("{running} | grep ' '")).replace("pod/", "");
    let (first, second) = two.split_once(' ').unwrap();
    have_their_own([first, second, "plain2"]);
    lab.delete_pods(&["plain2"]);
    have_their_own(["claim1", "claim2", "claim3"]);

    lab.apply(&[plain("plain3"), plain("plain4")]);
    install(&lab, &by("devicePlugin"), 0);
    lab.delete_pods(&["claim1", "claim2"]);
    have_their_own(["plain3", "plain4", "claim3"]);
    lab.wait_allocatable(node, POOL, 2);
    lab.delete_pods(&["claim3"]);
    lab.wait_allocatable(node, POOL, 3);
    node.until("[ ! -e /var/lib/kubelet/plugins_registry/sriovnetwork*-reg.sock ]");
    assert_all_came_back(&lab, &untouched);
    assert_eq!(
        lab.kubectl(
            "get events | grep -c 'FailedPrepare\\|FailedCreatePodSandBox\\|Admission' || true"
        ),
        "0"
    );
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn a_plain_request_is_served_by_dra_and_pods_outlive_restarts_and_a_reboot() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    lab.enable_gate("DRAExtendedResource");
    import(&lab, &["ferrule"]);
    // In 1.34 the scheduler turns to DRA only for a name that no device plugin has ever had on the node.
    install(&lab, "--set devicePlugin.resourcePrefix=example.com", 14);
    let vfio = |name| {
        let mut devices = with_parameters(json!({"driver": "vfio-pci"}));
        devices["requests"][0]["exactly"]["deviceClassName"] = json!(DRIVER);
        lab.apply(&claimant(&lab, name, "", devices));
        lab.wait_ready(&[name]);
    };
    lab.apply(&[pod("plain", node, "vlan100", &[("example.com/sriov", 1)])]);
    vfio("first");
    lab.wait_ready(&["plain"]);
    assert!(lab.get("pod/plain")["status"]["extendedResourceClaimStatus"].is_object());
    let work = || {
        lab.control().until(
            "kubectl exec plain -- sh -ec 'ip -4 address show net1 | grep 198.51.100.; test $PCIDEVICE_EXAMPLE_COM_SRIOV'
             kubectl exec first -- sh -ec 'true <>$(ls /dev/vfio/[0-9]*)'",
        );
    };
    work();

    node.sh("kill -KILL $(pgrep --exact sriovdp)");
    vfio("second");
    let slices = "kubectl get resourceslices -o jsonpath='{..metadata.uid}'";
    let before = lab.control().sh(slices);
    node.sh("systemctl restart kubelet");
    lab.control().until(&format!("[ \"$({slices})\" != '{before}' ]"));
    await_published(&lab, 14);
    lab.delete_pods(&["second"]);
    work();
    assert_eq!(lab.kubectl("get pods -o jsonpath='{..restartCount}'"), "0 0");

    node.reboot();
    lab.control().until("[ \"$(kubectl get pods -o jsonpath='{..restartCount}')\" = '1 1' ]");
    work();
    lab.kubectl("delete pods --all");
    assert_eq!(node.sh(&format!("ls /sys/class/net | grep -c '^pf.v'; {RECORDS}")), "14");
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn a_policys_vfs_change_driver_for_claims_and_stay_theirs_if_dra_is_turned_off() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    import(&lab, &["ferrule"]);
    let policies = |allocator| {
        let policy = |name, vfs, kind, driver| {
            json!({"resourceName": name, "allocator": allocator, "claimDrivers": [driver], "numVfs": 7,
                "nicSelector": {"pfNames": [vfs]}, "deviceType": kind})
        };
        let both = json!([
            policy("sriov", "pf0#0-0", "netdevice", "vfio-pci"),
            policy("dpdk", "pf0#1-1", "vfio-pci", "default"),
        ]);
        format!("--set-json 'pools=[],policies={both}'")
    };
    install(&lab, &policies("dra"), 2);
    let drivers = "for vf in 0 1; do basename $(readlink /sys/class/net/pf0/device/virtfn$vf/driver); done | xargs";
    assert_eq!(node.sh(drivers), "igbvf vfio-pci");

    let mut kernel = with_parameters(json!({"driver": "default"}));
    kernel["requests"][0]["exactly"]["deviceClassName"] = json!("dpdk.intel.com");
    let mut watcher = json!({"requests": any_vf()});
    watcher["requests"][0]["exactly"]["adminAccess"] = json!(true);
    lab.kubectl("label namespace default resource.kubernetes.io/admin-access=true");
    lab.apply(&claimant(&lab, "vfio", "", with_parameters(json!({"driver": "vfio-pci"}))));
    lab.apply(&claimant(&lab, "kernel", "", kernel));
    lab.wait_ready(&["vfio", "kernel"]);
    lab.apply(&claimant(&lab, "watcher", "", watcher));
    lab.wait_ready(&["watcher"]);
    assert_eq!(vfs_of(&lab, "watcher"), "");
    lab.kubectl("label namespace default resource.kubernetes.io/admin-access-");

    // A new process has not seen these VFs as their policies want them.
    node.sh("kill -KILL $(pgrep --exact sriovdp)");
    node.until("curl -sf 127.0.0.1:9472/readyz");
    assert_eq!(node.sh(drivers), "vfio-pci igbvf");
    assert_finds(&doctor(node, ""), "policies", &[]);
    await_published(&lab, 2);
    lab.delete_pods(&["kernel", "watcher"]);
    assert_eq!(node.sh(drivers), "vfio-pci vfio-pci");

    // As a token that is bound to no node.
    let as_ferrule = "--as system:serviceaccount:kube-system:ferrule";
    let refusal = lab.control().run(&format!("kubectl {as_ferrule} delete resourceslices --all"));
    assert!(refusal.stderr.contains("of its own node"), "{}", refusal.stderr);

    let log = "kubectl -n kube-system logs ds/ferrule -c device-plugin";
    lab.control().sh(&format!(
        "helm upgrade ferrule {} -n kube-system {}",
        deploy("chart"),
        policies("devicePlugin")
    ));
    lab.control().until(&format!("{log} | grep 'set dra.enabled'"));
    lab.control().until(&format!("{log} | grep 'the claim default/vfio holds it'"));
    lab.delete_pods(&["vfio"]);
    assert_eq!(node.sh(drivers), "igbvf vfio-pci");
    install(&lab, &policies("devicePlugin"), 0);
    lab.wait_allocatable(node, POOL, 1);
}
