//! Which caller takes which attachment for dead. They differ on purpose: an ADD that has been
//! given the device knows more than a tool that only looks.

use std::fs;

use ferrule_link::{LinkChange, Netlink, Netns};
use ferrule_pci::fake::Tree;
use serde_json::{Value, json};

use crate::host::Host;

const FUNCTION: &str = "0000:01:10.0";

/// Something that is true of the attachment of pod `a`. With none, it is a veth in a running pod.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Fact {
    Vfio,
    Unbound,
    Vlan,
    WrittenByGo,
    Unfinished,
    EarlierBoot,
    Returned,
    Reassigned,
    LinkOnHost,
    LinkDeleted,
    PathGone,
}

struct Scene {
    host: Host,
    config: Value,
    /// Keeps the namespace's inode from being used again.
    _netns: Netns,
}

impl Scene {
    fn new(facts: &[Fact]) -> Self {
        let host = Host::new();
        let mut config = host.config("a");
        let function = Tree::new(host.path("sys")).function(FUNCTION, 0x8086, 0x10ca);
        let function = match facts.first() {
            Some(Fact::Vfio) => Some(function.driver("vfio-pci")),
            Some(Fact::Unbound) => Some(function.driver("igbvf").netdev("a")),
            _ => None,
        };
        config["deviceID"] = function.as_ref().map(|_| FUNCTION).into();
        host.call("ADD", "a", &config).unwrap();

        let netns = Netns::open(host.path("a")).unwrap();
        let pod = Netlink::open_in(&netns).unwrap();
        let set = |key: &str, value: Value| host.edit_record("a", |it| it["ferrule"][key] = value);
        for fact in facts {
            match fact {
                Fact::Vfio => {}
                Fact::Unbound => drop(function.clone().unwrap().without("driver").without("net")),
                // Not every kernel has VLANs. With its parent gone, a release needs to make none.
                Fact::Vlan => set("link", json!({"kind": "vlan", "vlan": {"parent": "gone"}})),
                Fact::WrittenByGo => host.disown("a"),
                Fact::Unfinished => set("result", Value::Null),
                Fact::EarlierBoot => set("bootID", "earlier".into()),
                Fact::Returned => set("returned", true.into()),
                Fact::Reassigned => fs::write(host.path("state/pci/link-a"), "/other").unwrap(),
                Fact::LinkOnHost => {
                    let home = LinkChange::new().netns(&host.netns).name("a");
                    pod.set_link(pod.link_by_name("net1").unwrap().index, home).unwrap();
                }
                Fact::LinkDeleted => host.ip("link delete dev a-peer"),
                Fact::PathGone => Netns::unpin(host.path("a")).unwrap(),
            }
        }
        Self { host, config, _netns: netns }
    }

    /// Whether the call, whatever else comes of it, releases the attachment.
    fn is_released_by(&self, verb: &str, netns: &str, config: &Value) -> bool {
        let _ = self.host.call_in(verb, "b", Some(netns), config);
        !self.host.path("state/a-net1").exists()
    }

    fn is_collected(&self, valid: Value) -> bool {
        let mut config = self.config.clone();
        config["cni.dev/valid-attachments"] = valid;
        self.is_released_by("GC", "b", &config)
    }

    fn is_dead_to_the_operator(&self) -> bool {
        let sriov = &self.host.sriov;
        self.host.run(async || sriov.is_dead(&sriov.attachments().unwrap()[0]).unwrap())
    }

    fn makes_way_for_its_own_add(&self) -> bool {
        let outcome = self.host.call("ADD", "a", &self.config);
        !outcome.is_err_and(|error| error.to_string().contains("DEL must come before"))
    }

    fn makes_way_for_a_pod_at(&self, netns: &str) -> bool {
        if !self.host.path(netns).exists() {
            Netns::pinned(self.host.path(netns)).unwrap();
        }
        let mut config = self.config.clone();
        config["ipam"] = Value::Null;
        self.is_released_by("ADD", netns, &config)
    }
}

