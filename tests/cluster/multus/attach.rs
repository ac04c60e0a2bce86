//! What delegates are given, and what the cluster is told.

use ferrule_lab::{Lab, nad};
use serde_json::{Value, json};

use crate::rig::*;

#[test]
#[ignore = "needs the lab: make test"]
fn every_request_reaches_its_plugins_and_the_status() {
    let lab = Lab::api();
    let rig = Rig::native(&lab);
    let capabilities = json!({"mac": true, "ips": true, "infinibandGUID": true, "deviceID": true, "CNIDeviceInfoFile": true});
    let list = json!({"cniVersion": "0.4.0", "plugins": [
        {"type": "scripted", "capabilities": capabilities, "args": {"cni": {"kept": 1, "both": "nad"}}, "own": [null]},
        {"type": "chained", "capabilities": {"portMappings": true, "bandwidth": true}},
    ]});
    let networks = json!([
        {"name": "list", "interface": "data7", "mac": "02-00-00-AB-CD-EF", "ips": ["198.51.100.17/24"],
         "infiniband-guid": "02:00:00:00:00:00:00:01", "cni-args": {"both": "pod"}, "bandwidth": {"ingressRate": 8},
         "portMappings": [{"hostPort": 81, "containerPort": 80}]},
        {"name": "list"},
        {"name": "old", "namespace": "kube-public", "ips": ["203.0.113.9"], "bandwidth": {"egressRate": 8}, "macs": "x"},
    ]);
    lab.apply(&[
        nad("list", Some("example.com/vf"), &list),
        in_namespace("kube-public", nad("old", None, &scripted("own-name", "0.2.0"))),
        idle_pod("web", networks),
    ]);
    give_devices(&lab, &rig, "web", &["0000:03:02.1", "0000:03:02.0"]);
    let info = json!({"type": "pci", "version": "1.1.0", "pci": {"pci-address": "0000:03:02.0"}});
    rig.write("devinfo/dp/example.com-vf-0000:03:02.0-device.json", &info);
    rig.write("on.ADD.net3", r#"echo '{"ip4": {"ip": "203.0.113.3/24"}}'; exit"#);
    // As the kubelet does, which makes the first write of the status conflict.
    let kubeconfig = rig.sh("echo $KUBECONFIG");
    rig.write("on.ADD.eth0", format!("KUBECONFIG={kubeconfig} kubectl annotate pod web other=kept --cache-dir $work/cache >&2"));
    let mut cluster = scripted("cluster", "1.1.0");
    cluster["capabilities"] = json!({"portMappings": true, "cgroupPath": true});
    let rig = rig.with(json!({
        "cniVersion": "0.3.1",
        "delegates": [cluster],
        "runtimeConfig": {"cgroupPath": "/pod", "portMappings": [{"HostPort": 90, "ContainerPort": 9, "Protocol": "udp", "HostIP": ""}]},
        "logLevel": "Verbose",
        "logFile": "/run/work/log/multus.log",
    }));

    let result = rig.ok("ADD", "web");
    assert_eq!(result["cniVersion"], "0.3.1");
    assert_eq!(
        result["ips"],
        json!([{"version": "4", "address": "198.51.100.10/24", "interface": 0}])
    );

    let calls = rig.calls();
    assert_eq!(trace(&calls), "ADD eth0, ADD data7, ADD data7, ADD net2, ADD net2, ADD net3");
    assert_eq!(
        calls[0]["config"]["runtimeConfig"],
        json!({"cgroupPath": "/pod", "portMappings": [{"hostPort": 90, "containerPort": 9, "protocol": "udp"}]})
    );
    assert_eq!(
        calls[1]["config"],
        json!({
            "cniVersion": "0.4.0", "name": "list", "type": "scripted", "capabilities": capabilities, "own": [null],
            "deviceID": "0000:03:02.0", "pciBusID": "0000:03:02.0", "args": {"cni": {"kept": 1, "both": "pod"}},
            "runtimeConfig": {
                "mac": "02:00:00:ab:cd:ef", "ips": ["198.51.100.17/24"], "infinibandGUID": "02:00:00:00:00:00:00:01",
                "deviceID": "0000:03:02.0", "CNIDeviceInfoFile": "/run/work/devinfo/cni/default-list-web_data7",
            },
        })
    );
    let base = "IgnoreUnknown=true;K8S_POD_NAMESPACE=default;K8S_POD_NAME=web";
    assert_eq!(calls[1]["args"], format!("{base};MAC=02:00:00:ab:cd:ef;IP=198.51.100.17/24"));
    let chained = &calls[2]["config"];
    assert_eq!(
        chained["prevResult"]["ips"],
        json!([{"version": "4", "address": "198.51.100.17/24", "interface": 0}])
    );
    assert_eq!(
        chained["runtimeConfig"]["portMappings"],
        json!([{"hostPort": 81, "containerPort": 80, "protocol": "tcp"}])
    );
    assert_eq!(chained["runtimeConfig"]["bandwidth"]["ingressRate"], 8);
    assert_eq!(
        (text(&calls[3]["args"]), text(&calls[3]["config"]["deviceID"])),
        (base, "0000:03:02.1")
    );
    assert_eq!(calls[5]["config"], scripted("own-name", "0.2.0"));

    assert_eq!(
        lab.network_status("web"),
        json!([
            {"name": "cluster", "interface": "eth0", "ips": ["198.51.100.10"], "default": true, "dns": {}},
            {"name": "default/list", "interface": "data7", "ips": ["198.51.100.17"], "dns": {}, "device-info": info},
            {"name": "default/list", "interface": "net2", "ips": ["198.51.100.12"], "dns": {}},
            {"name": "kube-public/old", "ips": ["203.0.113.3"], "dns": {}},
        ])
    );
    let pod = lab.get("pod/web");
    assert_eq!(
        (text(&pod["metadata"]["annotations"]["other"]), text(&pod["status"]["phase"])),
        ("kept", "Pending")
    );
    let events = events(&lab, "web");
    assert_eq!(events[0], "AddedInterface: Add data7 [198.51.100.17/24] from default/list");
    let ignored: Vec<_> =
        events.iter().filter(|event| event.starts_with("IgnoredRequest")).collect();
    assert_eq!((events.len(), ignored.len()), (7, 3), "{events:#?}");
    for part in ["did you mean \"mac\"", "did not get 203.0.113.9", "bandwidth has no effect"] {
        assert!(ignored.iter().any(|event| event.contains(part)), "{part} in {ignored:#?}");
    }
    rig.sh(r#"grep -E 'pod default/web: ADD network "default/list" \(net2, device 0000:03:02.1\) took [0-9.]+ ms' log/multus.log"#);

    // DEL replays what ADD recorded, and gives a result only to the versions that take one.
    rig.offline().with(json!({"runtimeConfig": null})).ok("DEL", "web");
    let undone = rig.calls();
    assert_eq!(trace(&undone), "DEL net3, DEL net2, DEL net2, DEL data7, DEL data7, DEL eth0");
    assert_eq!(undone[0]["config"], calls[5]["config"]);
    assert_eq!(undone[3]["config"], *chained);
    assert_eq!(undone[5]["config"]["runtimeConfig"], calls[0]["config"]["runtimeConfig"]);
    rig.assert_nothing_left();
}

#[test]
#[ignore = "needs the lab: make test"]
fn networks_come_from_definitions_files_and_folders() {
    let lab = Lab::api();
    let rig = Rig::native(&lab);
    let mut empty = nad("on-disk", None, &Value::Null);
    empty.as_object_mut().unwrap().remove("spec");
    let mut mirror =
        annotated(idle_pod("static", ""), "kubernetes.io/config.mirror", "uid-on-node");
    mirror["spec"]["nodeName"] = json!("elsewhere");
    lab.apply(&[
        in_namespace("kube-system", nad("primary", None, &scripted("from-api", "1.0.0"))),
        in_namespace("kube-system", nad("other", None, &scripted("replaced", "1.0.0"))),
        empty,
        idle_pod("plain", ""),
        idle_pod("file", "on-disk"),
        annotated(idle_pod("swapped", "on-disk@data5"), DEFAULT_NETWORK, "other"),
        mirror,
    ]);
    rig.write("conf/00-broken.conf", "{");
    rig.write(
        "conf/a.conflist",
        json!({"cniVersion": "1.0.0", "name": "on-disk", "plugins": [{"type": "scripted"}]}),
    );
    rig.write("net.d/00-multus.conf", &rig.config);
    rig.write(
        "net.d/10-a.conflist",
        json!({"cniVersion": "1.0.0", "name": "listed", "plugins": [{"type": "scripted"}]}),
    );
    rig.write("net.d/listed/drop-in.conf", json!({"type": "chained"}));
    rig.write("net.d/aux/one.conf", json!({"type": "chained"}));

    let attached = |rig: &Rig, pod: &str| {
        rig.ok("ADD", pod);
        let calls = rig.calls();
        rig.offline().ok("DEL", pod);
        assert_eq!(rig.calls().len(), calls.len());
        let step =
            |call: &Value| format!("{}@{}", text(&call["config"]["name"]), text(&call["ifname"]));
        calls.iter().map(step).collect::<Vec<_>>().join(" ")
    };
    let named =
        rig.with(json!({"clusterNetwork": "primary", "defaultNetworks": ["other", "on-disk"]}));
    assert_eq!(attached(&named, "file"), "from-api@eth0 replaced@net1 on-disk@net2 on-disk@net3");
    assert_eq!(
        column(&lab.network_status("file"), "name"),
        json!(["kube-system/primary", "kube-system/other", "on-disk", "default/on-disk"])
    );
    assert_eq!(
        attached(&named.with(json!({"systemNamespaces": ["default"]})), "plain"),
        "from-api@eth0"
    );
    assert_eq!(
        attached(&rig.with(json!({"namespaceIsolation": true})), "swapped"),
        "replaced@eth0 on-disk@data5"
    );
    assert_eq!(
        attached(&rig.with(json!({"clusterNetwork": "/run/work/net.d"})), "plain"),
        "listed@eth0"
    );
    let chains =
        json!({"clusterNetwork": "/run/work/net.d/10-a.conflist", "auxiliaryCNIChainName": "aux"});
    assert_eq!(attached(&rig.with(chains), "plain"), "listed@eth0 listed@eth0 aux@net1");
    assert_eq!(column(&lab.network_status("plain"), "name"), json!(["listed"]));
    assert_eq!(attached(&rig.with(json!({"kubeconfig": ""})), "no-such-pod"), "cluster@eth0");
    assert_eq!(
        attached(&Rig { args: ";K8S_POD_UID=uid-on-node".into(), ..rig.clone() }, "static"),
        "cluster@eth0"
    );
    rig.assert_nothing_left();
}
