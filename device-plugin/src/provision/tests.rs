use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::model::Node;
use super::round::NodeLabels;
use crate::config::{Driver, validate_pools};

const NOTHING: [&str; 0] = [];

fn vfio() -> Value {
    json!({"deviceType": "vfio-pci"})
}

/// A node whose four VFs are in the pool `a`.
fn serving() -> Node {
    let mut node = Node::new("igb");
    node.configure(&[("a", "eth0#0-3", 4, json!({}))]);
    node.settle();
    node
}

#[test]
fn a_bare_pf_gets_the_most_that_its_policies_ask_for() {
    let mut node = Node::new("ice");
    node.configure(&[("a", "enp1s0#0-1", 2, json!({"mtu": 9000})), ("b", "eth0#3", 5, vfio())]);
    node.round();
    assert_eq!(
        node.told()[0],
        "policies[0] (x/a) on eth0: changing: raise the PF's MTU to 9000, set the PF up, make 5 VFs, \
         give VFs 0 to 1 the kernel's driver and an MTU of 9000"
    );
    assert_eq!(node.settle().last().unwrap(), "give VF 3 vfio-pci");
    assert_eq!(node.offered(), "aa-b-");

    node.restart();
    assert_eq!((node.settle(), node.offered()), (vec![], "aa-b-".into()));
    node.configure(&[("a", "eth0#0", 5, json!({"mtu": 1400}))]);
    assert_eq!(node.settle(), ["give VF 0 the kernel's driver and an MTU of 1400"]);
}

#[test]
fn a_new_count_waits_for_pods_and_for_the_host() {
    let mut node = serving();
    node.card.pods.insert(1, "x/a".into());
    node.card.used_by_host.insert(2);
    node.configure(&[("a", "eth0", 6, json!({}))]);
    assert_eq!((node.settle(), node.offered()), (vec![], "----".into()));
    assert!(node.told()[0].ends_with("waits on a pod that has it through x/a, for 0000:02:00.1"));
    node.card.pods.clear();
    assert_eq!(node.settle(), NOTHING);
    assert!(node.told()[0].ends_with("waits on the host, for 0000:02:00.2"));
    node.card.used_by_host.clear();
    assert_eq!(node.settle()[..2], ["remove the VFs", "make 6 VFs"]);
    assert_eq!(node.offered(), "aaaaaa");
}

#[test]
fn each_vf_is_rebound_when_it_is_free() {
    let mut node = serving();
    node.card.pods.insert(2, "x/a".into());
    node.configure(&[("a", "eth0#0-1", 4, json!({})), ("b", "eth0#2-3", 4, vfio())]);
    assert_eq!((node.settle(), node.offered()), (vec!["give VF 3 vfio-pci".into()], "aa-b".into()));
    node.card.pods.clear();
    assert_eq!((node.settle(), node.offered()), (vec!["give VF 2 vfio-pci".into()], "aabb".into()));
}

#[test]
fn a_vf_that_its_pod_rebinds_stays_counted_and_is_mended_afterwards() {
    let mut node = serving();
    node.card.pods.insert(0, "x/a".into());
    node.card.vfs.borrow_mut()[0].0 = Some(Driver::Vfio);
    assert_eq!((node.settle(), node.offered()), (vec![], "aaaa".into()));
    node.card.pods.clear();
    assert_eq!(node.settle(), ["give VF 0 the kernel's driver"]);
}

#[test]
fn the_lower_priority_number_takes_the_vfs() {
    let mut node = Node::new("igb");
    let strong = json!({"priority": 10});
    node.configure(&[
        ("a", "eth0", 8, json!({})),
        ("b", "eth0#0-1", 3, strong),
        ("c", "eth0#2", 4, json!({})),
    ]);
    node.settle();
    assert_eq!(node.offered(), "bbc-");
    assert_eq!(node.told()[0], "policies[0] (x/a) on eth0: overridden: policies[1] has VF 0");
}

