//! Which of the host's uses keep a device from a pod, for each way in which a config names it.

use ferrule_pci::fake::Tree;
use serde_json::{Value, json};

use crate::host::Host;

const PF: &str = "0000:01:00.0";
const VF: &str = "0000:01:10.2";
/// As a VF looks inside a virtual machine.
const LONE: &str = "0000:02:00.0";

/// Commands that put the link `a` to use, and the words of the refusal.
const USES: [(&str, Option<&str>); 7] = [
    ("link set dev a up", None),
    ("address add fe80::5/64 dev a", None),
    ("address add 203.0.113.1/24 dev a", Some("it carries the host's address 203.0.113.1/24")),
    (
        "link set dev a up; route add 192.0.2.0/24 dev a",
        Some("it carries the host's route to 192.0.2.0/24"),
    ),
    ("link add name br0 type bridge; link set dev a master br0", Some("it is enslaved to br0")),
    ("link add link a name upper type macvlan", Some("upper is stacked on it")),
    (
        "link delete dev a; link add name a type bridge; link set dev b-peer master a",
        Some("b-peer is a port of it"),
    ),
];

/// What STATUS and ADD both refuse the config with, where `a` is VF 1 of `b`.
fn refusal(commands: &str, mut config: Value) -> Option<String> {
    let host = Host::new();
    let tree = Tree::new(host.path("sys"));
    let pf = tree.function(PF, 0x8086, 0x10c9).driver("igb").netdev("b");
    tree.function("0000:01:10.0", 0x8086, 0x10ca).vf_of(&pf);
    tree.function(LONE, 0x8086, 0x10ca).driver("igbvf").netdev("a");
    tree.function(VF, 0x8086, 0x10ca).driver("igbvf").netdev("a").vf_of(&pf);
    host.ip(commands);
    (config["cniVersion"], config["logLevel"]) = ("1.1.0".into(), "panic".into());
    let [status, add] = ["STATUS", "ADD"]
        .map(|verb| host.call(verb, "a", &config).err().map(|error| error.to_string()));
    // The kernel keeps a bridge in its namespace, which STATUS cannot know.
    let add = add.filter(|message| !message.contains("cannot move a into the pod"));
    assert_eq!(status, add, "{commands}: {config}");
    status
}

#[test]
fn a_link_that_the_plugin_chooses_is_refused_for_any_use() {
    let selectors = [
        json!({"master": "a", "pfOnly": true}),
        json!({"master": "b", "vf": 1}),
        json!({"deviceID": LONE}),
    ];
    for (commands, why) in USES {
        let expected = why.map(|why| format!("a cannot be given to a pod: {why}"));
        for selector in &selectors {
            assert_eq!(refusal(commands, selector.clone()), expected, "{commands}: {selector}");
        }
        let any_vf = refusal(commands, json!({"master": "b"}));
        assert_eq!(any_vf.map(|message| message.contains("has no free VF")), why.map(|_| true));
    }
}

#[test]
fn a_pf_is_refused_for_any_use_of_its_vfs() {
    for (commands, why) in USES {
        let expected = why.map(|_| "b cannot be given to a pod: its VF 1 is in use".to_owned());
        assert_eq!(refusal(commands, json!({"deviceID": PF})), expected, "{commands}");
    }
}

#[test]
fn a_vf_that_the_kubelet_chose_is_never_refused() {
    for (commands, _) in USES {
        assert_eq!(refusal(commands, json!({"deviceID": VF})), None, "{commands}");
    }
}
