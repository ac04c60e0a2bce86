//! What version 0.1.0 promised: its public items, and the files that it left on nodes.

use std::fmt::{Debug, Display};
use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ferrule_cni::{AddResult, ContainerId, Error, IfName, Plugin};
use ferrule_multus::{
    DEFAULT_NETWORK_ANNOTATION, Delegate, Device, Multus, NETWORK_STATUS_ANNOTATION,
    NETWORKS_ANNOTATION, Record, Selection, Store, parse_networks,
};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::node::Node;
use crate::server::{Server, pod};

/// Version 1 of each stored format, with `<…>` for what differs from node to node.
const SAMPLES: [(&str, &str); 3] = [
    ("pod", include_str!("../samples/v1/pod")),
    ("results/cluster-pod-eth0", include_str!("../samples/v1/results/cluster-pod-eth0")),
    ("results/fast-pod-data0", include_str!("../samples/v1/results/fast-pod-data0")),
];
const ARGS: &str = "K8S_POD_NAMESPACE=ns;K8S_POD_NAME=pod;K8S_POD_UID=u";

fn sample_on(node: &Node, sample: &str) -> String {
    sample
        .trim_end()
        .replace("<node>", node.path("").to_str().unwrap().trim_end_matches('/'))
        .replace("<boot>", &ferrule_cni::files::boot_id().unwrap())
        .replace("\"<inode>\"", &node.path("netns").metadata().unwrap().ino().to_string())
}

fn node_with_samples() -> Node {
    let node = Node::new();
    for (name, sample) in SAMPLES {
        node.write(&format!("state/{name}"), sample_on(&node, sample));
    }
    node
}

#[test]
fn add_still_writes_the_samples() {
    let node = Node::new();
    let entry =
        json!({"PodUID": "u", "ResourceName": "a.io/vf", "DeviceIDs": {"0": ["0000:03:02.0"]}});
    let checkpoint = json!({"Data": {"PodDeviceEntries": [entry]}});
    node.write("kubelet/device-plugins/kubelet_internal_checkpoint", checkpoint);
    let pod = pod(r#"[{"name": "fast", "interface": "data0", "mac": "02:00:00:00:00:01"}]"#);
    let definition = json!({
        "metadata": {"name": "fast", "annotations": {"k8s.v1.cni.cncf.io/resourceName": "a.io/vf"}},
        "spec": {"config": r#"{"cniVersion": "0.4.0", "plugins": [{"type": "keep"}]}"#},
    });
    let server = Server::start(move |request| {
        (200, if request.contains("definitions/fast") { &definition } else { &pod }.clone())
    });
    node.call("ADD", ARGS, &node.config_for(&server, json!({}))).unwrap();
    for (name, sample) in SAMPLES {
        let written = fs::read_to_string(node.path("state").join(name)).unwrap();
        assert_eq!(written, sample_on(&node, sample), "{name}");
    }
}

#[test]
fn del_undoes_the_samples() {
    let node = node_with_samples();
    node.noting("keep", r#"echo "$CNI_IFNAME" >>"${0%/*}/calls""#);
    node.call("DEL", "", &node.config(json!({"delegates": []}))).unwrap();
    assert_eq!(node.calls(), "DEL keep, data0, DEL keep, eth0");
    assert_eq!(Store::new(node.path("state")).records(), Ok(Vec::new()));
}

#[test]
fn the_library_reads_the_samples() {
    let node = node_with_samples();
    let store = Store::new(node.path("state"));
    let records: Result<Vec<Record>, Error> = store.records();
    let [record] = &records.unwrap()[..] else { panic!("not one record") };
    let (container, delegates): (&ContainerId, &Vec<Delegate>) =
        (&record.container_id, &record.delegates);
    assert_eq!((container.as_str(), record.damaged), ("pod", false));
    assert_eq!((record.pod(), record.pod_uid()), (Some(("ns", "pod")), Some("u")));
    let netns: [Option<&Path>; 2] = [record.netns(), record.live_netns()];
    assert_eq!(netns, [Some(node.path("netns").as_path()); 2]);
    assert!(!record.is_from_earlier_boot());

    let Delegate { name, ifname, device, .. } = &delegates[1];
    let (name, ifname): (&String, &IfName) = (name, ifname);
    assert_eq!((name.as_str(), ifname.as_str()), ("ns/fast", "data0"));
    assert_eq!(*device, Some(Device { id: "0000:03:02.0".into(), resource: "a.io/vf".into() }));
    assert_eq!(delegates[1].to_string(), r#"network "ns/fast" (data0, device 0000:03:02.0)"#);
    let result: Option<AddResult> = store.result(container, &delegates[1]);
    assert_eq!(result.unwrap().ips[0].address.to_string(), "192.0.2.5/24");
}

#[tokio::test]
async fn the_library_releases_the_samples() {
    for (spared, calls) in [(None, "DEL keep, DEL keep"), (Some("eth0"), "DEL keep")] {
        let node = node_with_samples();
        node.noting("keep", "");
        let store = Store::new(node.path("state"));
        let record = store.records().unwrap().remove(0);
        let path: &[PathBuf] = &[];
        let released: Result<(), Error> = match spared {
            None => store.release(record, path).await,
            Some(ifname) => store.release_except(record, ifname, path).await,
        };
        assert_eq!((released, node.calls().as_str()), (Ok(()), calls));
        assert_eq!(store.records(), Ok(Vec::new()));
    }
}

#[test]
fn annotations_keep_their_names_and_their_parser() {
    assert_eq!(NETWORKS_ANNOTATION, "k8s.v1.cni.cncf.io/networks");
    assert_eq!(NETWORK_STATUS_ANNOTATION, "k8s.v1.cni.cncf.io/network-status");
    assert_eq!(DEFAULT_NETWORK_ANNOTATION, "v1.multus-cni.io/default-network");
    let parse: fn(&str, &str) -> Result<Vec<Selection>, Error> = parse_networks;
    let text = json!([{"name": "a", "interface": "net7", "default-route": ["192.0.2.1"]}]);
    let Selection { name, namespace, interface, default_route, .. } =
        parse(&text.to_string(), "ns").unwrap().remove(0);
    let fields: (String, String, Option<IfName>, Option<Vec<IpAddr>>) =
        (name, namespace, interface, default_route);
    let gateways = vec![IpAddr::from([192, 0, 2, 1])];
    assert_eq!(fields, ("a".into(), "ns".into(), "net7".parse().ok(), Some(gateways)));
}

/// The types keep their traits, or this does not compile.
const _: () = {
    const fn plugin<T: Plugin + Debug + Copy>(_: T) {}
    const fn data<T: Debug + Clone + Eq + Send + Sync>() {}
    const fn shown<T: Display>() {}
    const fn made<T: Default + Debug + Clone>() {}
    const fn parsed<T: DeserializeOwned>() {}
    plugin(Multus);
    data::<(Record, Delegate, Device, Selection)>();
    shown::<Delegate>();
    shown::<Selection>();
    made::<(Store, Selection)>();
    parsed::<Selection>();
};
