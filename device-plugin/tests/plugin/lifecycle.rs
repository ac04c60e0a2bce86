//! Starting, registering, reloading and stopping.

use std::fs;
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};

use ferrule_kubelet::device_plugin::registration_server::{Registration, RegistrationServer};
use ferrule_kubelet::device_plugin::{Empty, RegisterRequest};
use ferrule_kubelet::plugin_registration::registration_client::RegistrationClient;
use ferrule_kubelet::plugin_registration::{self, RegistrationStatus};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::net::UnixListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::Server;
use tonic::{Request, Response, Status};

use crate::rig::{Pool, Rig, free_address, http_get, until};

const VF0: &str = "0000:11:00.0";
const VF1: &str = "0000:11:00.1";
const SOCKET: &str = "k/plugins_registry/intel.com_a.sock";

#[test]
fn a_start_that_cannot_work_fails_in_one_line_and_leaves_nothing() {
    let rig = Rig::with_one_pool();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    rig.write("torn.json", "{\n  \"resourceList\": [");
    rig.write(
        "typo.json",
        r#"{"resourceList":[{"resourceName":"a","selectors":{"driver":["iavf"]}}]}"#,
    );
    rig.write("huge.json", &" ".repeat(2 << 20));
    for (flags, expected) in [
        ("-config-file none.json", "cannot read none.json: No such file"),
        ("-config-file torn.json", "torn.json: invalid JSON: EOF while parsing a list at line 2"),
        (
            "-config-file typo.json",
            r#"(intel.com/a): selectors: unknown key "driver"; did you mean "drivers"?"#,
        ),
        ("-config-file huge.json", "larger than the limit"),
        ("-sysfs-root nowhere", "nowhere is not sysfs"),
        (&format!("-listen {}", taken.local_addr().unwrap()), "Address already in use"),
    ] {
        let output = rig.run(flags);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
        assert!(message.contains(expected), "{message}");
        assert!(rig.list("info").is_empty() && rig.list("k/plugins_registry").is_empty());
    }
}