#[test]
fn a_bad_policy_costs_only_itself_and_resets_nothing() {
    for (pf, count, more, expected) in [
        ("eth0#4-7", 9, json!({}), "numVfs is 9, and the card allows 8"),
        ("eth0#4-7", 8, vfio(), "vfio-pci needs an IOMMU"),
        ("eth0#3-7", 8, json!({}), "policies[0] has VF 3"),
        ("eth0#4-7", 8, json!({"mtu": 9217}), "the card allows 9216"),
        ("eth0#4-7", 8, json!({"linkType": "IB"}), "link type is eth"),
        ("eth0#4-7", 8, json!({"isRdma": true}), "no RDMA device"),
        ("eth0#4-7", 8, json!({"eSwitchMode": "switchdev"}), "no switchdev mode"),
        ("eth0#4-7", 8, json!({"externallyManaged": true, "mtu": 9000}), "has an MTU of 1500"),
        ("eth0#4-7", 8, json!({"nodeSelector": {"a": "b"}}), "needs the node's labels"),
        ("eth0#4-8", 8, json!({}), "numVfs must be at least 9"),
        ("eth0#4-7", 8, json!({"vdpaType": "vhost"}), "vdpaType is not supported"),
        ("eth0#4-7", 8, json!({"nicSelector": 7}), "nicSelector"),
    ] {
        let mut node = Node::new("igb");
        node.card.pf.borrow_mut().has_iommu = false;
        node.configure(&[("a", "eth0#0-3", 8, json!({}))]);
        node.settle();
        // Without the second policy, the first one's count would destroy the VFs.
        node.configure(&[("a", "eth0#0-3", 4, json!({})), ("b", pf, count, more)]);
        assert_eq!((node.settle(), node.offered()), (vec![], "aaaa----".into()), "{expected}");
        let told = &node.told()[1];
        assert!(told.contains(": failed: ") && told.contains(expected), "{told}");
    }
}

#[test]
fn a_slip_in_a_policy_keeps_its_last_definition() {
    let mut node = serving();
    node.configure(&[("a", "eth0", 4, json!({"mut": 9000})), ("b", "eth9", 1, json!({}))]);
    assert_eq!((node.settle(), node.offered()), (vec![], "aaaa".into()));
    assert!(node.told()[0].contains("\"mut\"") && node.told()[2].contains("unmatched"));

    // Of two with one name, the one that is deleted does not come back in the other's place.
    node.configure(&[("a", "eth0#0", 4, json!({})), ("a", "eth0#1", 4, json!({}))]);
    node.configure(&[("a", "eth0#1", 4, json!({"mut": 1})), ("b", "eth9", 1, json!({}))]);
    assert_eq!((node.settle(), node.offered()), (vec![], "-a--".into()));
}

#[test]
fn a_count_that_the_card_refuses_is_not_tried_again_at_the_cost_of_other_vfs() {
    let mut node = serving();
    node.card.room = 4;
    node.configure(&[("a", "eth0#0-3", 4, json!({})), ("b", "eth0#4-7", 8, json!({}))]);
    assert_eq!(node.settle()[..3], ["remove the VFs", "make 8 VFs", "make 4 VFs"]);
    (0..5).for_each(|_| assert_eq!(node.settle(), NOTHING));
    assert_eq!(node.offered(), "aaaa");
    assert!(node.told()[1].ends_with("failed: cannot make 8 VFs: Cannot allocate memory"));

    let mut node = Node::new("igb");
    node.card.room = 0;
    node.configure(&[("a", "eth0", 2, json!({}))]);
    node.settle();
    node.card.room = 8;
    (0..2).for_each(|_| drop(node.settle()));
    assert_eq!(node.offered(), "aa");
}

