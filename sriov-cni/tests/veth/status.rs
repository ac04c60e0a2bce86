//! STATUS agrees with ADD.

use ferrule_cni::Code;
use ferrule_pci::fake::Tree;
use serde_json::json;

use crate::host::Host;

#[test]
fn status_refuses_what_add_refuses_and_for_the_same_reason() {
    let host = Host::new();
    host.ip("link add name pf type veth peer name used; address add 203.0.113.1/24 dev used");
    let tree = Tree::new(host.path("sys"));
    let pf = tree.function("0000:01:00.0", 0x8086, 0x10c9).netdev("pf");
    tree.function("0000:01:10.0", 0x8086, 0x10ca).vf_of(&pf);
    tree.function("0000:01:10.2", 0x8086, 0x10ca).driver("igbvf").netdev("used").vf_of(&pf);
    tree.function("0000:02:00.0", 0x8086, 0x10c9).driver("igb").netdev("b");
    let cases = [
        (json!({"master": "a", "pfOnly": true, "vlan": 5}), "vlan 5 needs a PF"),
        (json!({"master": "a", "pfOnly": true, "mtu": 70000}), "mtu 70000"),
        (json!({"master": "used", "pfOnly": true}), "carries the host's address"),
        (json!({"master": "pf", "vf": 2}), "has no VF 2"),
        (json!({"master": "pf", "vf": 1}), "carries the host's address"),
        (json!({"master": "pf"}), "has no free VF"),
        (json!({"deviceID": "0000:01:10.0"}), "has no driver"),
        (json!({"deviceID": "0000:01:00.0"}), "its VF 1 is in use"),
        (json!({"deviceID": "0000:01:10.2", "trust": "on"}), "whose driver does not list VF 1"),
        (json!({"deviceID": "0000:02:00.0", "trust": "on"}), "trust on needs the PF"),
    ];
    for (mut config, words) in cases {
        (config["cniVersion"], config["logLevel"]) = ("1.1.0".into(), "panic".into());
        let [status, add] =
            ["STATUS", "ADD"].map(|verb| host.call(verb, "a", &config).unwrap_err());
        assert_eq!(status.code(), Code::NOT_AVAILABLE);
        assert!(
            [&status, &add].iter().all(|error| error.to_string().contains(words)),
            "{status}\n{add}"
        );
    }
    host.call(
        "STATUS",
        "a",
        &json!({"cniVersion": "1.1.0", "deviceID": "0000:02:00.0", "mtu": 9000}),
    )
    .unwrap();
    host.assert_clean();
}
