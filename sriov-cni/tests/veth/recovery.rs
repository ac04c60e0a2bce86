//! Releases that start from a damaged record, or that a driver or an IPAM plugin refuses.

use std::fs;
use std::net::UdpSocket;

use ferrule_cni::Code;
use ferrule_link::{LinkChange, Netlink, Netns};
use ferrule_pci::fake::Tree;
use serde_json::{Value, json};

use crate::host::Host;

const PODS_MAC: &str = "02:00:00:00:00:99";
const LEASE: &str = r#"echo '{"ips": [{"address": "203.0.113.9/24"}]}'"#;

fn scripted(host: &Host, script: &str) -> Value {
    host.install(script);
    let mut config = host.config("a");
    config["ipam"] = json!({"type": "script"});
    config
}

#[test]
fn a_go_record_with_no_allocation_or_an_empty_one_is_checked_and_restored() {
    let host = Host::new();
    let (before, mut config) = (host.link("a"), host.config("a"));
    config["mac"] = PODS_MAC.into();
    for (is_empty, verbs) in [(false, &["DEL"][..]), (true, &["DEL"]), (false, &["CHECK", "DEL"])] {
        host.call("ADD", "a", &config).unwrap();
        host.disown("a");
        let allocation = host.path("state/pci/link-a");
        if is_empty { fs::write(&allocation, "") } else { fs::remove_file(&allocation) }.unwrap();
        for verb in verbs {
            host.call(verb, "a", &config).unwrap();
        }
        host.assert_clean();
        assert_eq!((host.link("a").mac, allocation.exists()), (before.mac, false));
    }
}

#[test]
fn a_dead_pods_go_record_is_restored_once_and_its_ipam_hears_nothing_of_the_next_pod() {
    let host = Host::new();
    let script = format!(
        r#"[ $CNI_COMMAND = DEL ] || {{ {LEASE}; exit; }}
        echo "$CNI_CONTAINERID [$CNI_ARGS] $(grep -c wish)" >>"$CNI_PATH/calls"
        [ ! -e "$CNI_PATH/down" ]"#
    );
    let mut config = scripted(&host, &script);
    config["runtimeConfig"] = json!({"ips": ["wish"]});
    // As a reboot leaves it: the link is home, and the record is all that is left of the pod.
    host.call("ADD", "a", &config).unwrap();
    host.disown("a");
    let record = fs::read(host.path("state/a-net1")).unwrap();
    host.call("DEL", "a", &config).unwrap();
    fs::write(host.path("state/a-net1"), record).unwrap();
    host.ip("link set dev a mtu 1300");

    fs::write(host.path("down"), "").unwrap();
    assert_eq!(host.call("ADD", "b", &config).unwrap()["interfaces"][0]["mtu"], 1500);
    fs::remove_file(host.path("down")).unwrap();
    host.call("DEL", "b", &config).unwrap();
    host.ip("link set dev a mtu 1400");
    host.call("DEL", "a", &config).unwrap();
    assert_eq!(host.link("a").mtu, 1400);
    host.assert_clean();

    let own = |pod| format!("{pod} [K8S_POD_NAMESPACE=ns;K8S_POD_NAME={pod}] 1\n");
    let expected = [own("a"), "a [] 0\n".to_owned(), own("b"), own("a")].concat();
    assert_eq!(fs::read_to_string(host.path("calls")).unwrap(), expected);
}

#[test]
fn a_refused_mtu_and_link_up_stop_no_other_step_and_block_nothing() {
    let host = Host::new();
    host.ip("link add name m address 02:00:00:00:00:01 up type vxlan id 1 dstport 4789 dev b");
    host.ip("link set dev m alias mine");
    let mut config = host.config("m");
    (config["mac"], config["mtu"], config["ipam"]) = (PODS_MAC.into(), 1300.into(), Value::Null);
    host.call("ADD", "a", &config).unwrap();
    // A VXLAN link takes no MTU above its parent's, and does not come up while its port is taken.
    let pod = Netlink::open_in(&Netns::open(host.path("a")).unwrap()).unwrap();
    let index = pod.link_by_name("net1").unwrap().index;
    pod.set_link(index, LinkChange::new().up(false).alias("theirs")).unwrap();
    host.ip("link set dev b mtu 1400");
    let port = host.netns.run(|| UdpSocket::bind("0.0.0.0:4789")).unwrap().unwrap();

    host.call("DEL", "a", &config).unwrap();
    let link = host.link("m");
    assert_eq!((link.mac, link.mtu, link.up), (Some([2, 0, 0, 0, 0, 1]), 1300, false));
    assert_eq!((link.alias.as_str(), host.sriov.attachments().unwrap()), ("mine", vec![]));
    drop(port);
    host.call("ADD", "b", &config).unwrap();
}