#[test]
fn each_caller_frees_only_what_its_evidence_proves_dead() {
    use Fact::*;
    const DEAD: bool = true;
    const KEPT: bool = false;
    // To one who only looks; to its own second ADD; to its device's next ADD; to that, at its path.
    let table: [(&[Fact], [bool; 4]); 18] = [
        (&[], [KEPT, KEPT, KEPT, KEPT]),
        (&[Unfinished], [KEPT, DEAD, DEAD, DEAD]),
        (&[EarlierBoot], [DEAD, DEAD, DEAD, DEAD]),
        (&[Returned], [DEAD, DEAD, DEAD, DEAD]),
        (&[LinkOnHost], [KEPT, KEPT, KEPT, DEAD]),
        (&[LinkOnHost, PathGone], [DEAD, DEAD, DEAD, DEAD]),
        (&[LinkDeleted], [KEPT, KEPT, KEPT, DEAD]),
        (&[LinkDeleted, PathGone], [KEPT, KEPT, KEPT, KEPT]),
        (&[Vlan, LinkDeleted, PathGone], [DEAD, DEAD, DEAD, DEAD]),
        (&[Reassigned], [KEPT, KEPT, KEPT, KEPT]),
        (&[Reassigned, LinkOnHost], [KEPT, KEPT, KEPT, DEAD]),
        (&[Reassigned, PathGone], [DEAD, DEAD, DEAD, DEAD]),
        (&[Vfio], [KEPT, KEPT, KEPT, KEPT]),
        (&[Vfio, PathGone], [KEPT, KEPT, DEAD, DEAD]),
        (&[Unbound], [KEPT, KEPT, KEPT, KEPT]),
        (&[Unbound, PathGone], [DEAD, DEAD, DEAD, DEAD]),
        (&[WrittenByGo], [KEPT, KEPT, KEPT, KEPT]),
        (&[WrittenByGo, LinkOnHost, PathGone], [DEAD, DEAD, DEAD, DEAD]),
    ];
    for (facts, expected) in table {
        let [looking, adding_again, adding] = [(); 3].map(|()| Scene::new(facts));
        let answers = [
            looking.is_dead_to_the_operator(),
            adding_again.makes_way_for_its_own_add(),
            adding.makes_way_for_a_pod_at("b"),
            Scene::new(facts).makes_way_for_a_pod_at("a"),
        ];
        assert_eq!(answers, expected, "{facts:?}");

        // STATUS, an ADD that needs the address, and GC for a listed container only look, too.
        let (needy, listing) =
            (Scene::new(facts), |ifname| json!([{"containerID": "a", "ifname": ifname}]));
        assert!(!looking.is_collected(listing("net1")), "{facts:?}");
        let answers = [
            looking.host.call("STATUS", "b", &looking.host.config("b")).is_ok(),
            needy.is_released_by("ADD", "b", &needy.host.config("b")),
            looking.is_collected(listing("eth0")),
        ];
        assert_eq!(answers, [expected[0]; 3], "{facts:?}");
        assert!(looking.is_collected(json!([])), "{facts:?}");
    }
}

#[test]
fn del_with_no_record_frees_an_allocation_that_names_its_namespace_or_a_lost_one() {
    use Fact::*;
    let table: [(&[Fact], _, _); 6] = [
        (&[Vfio], Some("a"), true),
        (&[Vfio], Some("b"), false),
        (&[Vfio], None, false),
        (&[Vfio, PathGone], Some("a"), true),
        (&[Vfio, PathGone], Some("b"), false),
        (&[Vfio, PathGone], None, true),
    ];
    for (facts, netns, is_freed) in table {
        let Scene { host, config, .. } = &Scene::new(facts);
        fs::remove_file(host.path("state/a-net1")).unwrap();
        host.call_in("DEL", "a", netns, config).unwrap();
        let allocation = host.path("state/pci").join(FUNCTION);
        assert_eq!(!allocation.exists(), is_freed, "{facts:?}, DEL in {netns:?}");
    }
}
