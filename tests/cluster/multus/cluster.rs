//! Real plugins on a real kernel.

use ferrule_lab::{Lab, nad, pod, quote};
use serde_json::{Value, json};

use crate::rig::*;

/// The lease and record files on a node.
pub(crate) const STATE: &str =
    "find /var/lib/cni/{networks,multus} -type f ! -name '*lock' ! -name 'last_reserved_ip.*'";

fn dual_stack(version: &str, bridge: &str, v4: &str, v6: &str) -> Value {
    json!({"cniVersion": version, "name": bridge, "type": "bridge", "bridge": bridge, "isDefaultGateway": true,
        "ipam": {"type": "host-local", "ranges": [[{"subnet": v4}], [{"subnet": v6}]]}})
}

#[test]
#[ignore = "needs the lab: make test"]
fn default_route_moves_each_family_where_it_is_asked() {
    let lab = Lab::cluster(1);
    // udev would give each new veth another MAC, and the bridge plugin's CHECK insists on the first.
    let keep_macs = "[Match]\nKind=veth bridge\n[Link]\nMACAddressPolicy=none\n";
    lab.node().write("/run/systemd/network/90-keep-macs.link", keep_macs);
    lab.node().sh("udevadm control --reload");
    let primary = dual_stack("1.0.0", "first", "198.51.100.0/24", "2001:db8:1::/64");
    let rig = Rig::on_node(&lab).with(json!({"delegates": [primary]}));
    let ask = |name, gateways: Value| {
        idle_pod(name, json!([{"name": "second", "default-route": gateways}]))
    };
    lab.apply(&[
        nad("second", None, &dual_stack("0.4.0", "second", "203.0.113.0/24", "2001:db8:2::/64")),
        ask("both", json!(["203.0.113.254", "2001:db8:2::fe"])),
        ask("own", json!([])),
        ask("astray", json!(["192.0.2.99"])),
    ]);
    let defaults = "for f in 4 6; do ip -n rig -$f route show default; done | grep -o 'via [^ ]* dev [^ ]*' | xargs";
    let in_cache = r#"jq -r '.result.routes[]? | select(.dst | endswith("/0")) | .gw' state/results/* | xargs"#;

    for (pod, v4, v6) in
        [("both", "203.0.113.254", "2001:db8:2::fe"), ("own", "203.0.113.1", "2001:db8:2::1")]
    {
        let result = rig.ok("ADD", pod);
        assert_eq!(rig.sh(defaults), format!("via {v4} dev net1 via {v6} dev net1"));
        assert_eq!(result["routes"], Value::Null);
        assert_eq!(rig.sh(in_cache), format!("{v4} {v6}"));
        let status = lab.network_status(pod);
        assert_eq!(column(&status, "gateway"), json!([null, [v4, v6]]));
        assert_eq!(column(&status, "default-route"), json!([null, [v4, v6]]));
        // The bridge plugin compares the cached routes with the kernel's.
        rig.ok("CHECK", pod);
        rig.ok("DEL", pod);
    }
    rig.fails("ADD", "astray", 7, &["default/second", "default-route", "gateway"]);
    assert_eq!(rig.sh("ls /var/lib/cni/networks/*/[0-9]* 2>/dev/null || true; ip -n rig -br link | grep -v ^lo || true"), "");
    rig.assert_nothing_left();

    // The static binary asks DNS for the API server, whatever modules the host's resolver would load.
    rig.sh(r#"sed -i 's|server: "[^"]*"|server: "https://api.lab.test"|' kubeconfig
              echo 'nameserver 127.0.0.1' >resolv.conf; echo 'hosts: resolve [!UNAVAIL=return] myhostname' >nsswitch.conf; : >hosts
              dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --bind-interfaces --listen-address=127.0.0.1 \
                  --local=/lab.test/ --host-record=api.lab.test,192.0.2.1 --pid-file=$PWD/dnsmasq.pid"#);
    lab.apply(&[idle_pod("by-name", "")]);
    let add = rig
        .with(json!({"delegates": [scripted("cluster", "1.0.0")], "apiTimeout": 10}))
        .command("ADD", "by-name");
    let script = format!(
        "for f in resolv.conf nsswitch.conf hosts; do mount --bind $f /etc/$f; done; {add}"
    );
    rig.sh(&format!("unshare --mount bash -ec {}", quote(&script)));
    assert_eq!(column(&lab.network_status("by-name"), "name"), json!(["cluster"]));
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_chained_primary_keeps_its_host_port_beside_vfs_from_the_kubelet() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let pool = json!({"resourceList": [{"resourceName": "vf", "selectors": {"pfNames": ["pf0"]}}]});
    node.start_sriovdp(&pool, "");
    let primary = json!({"cniVersion": "1.0.0", "name": "ptp", "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24", "routes": [{"dst": "0.0.0.0/0"}]}},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]});
    lab.enable_multus(&json!({"cniVersion": "1.0.0", "capabilities": {"portMappings": true}, "delegates": [primary]}));
    lab.wait_allocatable(node, "intel.com/vf", 7);
    let server = pod(
        "server",
        node,
        r#"[{"name":"vf"},{"name":"vf","default-route":["203.0.113.1"]}]"#,
        &[("intel.com/vf", 2)],
    );
    let mut web = pod("web", node, "", &[]);
    web["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 8080}]);
    web["spec"]["containers"][0]["command"][2] =
        json!("echo hello >/index.html; httpd -h /; trap exit TERM; sleep inf & wait");
    let vf = json!({"cniVersion": "1.1.0", "type": "sriov", "ipam": {"type": "host-local", "subnet": "203.0.113.0/24"}});
    lab.apply(&[
        nad("vf", Some("intel.com/vf"), &vf),
        server,
        web,
        pod("forgetful", node, "vf", &[]),
    ]);
    lab.wait_ready(&["server", "web"]);

    let fetch = format!(
        r"exec 3<>/dev/tcp/{}/8080; printf 'GET / HTTP/1.0\r\n\r\n' >&3; tail -n 1 <&3",
        node.address()
    );
    assert_eq!(lab.control().until(&fetch), "hello");
    let status = lab.network_status("server");
    let devices = [1, 2].map(|index| text(&status[index]["device-info"]["pci"]["pci-address"]));
    assert!(devices[0] < devices[1], "{status}");
    let in_pod = "for i in 1 2; do ip -d -j link show net$i | jq -r .[0].parentdev; done; ip route show default | cut -d' ' -f3,5";
    assert_eq!(
        lab.in_pod("server", in_pod),
        format!("{}\n{}\n203.0.113.1 net2", devices[0], devices[1])
    );
    lab.control().until("kubectl get events --field-selector involvedObject.name=forgetful | grep 'intel.com/vf: 1'");

    // GC, which containerd never sends, passes through sriov and leaves the live pods whole.
    let before = node.sh(&format!("{STATE} | sort"));
    node.sh(r#"ls /var/lib/cni/multus | grep -vx results | jq -R '{containerID: ., ifname: "eth0"}' |
               jq -s --slurpfile config /etc/cni/net.d/00-multus.conf '$config[0] + {cniVersion: "1.1.0", "cni.dev/valid-attachments": .}' >/tmp/gc.json"#);
    node.until("CNI_COMMAND=GC CNI_PATH=/opt/cni/bin /opt/cni/bin/multus </tmp/gc.json");
    assert_eq!(node.sh(&format!("{STATE} | sort")), before);
    lab.in_pod("server", "ip link show net1; ip link show net2");

    lab.delete_pods(&["server", "web", "forgetful"]);
    node.until(&format!("[ -z \"$({STATE} | tee /dev/stderr)\" ]"));
    assert!(!node.sh("iptables -t nat -S").contains("8080"));
}
