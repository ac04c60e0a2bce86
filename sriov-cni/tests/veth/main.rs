//! The whole plugin on the real kernel, lending veth links in namespaces of its own. These need root.
//! What needs a VF is tested in the lab.

mod announce;
mod attributes;
mod host;
mod host_use;
mod liveness;
mod recovery;
mod released;
mod status;
mod turns;

use std::fs;

use ferrule_cni::Code;
use ferrule_link::{Netlink, Netns};
use serde_json::{Value, json};

use host::Host;

#[test]
fn every_version_gets_a_result_of_its_own_shape() {
    let host = Host::new();
    for version in ["", "0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"] {
        let mut config = host.config("a");
        config["cniVersion"] = version.into();
        let result = host.call("ADD", "a", &config).unwrap();
        let address =
            if version < "0.3" { &result["ip4"]["ip"] } else { &result["ips"][0]["address"] };
        assert_eq!(address, "198.51.100.2/30", "{result}");
        assert_eq!(result["ips"][0]["version"] == "4", ("0.3".."1").contains(&version), "{result}");
        assert_eq!(result["interfaces"][0]["mtu"] == 1500, version > "1", "{result}");
        host.call("DEL", "a", &config).unwrap();
        host.assert_clean();
    }
}

#[test]
fn prev_result_is_kept_and_check_follows_what_later_plugins_did() {
    let host = Host::new();
    let mut config = host.config("a");
    config["ipam"]["routes"] = json!([{"dst": "0.0.0.0/0"}]);
    config["prevResult"] = json!({
        "interfaces": [{"name": "cni0"}, {"name": "eth0"}], "ips": [{"interface": 1, "address": "10.0.0.2/24"}],
        "routes": [{"dst": "10.0.0.0/8"}], "dns": {"domain": "kept"},
    });
    let result = host.call("ADD", "a", &config).unwrap();
    assert_eq!([&result["ips"][0]["interface"], &result["ips"][1]["interface"]], [1, 2]);
    assert_eq!([&result["interfaces"][2]["name"], &result["dns"]["domain"]], ["net1", "kept"]);
    assert_eq!(result["routes"], json!([{"dst": "10.0.0.0/8"}, {"dst": "0.0.0.0/0"}]));

    let pod = Netlink::open_in(&Netns::open(host.path("a")).unwrap()).unwrap();
    pod.delete_route(&pod.default_routes().unwrap()[0]).unwrap();
    config["prevResult"] = result;
    assert!(
        host.call("CHECK", "a", &config)
            .unwrap_err()
            .to_string()
            .ends_with("the route to 0.0.0.0/0 is missing or changed")
    );
    config["prevResult"]["routes"] = json!([]);
    host.call("CHECK", "a", &config).unwrap();
}

#[test]
fn an_ipam_plugin_gets_del_with_the_config_of_add_and_the_verbs_of_1_1() {
    let host = Host::new();
    let script = r#"
        echo "$CNI_COMMAND $(grep -o 'marker[0-9]')" >>"$CNI_PATH/calls"
        [ ! -e "$CNI_PATH/down" ] || { echo '{"code": 11, "msg": "down"}'; exit 1; }
        echo '{"ips": [{"address": "203.0.113.9/24"}]}'"#;
    host.install(script);
    let mut config = host.config("a");
    config["ipam"] = json!({"type": "script", "pool": "marker1"});
    host.call("ADD", "a", &config).unwrap();
    config["ipam"]["pool"] = "marker2".into();
    config["cni.dev/valid-attachments"] = json!([{"containerID": "a", "ifname": "eth0"}]);
    for verb in ["CHECK", "GC", "STATUS"] {
        host.call(
            verb,
            "a",
            &if verb == "STATUS" {
                json!({"cniVersion": "1.1.0", "ipam": config["ipam"]})
            } else {
                config.clone()
            },
        )
        .unwrap();
    }

    fs::write(host.path("down"), "").unwrap();
    assert_eq!(host.call("DEL", "a", &config).unwrap_err().code(), Code::TRY_AGAIN);
    assert!(!host.sriov.attachments().unwrap()[0].holds_device);
    fs::remove_file(host.path("down")).unwrap();
    host.call("DEL", "a", &config).unwrap();
    let calls =
        "ADD marker1\nCHECK marker2\nGC marker2\nSTATUS marker2\nDEL marker1\nDEL marker1\n";
    assert_eq!(fs::read_to_string(host.path("calls")).unwrap(), calls);
    host.assert_clean();
}

#[test]
fn a_failure_before_the_move_has_its_code_and_leaves_nothing() {
    let host = Host::new();
    let cases = [
        ("a", "master", json!("nope"), Code::INVALID_CONFIG, "master \"nope\" does not exist"),
        ("a", "vlan", json!(5), Code::UNSUPPORTED_FIELD, "vlan 5 needs a PF"),
        (
            "a",
            "ipam",
            json!({"type": "whereabouts"}),
            Code::INTERNAL,
            "failed to find plugin \"whereabouts\"",
        ),
        ("a", "ipam", json!({"type": "host-local"}), Code::INVALID_CONFIG, "no IP ranges"),
        ("a", "ipam", json!(7), Code::INVALID_CONFIG, "ipam: expected an object"),
        ("unmade", "mtu", json!(0), Code::INVALID_NETNS, "No such file"),
    ];
    for (pod, key, value, code, words) in cases {
        let mut config = host.config("a");
        config[key] = value;
        let error = host.call("ADD", pod, &config).unwrap_err();
        assert!(error.code() == code && error.to_string().contains(words), "{error}");
        host.assert_clean();
        host.call("DEL", pod, &config).unwrap();
    }
}