#[test]
fn an_ipam_plugin_that_refuses_del_blocks_it_only_if_it_may_hold_an_address() {
    let host = Host::new();
    // The copy is the record that a kill would leave while the plugin runs.
    let script = r#"cd "$CNI_PATH"; echo $CNI_COMMAND >>calls
        [ $CNI_COMMAND = DEL ] || cp state/a-net1 killed
        [ -e "code-$CNI_COMMAND" ] || { LEASE; exit; }
        echo "{\"code\": $(cat code-$CNI_COMMAND), \"msg\": \"no\"}"; exit 1"#;
    let config = scripted(&host, &script.replace("LEASE", LEASE));
    let del_with = |code: &str| {
        fs::write(host.path("code-DEL"), code).unwrap();
        host.call("DEL", "a", &config).map(drop).map_err(|error| error.code())
    };
    let add_and_be_killed = || {
        host.call("ADD", "a", &config).unwrap();
        fs::copy(host.path("killed"), host.path("state/a-net1")).unwrap();
        fs::remove_file(host.path("calls")).unwrap();
    };

    add_and_be_killed();
    host.edit_record("a", |record| record["ferrule"]["delegate"]["stage"] = "planned".into());
    assert_eq!((del_with("11"), host.path("calls").exists()), (Ok(()), false));
    host.assert_clean();

    add_and_be_killed();
    assert_eq!([del_with("11"), del_with("999")], [Err(Code::TRY_AGAIN), Err(Code::INTERNAL)]);
    fs::remove_file(host.path("code-DEL")).unwrap();
    host.call("DEL", "a", &config).unwrap();
    host.assert_clean();

    fs::write(host.path("code-DEL"), "999").unwrap();
    fs::write(host.path("code-ADD"), "7").unwrap();
    assert_eq!(host.call("ADD", "a", &config).unwrap_err().code(), Code::INVALID_CONFIG);
    host.assert_clean();

    fs::remove_file(host.path("code-ADD")).unwrap();
    host.call("ADD", "a", &config).unwrap();
    assert_eq!(del_with("999"), Err(Code::INTERNAL));
}

#[test]
fn a_torn_record_whose_namespace_is_gone_leaves_nothing_of_the_pod_on_the_netdev() {
    const VF: &str = "0000:01:10.0";
    for selector in
        [json!({"deviceID": VF}), json!({"master": "b"}), json!({"master": "lost", "pfOnly": true})]
    {
        let host = Host::new();
        let tree = Tree::new(host.path("sys"));
        let pf = tree.function("0000:01:00.0", 0x8086, 0x10c9).netdev("b");
        tree.function(VF, 0x8086, 0x10ca).driver("igbvf").netdev("net1").vf_of(&pf);
        host.ip(&format!("link set dev a name net1 address {PODS_MAC} mtu 1300"));
        let link = host.link("net1");
        let allocation = host.path(&format!("state/pci/{VF}"));
        fs::create_dir_all(host.path("state/pci")).unwrap();
        fs::write(&allocation, host.path("a").as_os_str().as_encoded_bytes()).unwrap();
        fs::write(host.path("state/a-net1"), "{").unwrap();
        Netns::unpin(host.path("a")).unwrap();

        let mut config = selector.clone();
        (config["mac"], config["mtu"]) = (PODS_MAC.into(), 1300.into());
        host.call("DEL", "a", &config).unwrap();
        let now = host.netlink.link(link.index).unwrap();
        let name =
            if selector["pfOnly"] == true { "lost".into() } else { format!("dev{}", link.index) };
        assert_eq!((now.name, now.mtu), (name, 1500), "{selector}");
        assert_ne!(now.mac, link.mac, "{selector}");
        assert!(!allocation.exists() && !host.path("state/a-net1").exists());
    }
}

#[test]
fn a_path_that_add_refused_as_a_namespace_does_not_block_del() {
    let host = Host::new();
    for (pod, target) in [("mount", "/proc/self/ns/mnt"), ("loop", "loop")] {
        std::os::unix::fs::symlink(target, host.path(pod)).unwrap();
        let refused = host.call("ADD", pod, &host.config("a")).unwrap_err();
        assert_eq!(refused.code(), Code::INVALID_NETNS);
        host.call("DEL", pod, &host.config("a")).unwrap();
    }
}