#[test]
fn several_refusals_are_remembered_together_and_through_other_edits() {
    let mut node = serving();
    (node.card.room, node.card.has_xdp) = (4, true);
    let mut policies =
        vec![("a", "eth0#0-3", 4, json!({})), ("b", "eth0#4", 6, json!({"mtu": 9000}))];
    node.configure(&policies);
    assert_eq!(
        (node.settle(), node.offered()),
        (vec!["raise the PF's MTU to 9000".into()], "aaaa".into())
    );
    policies.push(("c", "eth0#5", 6, json!({})));
    node.configure(&policies);
    (0..2).for_each(|_| drop(node.settle()));
    policies.insert(0, ("d", "eth9", 1, json!({})));
    node.configure(&policies);
    assert_eq!((node.settle(), node.offered()), (vec![], "aaaa".into()));
}

#[test]
fn a_slip_in_a_stronger_policy_lets_no_weaker_one_change_its_vfs() {
    for (count, more) in [(400, json!({"priority": 1})), (4, json!({"priority": 1, "mut": 1}))] {
        let mut node = serving();
        node.configure(&[("b", "eth0", count, more.clone()), ("c", "eth0", 8, vfio())]);
        assert_eq!((node.settle(), node.offered()), (vec![], "----".into()));
        // One that needs no change goes on serving.
        node.configure(&[("d", "eth0", count, more), ("a", "eth0", 4, json!({}))]);
        assert_eq!((node.settle(), node.offered()), (vec![], "aaaa".into()));
    }
}

#[test]
fn a_change_that_waits_can_be_taken_back_by_an_empty_list() {
    let mut node = serving();
    node.card.pods.insert(1, "x/a".into());
    node.configure(&[("a", "eth0", 6, json!({}))]);
    node.settle();
    node.configure(&[]);
    node.card.pods.clear();
    assert_eq!(node.settle(), NOTHING);
}

#[test]
fn a_mode_is_not_changed_under_subfunctions() {
    let mut node = Node::new("mlx5");
    node.card.pf.borrow_mut().has_subfunctions = true;
    node.configure(&[("a", "eth0", 2, json!({"eSwitchMode": "switchdev"}))]);
    assert_eq!(node.settle(), NOTHING);
    assert!(node.told()[0].ends_with("would destroy the PF's subfunctions"));
}

#[test]
fn an_external_pf_is_left_alone_and_its_vfs_are_still_bound() {
    let mut node = serving();
    node.card.pf.borrow_mut().link.as_mut().unwrap().is_up = false;
    node.configure(&[(
        "b",
        "eth0",
        1,
        json!({"externallyManaged": true, "deviceType": "vfio-pci"}),
    )]);
    assert_eq!((node.settle(), node.offered()), (vec!["give VF 0 vfio-pci".into()], "b---".into()));
}

#[test]
fn nothing_changes_until_the_nodes_labels_are_known() {
    let mut node = serving();
    let labelled = json!({"nodeSelector": {"sriov": "true"}, "priority": 1});
    node.configure(&[("a", "eth0", 2, vfio()), ("b", "eth0", 4, labelled)]);
    node.labels = NodeLabels::Awaited("no file".into());
    assert_eq!((node.settle(), node.offered()), (vec![], "----".into()));
    node.labels = NodeLabels::Known([("sriov".into(), "true".into())].into());
    assert_eq!((node.settle(), node.offered()), (vec![], "bbbb".into()));
    node.labels = NodeLabels::Known([("sriov".into(), "false".into())].into());
    node.settle();
    assert_eq!((node.offered(), node.told().len()), ("aa".into(), 1));
}

#[test]
fn a_kill_at_any_write_is_finished_by_the_next_start_on_each_driver() {
    for (driver, writes) in
        ["ice", "mlx5", "bnxt"].into_iter().flat_map(|it| (1..=8).map(move |n| (it, n)))
    {
        let mut node = Node::new(driver);
        node.configure(&[("a", "eth0", 1, json!({}))]);
        node.settle();
        let switchdev = json!({"eSwitchMode": "switchdev", "mtu": 9000});
        node.configure(&[("a", "eth0#0-1", 3, switchdev), ("b", "eth0#2", 3, vfio())]);
        node.card.writes_left.set(Some(writes));
        node.settle();
        let kernel = (Some(Driver::Kernel), 9000);
        assert_eq!(*node.card.vfs.borrow(), [kernel, kernel, (Some(Driver::Vfio), 1500)]);
        assert_eq!((node.card.pf.borrow().switchdev, node.offered()), (Some(true), "aab".into()));
    }
}