#[test]
fn an_operator_can_list_judge_and_release() {
    let host = Host::new();
    host.call("ADD", "a", &host.config("a")).unwrap();
    assert_eq!(host.call("ADD", "b", &host.config("b")).unwrap_err().code(), Code::TRY_AGAIN);
    assert_eq!(
        host.call("STATUS", "b", &host.config("b")).unwrap_err().code(),
        Code::NOT_AVAILABLE
    );
    let [a] = &host.sriov.attachments().unwrap()[..] else { panic!("one attachment") };
    assert_eq!(
        (a.pod.as_deref(), a.addresses[0].to_string().as_str(), a.holds_device),
        (Some("ns/a"), "198.51.100.2", true)
    );

    fs::write(host.path("net/198.51.100.3"), "stranger\r\neth0").unwrap();
    let unrecorded = host.sriov.unrecorded_leases(&host.sriov.stores().unwrap()[0]).unwrap();
    assert!(unrecorded.iter().map(|lease| &lease.owner.container_id).eq(["stranger"]));
    fs::remove_file(host.path("net/198.51.100.3")).unwrap();

    assert!(!host.run(async || host.sriov.release_if_dead(a, &[]).await.unwrap()));
    host.run(async || host.sriov.release(a, &[]).await.unwrap());
    host.assert_clean();
}

#[test]
fn a_virtual_link_that_ended_with_its_namespace_frees_its_address_only_on_del() {
    let host = Host::new();
    host.call("ADD", "a", &host.config("a")).unwrap();
    Netns::unpin(host.path("a")).unwrap();
    assert_eq!(host.call("ADD", "b", &host.config("b")).unwrap_err().code(), Code::TRY_AGAIN);
    host.call("DEL", "a", &host.config("a")).unwrap();
    host.call("ADD", "b", &host.config("b")).unwrap();
}

#[test]
fn a_lease_of_an_earlier_boot_is_given_again() {
    let host = Host::new();
    host.call("ADD", "a", &host.config("a")).unwrap();
    host.edit_record("a", |record| record["ferrule"]["bootID"] = "earlier".into());
    fs::write(host.path("net/198.51.100.2"), "").unwrap();
    host.call("STATUS", "b", &host.config("b")).unwrap();
    assert_eq!(
        host.call("ADD", "b", &host.config("b")).unwrap()["ips"][0]["address"],
        "198.51.100.2/30"
    );
    assert_eq!(host.sriov.attachments().unwrap().len(), 1);
}

#[test]
fn a_del_that_was_cut_short_cannot_later_take_the_link_from_a_pod_at_the_same_path() {
    let host = Host::new();
    let mut config = host.config("a");
    config["ipam"] = Value::Null;
    host.call("ADD", "a", &config).unwrap();
    host.edit_record("a", |record| record["ferrule"]["containerID"] = "b".into());
    let former = fs::read(host.path("state/a-net1")).unwrap();
    host.edit_record("a", |record| record["ferrule"]["containerID"] = "a".into());
    host.call("DEL", "a", &config).unwrap();
    fs::write(host.path("state/b-net1"), former).unwrap();

    host.call("ADD", "a", &config).unwrap();
    host.call("DEL", "b", &config).unwrap();
    host.call("CHECK", "a", &config).unwrap();
}

#[test]
fn our_additions_to_the_record_keep_their_format() {
    let host = Host::new();
    let link = host.netlink.link_by_name("a").unwrap();
    let attributes = host.netlink.attributes(&link).unwrap();
    assert_eq!(attributes["txqueuelen"], [1000]);
    let mut result = host.call("ADD", "a", &host.config("a")).unwrap();
    result.as_object_mut().unwrap().remove("cniVersion");
    let expected = json!({
        "containerID": "a", "ifname": "net1", "pod": "ns/a",
        "netns": host.path("a"), "netnsInode": Netns::open(host.path("a")).unwrap().id().unwrap().0,
        "bootID": ferrule_cni::files::boot_id().unwrap(),
        "link": {
            "index": link.index, "indexInPod": link.index, "kind": "veth", "altnames": [], "alias": "",
            "up": false, "promiscuous": false, "allMulticast": false, "siblings": [], "vlan": null,
            "attributes": attributes,
        },
        "store": host.path("net"), "delegate": null, "result": result, "returned": false,
    });
    host.edit_record("a", |record| assert_eq!(record["ferrule"], expected));
    assert_eq!(
        fs::read(host.path("state/pci/link-a")).unwrap(),
        host.path("a").as_os_str().as_encoded_bytes()
    );
}
