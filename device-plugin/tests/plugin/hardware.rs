//! What containers get from cards that the lab does not have.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ferrule_kubelet::device_plugin::{ContainerAllocation, ContainerPreference, PreferenceRequest};
use serde_json::{Value, json};

use crate::rig::Rig;

fn host_paths(allocation: &ContainerAllocation) -> Vec<&str> {
    assert!(allocation.devices.iter().all(|node| node.permissions == "rw"));
    allocation.devices.iter().map(|node| &*node.host_path).collect()
}

#[tokio::test]
async fn an_e810_hands_out_vfio_uio_and_vhost_nodes_with_upstreams_variables() {
    let rig = Rig::new();
    let vfs = rig.add_ice(1, 4);
    let vfio =
        |n: usize, group| vfs[n].clone().without("net").driver("vfio-pci").iommu_group(group);
    vfio(0, 70);
    vfio(1, 71).attribute("iommu_group/name", "vfio-noiommu");
    vfs[2]
        .clone()
        .without("net")
        .driver("uio_pci_generic")
        .attribute("uio/uio3/name", "uio_pci_generic");
    rig.write("dev/vhost-net", "");
    rig.write("dev/net/tun", "");
    rig.configure(json!([
        {
            "resourceName": "dpdk-a",
            "selectors": {"drivers": ["vfio-pci"], "needVhostNet": true},
            "additionalInfo": {"*": {"z": "<&>", "token": "all"}, "0000:11:00.1": {"token": "one"}},
        },
        {"resourceName": "rest", "selectors": {}, "excludeTopology": true},
    ]));
    let _plugin = rig.start("");

    let mut rest = rig.pool("rest").await;
    assert!(rest.next().await.unwrap().iter().all(|device| device.topology.is_none()));
    let uio = rest.allocate(&["0000:11:00.2"]).await.unwrap();
    assert!(
        uio.envs["PCIDEVICE_INTEL_COM_REST_INFO"].ends_with(r#""uio":{"mount":"/dev/uio3"}}}"#)
    );
    assert_eq!(host_paths(&uio), ["/dev/uio3"]);

    let stranger = rest.allocate(&["0000:11:00.0"]).await.unwrap_err();
    assert_eq!(
        stranger.message(),
        "intel.com/rest: cannot allocate 0000:11:00.0: it is not in this pool"
    );
    vfs[3].clone().unplug();
    let vanished = rest.allocate(&["0000:11:00.3"]).await.unwrap_err();
    assert!(vanished.message().ends_with("it has just been removed or rebound"));
    assert_eq!(rest.next_ids().await, ["0000:11:00.2"]);

    // Only now, since the scan that this sets off would race with the unplugging above.
    let mut dpdk = rig.pool("dpdk-a").await;
    assert_eq!(dpdk.next().await.unwrap()[0].topology.as_ref().unwrap().nodes[0].id, 1);
    // No event tells of this, and the answer is right nonetheless.
    vfs[0].clone().iommu_group(80);
    let both = dpdk.allocate(&["0000:11:00.1", "0000:11:00.0"]).await.unwrap();
    assert_eq!(both.envs["PCIDEVICE_INTEL_COM_DPDK-A"], "0000:11:00.1,0000:11:00.0");
    let vhost = r#""vhost":{"net-mount":"/dev/vhost-net","tun-mount":"/dev/net/tun"}"#;
    let entry = |id, token, group| {
        format!(
            r#""{id}":{{"extra":{{"token":"{token}","z":"\u003c\u0026\u003e"}},"generic":{{"deviceID":"{id}"}},"vfio":{{"dev-mount":"/dev/vfio/{group}","mount":"/dev/vfio/vfio"}},{vhost}}}"#
        )
    };
    assert_eq!(
        both.envs["PCIDEVICE_INTEL_COM_DPDK-A_INFO"],
        format!("{{{},{}}}", entry("0000:11:00.0", "all", 80), entry("0000:11:00.1", "one", 71))
    );
    assert_eq!(
        host_paths(&both),
        [
            "/dev/vfio/vfio",
            "/dev/vfio/noiommu-71",
            "/dev/vhost-net",
            "/dev/net/tun",
            "/dev/vfio/80"
        ]
    );
    assert_eq!(both.devices[1].container_path, "/dev/vfio/71");
}

#[tokio::test]
async fn a_connectx_in_switchdev_mode_hands_out_rdma_vdpa_and_subfunctions() {
    let rig = Rig::new();
    let pf = rig
        .tree
        .function("3b:00.0", 0x15b3, 0x101d)
        .driver("mlx5_core")
        .netdev("a_rep")
        .netdev("p0");
    let pf =
        pf.attribute("net/a_rep/phys_port_name", "pf0vf0").attribute("net/p0/phys_port_name", "p0");
    let vf =
        |n| rig.tree.function(&format!("3b:00.{n}"), 0x15b3, 0x101e).vf_of(&pf).driver("mlx5_core");
    vf(2).netdev("vf0").rdma(2, 0xffff);
    vf(3).vdpa(0, "vhost_vdpa");
    vf(4).vdpa(1, "virtio_vdpa");
    pf.subfunction("mlx5_core.sf.2", 88).netdev("sf88").rdma(9, 0xffff);
    pf.subfunction("mlx5_core.sf.3", 99).netdev("sf99").rdma(10, 0xffff);
    let host = rig.tree.function("5e:00.0", 0x15b3, 0x101b).driver("mlx5_core").netdev("ib0");
    for (n, key) in [(1, 0x8001), (2, 0x7fff)] {
        rig.tree
            .function(&format!("5e:00.{n}"), 0x15b3, 0x101c)
            .vf_of(&host)
            .driver("mlx5_core")
            .rdma(20 + n, key);
    }
    host.attribute("net/ib0/type", "32");
    rig.write("dev/infiniband/rdma_cm", "");
    rig.configure(json!([
        {"resourceName": "ib", "selectors": {"pKeys": ["0x8001", "0xFFFF"]}},
        {"resourceName": "rdma", "selectors": {"pfNames": ["p0"], "isRdma": true}},
        {"resourceName": "vhost", "selectors": {"vdpaType": "vhost"}},
        {"resourceName": "virtio", "selectors": {"vdpaType": "virtio"}},
        {
            "resourceName": "sf",
            "deviceType": "auxNetDevice",
            "selectors": {"devices": ["101d"], "pfNames": ["p0#80-89"], "auxTypes": ["sf"], "isRdma": true},
        },
    ]));
    let _plugin = rig.start("");

    let rdma = |n| {
        let node = |name| format!("/dev/infiniband/{name}{n}");
        json!({"rdma": {
            "issm": node("issm"), "umad": node("umad"), "uverbs": node("uverbs"),
            "rdma_cm": "/dev/infiniband/rdma_cm", "rdma_dev": format!("mlx5_{n}"),
        }})
    };
    for (name, id, mut sections, nodes) in [
        ("ib", "0000:5e:00.1", json!({}), 0),
        ("rdma", "0000:3b:00.2", rdma(2), 4),
        ("vhost", "0000:3b:00.3", json!({"vdpa": {"mount": "/dev/vhost-vdpa-0"}}), 1),
        ("virtio", "0000:3b:00.4", json!({"vdpa": {}}), 0),
        ("sf", "mlx5_core.sf.2", rdma(9), 4),
    ] {
        let mut pool = rig.pool(name).await;
        assert_eq!(pool.next_ids().await, [id]);
        let allocation = pool.allocate(&[id]).await.unwrap();
        let info = &allocation.envs[&format!("PCIDEVICE_INTEL_COM_{}_INFO", name.to_uppercase())];
        sections["generic"] = json!({"deviceID": id});
        assert_eq!(serde_json::from_str::<Value>(info).unwrap(), json!({id: sections}));
        assert_eq!(host_paths(&allocation).len(), nodes, "{name}");
    }
    assert_eq!(rig.list("info").len(), 4);
    assert_eq!(
        rig.read("info/intel.com-rdma-0000:3b:00.2-device.json"),
        r#"{"type":"pci","version":"1.1.0","pci":{"pci-address":"0000:3b:00.2","rdma-device":"mlx5_2"}}"#
    );
    assert_eq!(
        rig.read("info/intel.com-vhost-0000:3b:00.3-device.json"),
        r#"{"type":"vdpa","version":"1.1.0","vdpa":{"parent-device":"vdpa0","driver":"vhost","path":"/dev/vhost-vdpa-0","pci-address":"0000:3b:00.3"}}"#
    );
}

#[tokio::test]
async fn cdi_describes_an_accelerator_and_leaves_out_devices_with_no_nodes() {
    let rig = Rig::new();
    rig.add_ice(1, 1);
    let accelerator =
        |address, model| rig.tree.function(address, 0x8086, model).attribute("class", "0x120000");
    let pf = accelerator("af:00.0", 0x0d5c).driver("pci-pf-stub");
    accelerator("b0:00.0", 0x0d5d).vf_of(&pf).driver("vfio-pci").iommu_group(5);
    rig.write("cdi/sriov-dp-intel.com-net-accel-old.yaml", "devices:\n- name: 0000:b0:00.0\n");
    rig.write("cdi/sriov-dp-intel.com-net-accel-theirs.yaml", "devices:\n- name: 0000:c0:00.0\n");
    rig.configure(json!([
        {"resourceName": "net", "selectors": {}},
        {"resourceName": "fec", "deviceType": "accelerator", "selectors": {"vendors": ["8086"]}},
    ]));
    let _plugin = rig.start("-use-cdi");

    let mut fec = rig.pool("fec").await;
    assert_eq!(fec.next_ids().await, ["0000:af:00.0", "0000:b0:00.0"]);
    let allocation = fec.allocate(&["0000:af:00.0", "0000:b0:00.0"]).await.unwrap();
    let name = "intel.com/net-accel=0000:b0:00.0";
    assert_eq!(allocation.annotations, [("cdi.k8s.io/intel.com_fec".into(), name.into())].into());
    assert_eq!((allocation.cdi_devices.len(), &*allocation.cdi_devices[0].name), (1, name));
    assert!(allocation.devices.is_empty());
    assert_eq!(
        rig.list("cdi"),
        ["fec", "theirs"].map(|pool| format!("sriov-dp-intel.com-net-accel-{pool}.yaml"))
    );
    let node = |path| json!({"path": path, "hostPath": path, "permissions": "rw"});
    assert_eq!(
        serde_json::from_str::<Value>(&rig.read("cdi/sriov-dp-intel.com-net-accel-fec.yaml"))
            .unwrap(),
        json!({"cdiVersion": "0.5.0", "kind": "intel.com/net-accel", "devices": [
            {"name": "0000:b0:00.0", "containerEdits": {"deviceNodes": [node("/dev/vfio/vfio"), node("/dev/vfio/5")]}},
        ]})
    );
    let plain = rig.pool("net").await.allocate(&["0000:11:00.0"]).await.unwrap();
    assert!(plain.annotations.is_empty() && plain.cdi_devices.is_empty());
}

#[tokio::test]
async fn a_pools_policy_decides_its_preference() {
    let rig = Rig::new();
    rig.add_ice(1, 2);
    rig.add_ice(2, 3);
    for (policy, expected) in [
        ("spread", &["0000:21:00.0", "0000:11:00.0"][..]),
        ("pack", &["0000:11:00.0", "0000:11:00.1"]),
        ("", &[]),
    ] {
        rig.configure(json!([{"resourceName": "a", "selectors": {}, "allocationPolicy": policy}]));
        let plugin = rig.start("");
        let mut pool = rig.pool("a").await;
        let wish =
            ContainerPreference { available: pool.next_ids().await, must_include: vec![], size: 2 };
        let reply = pool
            .client
            .get_preferred_allocation(PreferenceRequest { containers: vec![wish] })
            .await;
        assert_eq!(reply.unwrap().get_ref().containers[0].ids, expected);
        drop(pool);
        plugin.stop().await;
    }
}

#[test]
fn a_dry_run_explains_each_device_and_writes_nothing() {
    let rig = Rig::new();
    rig.add_ice(1, 2);
    rig.add_ice(2, 1);
    rig.tree.stack("macvtap0", "ice1v1");
    let report = r#"{"DDPInventory":{"DDPpackage":{"name":"GTP"}}}"#;
    rig.write(
        "bin/ddptool",
        &format!("#!/bin/sh\n[ \"$5\" = 0000:10:00.0 ] || exit 8\necho '{report}'\n"),
    );
    fs::set_permissions(rig.path("bin/ddptool"), fs::Permissions::from_mode(0o755)).unwrap();
    rig.configure(json!([{"resourceName": "gtp", "selectors": {"ddpProfiles": ["GTP"]}}]));

    let table = rig.run("-dry-run");
    assert!(table.status.success() && table.stderr.is_empty(), "{table:?}");
    assert_eq!(
        String::from_utf8(table.stdout).unwrap(),
        "\
DEVICE        IDS        NAME                                 DRIVER  PF      POOL
0000:10:00.0  8086:1592  Ethernet Controller E810-C for QSFP  ice     -       none (it is a PF with VFs)
0000:11:00.0  8086:1889  Ethernet Adaptive Virtual Function   iavf    ice1#0  intel.com/gtp
0000:11:00.1  8086:1889  Ethernet Adaptive Virtual Function   iavf    ice1#1  intel.com/gtp (unhealthy: the host uses it under macvtap0, and no pod holds it)
0000:20:00.0  8086:1592  Ethernet Controller E810-C for QSFP  ice     -       none (it is a PF with VFs)
0000:21:00.0  8086:1889  Ethernet Adaptive Virtual Function   iavf    ice2#0  none (intel.com/gtp: ddpProfiles)

POOL           HEALTHY  UNHEALTHY  WAITING
intel.com/gtp  1        1          0
"
    );

    rig.configure(json!([{"resourceName": "a", "selectors": {"vendor": ["8086"]}}, {"resourceName": "b", "selectors": {}}]));
    let json = rig.run("--dry-run=json");
    assert_eq!(json.status.code(), Some(1));
    let json: Value = serde_json::from_slice(&json.stdout).unwrap();
    assert!(json["errors"][0].as_str().unwrap().contains(r#"did you mean "vendors"?"#));
    assert_eq!(
        json["devices"][1],
        json!({
            "id": "0000:11:00.0", "deviceType": "netDevice", "vendor": "8086", "device": "1889",
            "name": "Ethernet Adaptive Virtual Function", "driver": "iavf", "pf": "ice1", "index": 0,
            "numaNode": 1, "resource": "intel.com/b", "state": "healthy", "reason": null,
        })
    );
    assert!(rig.list("info").is_empty() && rig.list("k/plugins_registry").is_empty());
}