#[test]
fn validate_takes_a_pasted_spec_and_names_what_it_cannot() {
    let errors = |policies: Value| {
        validate_pools(json!({"policies": policies}).to_string().as_bytes(), "x").errors
    };
    let spec = json!({
        "resourceName": "a", "nodeSelector": {"a": "true"}, "numVfs": 8, "priority": 99, "mtu": 0,
        "nicSelector": {"vendor": "8086", "deviceID": "", "pfNames": ["eth0#0-3"], "netFilter": ""},
        "deviceType": "netdevice", "isRdma": false, "bridge": {}, "vdpaType": "", "linkType": "ETH",
        "excludeTopology": true, "needVhostNet": true,
    });
    assert_eq!(errors(json!([spec])), NOTHING);
    assert!(errors(json!([spec, spec]))[0].contains("overlap those of policies[0]"));
    assert!(
        errors(json!([{"kind": "SriovNetworkNodePolicy", "spec": spec}]))[0]
            .contains("inside \"spec\"")
    );
    for (key, value, expected) in [
        ("bridge", json!({"ovs": {}}), "bridge is not supported"),
        (
            "nicSelector",
            json!({"netFilter": "openstack/NetworkID:1"}),
            "netFilter is not supported",
        ),
        ("nicSelector", json!({"pfName": ["eth0"]}), "did you mean \"pfNames\""),
        ("nicSelector", json!({}), "nicSelector needs"),
        ("numVfs", Value::Null, "\"numVfs\" is required"),
        ("priority", json!(100), "from 0 to 99"),
        ("deviceType", json!("igb_uio"), "netdevice or vfio-pci"),
    ] {
        let mut wrong = spec.clone();
        wrong[key] = value;
        let found = errors(json!([wrong]));
        assert!(found[0].contains(expected), "{found:?}");
    }
}

proptest! {
    #![proptest_config(crate::seeded::cases(300))]

    /// The model itself fails a write to a VF that a pod or the host has.
    #[test]
    fn no_vf_is_taken_or_offered_wrongly_whatever_happens(events in vec((0..9_u8, 0..8_u32, 0..8_u32), 0..60)) {
        let mut node = serving();
        let mut count = 4;
        for (event, a, b) in events {
            match event {
                0 => {
                    count = if b < 3 { a.max(2) } else { count };
                    let (low, high) = (format!("eth0#0-{}", a % (count - 1)), format!("eth0#{}-{}", a % (count - 1) + 1, count - 1));
                    node.configure(&[("a", &low, count, json!({"mtu": 1500 + b % 2})), ("b", &high, count, vfio())]);
                }
                1 | 2 => node.card.pods.extend(node.listed().remove_entry(&a).filter(|_| !node.card.used_by_host.contains(&a) && !node.card.pods.contains_key(&a))),
                3 | 4 => drop(node.card.pods.pop_first()),
                5 if node.listed().contains_key(&a) && !node.card.pods.contains_key(&a) => drop(node.card.used_by_host.insert(a)),
                6 => node.card.used_by_host.clear(),
                7 => node.card.writes_left.set(Some(a as usize)),
                _ => {}
            }
            node.round();
            for (index, resource) in node.listed() {
                let driver = if resource == "x/b" { Driver::Vfio } else { Driver::Kernel };
                prop_assert_eq!(node.card.vfs.borrow()[index as usize].0, Some(driver));
            }
        }
        (node.card.pods, node.card.used_by_host) = Default::default();
        node.card.writes_left.set(None);
        node.settle();
        prop_assert_eq!(node.listed().len(), count as usize, "{:?}", node.told());
    }
}