#[tokio::test]
async fn the_watcher_is_told_the_hosts_path_and_may_refuse() {
    let rig = Rig::with_one_pool();
    let _plugin = rig.start("-kubelet-host-dir /data/kubelet");
    let mut watcher = RegistrationClient::new(rig.dial(SOCKET).await);
    let info = watcher.get_info(plugin_registration::Empty {}).await.unwrap().into_inner();
    assert_eq!((&*info.r#type, &*info.name), ("DevicePlugin", "intel.com/a"));
    assert_eq!(info.endpoint, "/data/kubelet/plugins_registry/intel.com_a.sock");

    let refusal = RegistrationStatus { plugin_registered: false, error: "not now".into() };
    watcher.notify_registration_status(refusal).await.unwrap();
    rig.logs("intel.com/a: the kubelet refused it: not now; retrying").await;
    assert_eq!(rig.pool("a").await.next_ids().await, [VF0, VF1]);
}

/// Refuses the first registration and passes on the others.
struct Kubelet(AtomicBool, mpsc::UnboundedSender<RegisterRequest>);

#[tonic::async_trait]
impl Registration for Kubelet {
    async fn register(&self, request: Request<RegisterRequest>) -> Result<Response<Empty>, Status> {
        if !self.0.swap(true, Ordering::Relaxed) {
            return Err(Status::unknown("not now"));
        }
        self.1.send(request.into_inner()).unwrap();
        Ok(Response::new(Empty {}))
    }
}

#[tokio::test]
async fn direct_registration_outlasts_an_absent_a_refusing_and_a_lost_kubelet() {
    let rig = Rig::with_one_pool();
    fs::remove_dir(rig.path("k/plugins_registry")).unwrap();
    // The longest name that Kubernetes allows does not fit in a socket's path.
    let name = "n".repeat(63);
    rig.configure(
        json!([{"resourceName": name, "resourcePrefix": "networks.example.com", "selectors": {}}]),
    );
    let _plugin = rig.start("");
    rig.logs("cannot connect to k/device-plugins/kubelet.sock").await;

    let (sender, mut requests) = mpsc::unbounded_channel();
    let incoming = UnixListenerStream::new(
        UnixListener::bind(rig.path("k/device-plugins/kubelet.sock")).unwrap(),
    );
    let kubelet = RegistrationServer::new(Kubelet(AtomicBool::new(false), sender));
    tokio::spawn(Server::builder().serve_with_incoming(kubelet, incoming));
    for _ in 0..2 {
        let request = until("a registration", async || requests.try_recv().ok()).await;
        assert_eq!(
            (&*request.version, request.resource_name),
            ("v1beta1", format!("networks.example.com/{name}"))
        );
        let mut pool =
            Pool::watch(rig.dial(&format!("k/device-plugins/{}", request.endpoint)).await).await;
        assert_eq!(pool.next_ids().await, [VF0, VF1]);
    }
}

#[tokio::test]
async fn a_held_vf_changes_pool_only_when_its_pod_is_gone_even_across_a_restart() {
    let rig = Rig::with_one_pool();
    let plugin = rig.start("");
    let mut a = rig.pool("a").await;
    assert_eq!(a.next_ids().await, [VF0, VF1]);
    // The kubelet has not recorded this yet.
    a.allocate(&[VF0]).await.unwrap();

    rig.configure(json!([{"resourceName": "b", "selectors": {}}]));
    assert_eq!(a.next().await, Some(vec![]));
    assert_eq!(rig.pool("b").await.next_ids().await, [VF1]);
    let files =
        [format!("intel.com-a-{VF0}-device.json"), format!("intel.com-b-{VF1}-device.json")];
    assert_eq!(rig.list("info"), files);
    plugin.stop().await;
    assert!(rig.list("k/plugins_registry").is_empty());

    rig.write("k/device-plugins/kubelet_internal_checkpoint", "{\"Data\":");
    let _plugin = rig.start("");
    let mut b = rig.pool("b").await;
    assert_eq!(b.next_ids().await, [VF1]);
    rig.hold("intel.com/a", &[VF0]);
    rig.logs("waits to join intel.com/b: a pod holds it through intel.com/a").await;
    assert_eq!(rig.list("info"), files);
    rig.hold("intel.com/a", &[]);
    assert_eq!(b.next_ids().await, [VF0, VF1]);
    assert_eq!(rig.list("info"), [VF0, VF1].map(|id| format!("intel.com-b-{id}-device.json")));
}

#[tokio::test]
async fn a_renamed_pools_endpoint_stays_until_its_last_holder_is_gone() {
    let rig = Rig::with_one_pool();
    let plugin = rig.start("");
    assert_eq!(rig.pool("a").await.next_ids().await, [VF0, VF1]);
    rig.hold("intel.com/a", &[VF0]);
    rig.configure(json!([{"resourceName": "b", "selectors": {}}]));
    assert_eq!(rig.pool("b").await.next_ids().await, [VF1]);
    assert_eq!(rig.pool("a").await.next_ids().await, [""; 0]);
    plugin.stop().await;
    let _plugin = rig.start("");
    assert_eq!(rig.pool("a").await.next_ids().await, [""; 0]);
    rig.hold("intel.com/a", &[]);
    until("the old socket to go", async || (!rig.path(SOCKET).exists()).then_some(())).await;
}

#[tokio::test]
async fn fixed_pools_take_no_new_config_or_device_until_a_restart() {
    let rig = Rig::with_one_pool();
    let plugin = rig.start("-fixed-pools");
    let mut pool = rig.pool("a").await;
    assert_eq!(pool.next_ids().await, [VF0, VF1]);
    rig.add_ice(2, 1);
    rig.configure(json!([{"resourceName": "b", "selectors": {}}]));
    // A device that goes is still withdrawn, which shows that the plugin has looked again.
    fs::remove_file(rig.path(&format!("sys/bus/pci/devices/{VF1}"))).unwrap();
    plugin.signal(Signal::HUP);
    assert_eq!(pool.next_ids().await, [VF0]);
    plugin.stop().await;
    let _plugin = rig.start("-fixed-pools");
    assert_eq!(rig.pool("b").await.next_ids().await, [VF0, "0000:21:00.0"]);
}

#[tokio::test]
async fn the_device_plugins_folder_can_lie_outside_the_kubelets_root() {
    let rig = Rig::with_one_pool();
    fs::rename(rig.path("k/device-plugins"), rig.path("fixed")).unwrap();
    fs::remove_dir(rig.path("k/plugins_registry")).unwrap();
    let _plugin = rig.start("-device-plugins-dir fixed");
    rig.logs("cannot connect to fixed/kubelet.sock").await;
}

#[tokio::test]
async fn with_the_checkpoint_alone_a_stalled_pool_names_the_fix_and_prompts_the_kubelet() {
    let rig = Rig::with_one_pool();
    rig.hold("intel.com/old", &[VF0, VF1]);
    let _plugin = rig.start("-rescan-seconds 1");
    let mut a = rig.pool("a").await;
    rig.logs("intel.com/old, or a deleted one did; mount the kubelet's pod-resources folder").await;
    // Each list makes the kubelet write its checkpoint.
    assert_eq!((a.next().await, a.next().await), (Some(vec![]), Some(vec![])));
    rig.hold("intel.com/old", &[]);
    until("both VFs", async || (a.next_ids().await == [VF0, VF1]).then_some(())).await;
}

#[tokio::test]
async fn a_held_vf_stays_in_a_cdi_spec_when_its_pool_loses_it_across_a_restart() {
    let pool = |name, selectors| json!({"resourceName": name, "selectors": selectors});
    let second = || json!({"pciAddresses": [VF1]});
    for (pools, offers_the_second, after_release) in [
        (json!([pool("b", json!({}))]), "b", json!({"b": [VF0, VF1]})),
        (json!([pool("a", second()), pool("b", json!({}))]), "a", json!({"a": [VF1], "b": [VF0]})),
        (json!([pool("a", second())]), "a", json!({"a": [VF1]})),
    ] {
        let rig = Rig::new();
        for (vf, group) in rig.add_ice(1, 2).into_iter().zip(70..) {
            vf.without("net").driver("vfio-pci").iommu_group(group);
        }
        // Each spec's entries, by its pool.
        let specs = || {
            let names = rig.list("cdi").into_iter().filter_map(|file| {
                let name = file.strip_prefix("sriov-dp-intel.com-net-pci-")?.replace(".yaml", "");
                let text = fs::read(rig.path("cdi").join(&file)).ok()?;
                let spec: Value = serde_json::from_slice(&text).unwrap();
                Some((name, spec["devices"].as_array().unwrap().clone()))
            });
            names.collect::<Vec<_>>()
        };
        let entries = || {
            let mut all: Vec<_> = specs().into_iter().flat_map(|(_, entries)| entries).collect();
            all.sort_by_key(|entry| entry["name"].to_string());
            all
        };
        rig.write("dev/vhost-net", "");
        rig.write("dev/net/tun", "");
        rig.configure(json!([pool("a", json!({"needVhostNet": true}))]));
        let plugin = rig.start("-use-cdi");
        assert_eq!(rig.pool("a").await.next_ids().await, [VF0, VF1]);
        rig.hold("intel.com/a", &[VF0]);
        let held = entries().remove(0);
        assert_eq!(held["containerEdits"]["deviceNodes"].as_array().unwrap().len(), 4);
        plugin.stop().await;

        rig.configure(pools);
        let plugin = rig.start("-use-cdi");
        assert_eq!(rig.pool(offers_the_second).await.next_ids().await, [VF1]);
        let now = entries();
        assert_eq!((now.len(), &now[0], &now[1]["name"]), (2, &held, &json!(VF1)));

        rig.hold("intel.com/a", &[]);
        plugin.signal(Signal::HUP);
        let names = |(pool, entries): (String, Vec<Value>)| {
            (pool, Value::from_iter(entries.iter().map(|entry| entry["name"].clone())))
        };
        let is_settled = || Value::from_iter(specs().into_iter().map(names)) == after_release;
        until("the specs to follow", async || is_settled().then_some(())).await;
    }
}

#[tokio::test]
async fn a_successor_takes_the_socket_and_keeps_it() {
    let rig = Rig::with_one_pool();
    let first = rig.start("");
    let mut old = rig.pool("a").await;
    old.next().await;
    let _second = rig.start("");
    assert_eq!(old.next().await, None);
    rig.logs("another process serves").await;
    let mut new = rig.pool("a").await;
    first.stop().await;
    assert_eq!(new.next_ids().await, [VF0, VF1]);
    assert!(rig.path(SOCKET).exists());
}

#[tokio::test]
async fn probes_and_metrics_tell_of_the_kubelet_and_of_bad_configs() {
    let rig = Rig::with_one_pool();
    let address = free_address();
    let plugin = rig.start(&format!("-listen {address} -log_dir {}", rig.path("logs").display()));
    let get = |path| http_get(address, path);
    let shows =
        async |path, text| until(text, async || get(path).contains(text).then_some(())).await;
    rig.dial(SOCKET).await;
    shows("/healthz", "200 OK").await;
    shows("/readyz", "the kubelet is not watching intel.com/a").await;
    let mut a = rig.pool("a").await;
    a.allocate(&[VF0]).await.unwrap();
    a.allocate(&["none"]).await.unwrap_err();
    shows("/readyz", "200 OK").await;

    fs::write(rig.path("etc/config.json"), "{").unwrap();
    shows("/metrics", "sriovdp_config_stale 1\n").await;
    assert!(
        rig.read("logs/sriovdp.log")
            .contains("[error] sriovdp: keeping the last good config: etc/config.json")
    );
    rig.configure(json!([{"resourceName": "a", "selectors": {"pfName": "x"}}, {"resourceName": "b", "selectors": {}}]));
    shows("/metrics", "sriovdp_config_bad_pools 1\n").await;
    let metrics = get("/metrics");
    for line in [
        r#"sriovdp_devices{resource="intel.com/a",state="healthy"} 2"#,
        r#"sriovdp_devices{resource="intel.com/b",state="healthy"} 0"#,
        r#"sriovdp_registered{resource="intel.com/a"} 1"#,
        r#"sriovdp_allocations_total{resource="intel.com/a",result="ok"} 1"#,
        r#"sriovdp_allocations_total{resource="intel.com/a",result="error"} 1"#,
        r#"sriovdp_config_reloads_total{result="ok"} 1"#,
        "sriovdp_config_stale 0",
    ] {
        assert!(metrics.lines().any(|sample| sample == line), "no {line} in {metrics}");
    }

    // Neither reload disturbed the kubelet: its second list is the one for the new card.
    rig.add_ice(2, 1);
    plugin.signal(Signal::HUP);
    assert_eq!((a.next_ids().await.len(), a.next_ids().await.len()), (2, 3));
}
