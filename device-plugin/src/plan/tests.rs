use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::*;
use crate::node::tests::Card;

const VF0: &str = "0000:02:00.0";

/// Plans again and again, as the daemon does.
#[derive(Default)]
struct Planner {
    config: Config,
    devices: Vec<Device>,
    holders: Holders,
    previous_pools: Vec<String>,
    plan: Plan,
}

impl Planner {
    fn new(card: &Card, pools: Value) -> Self {
        let mut planner = Self { devices: card.devices(), ..Self::default() };
        planner.configure(pools);
        planner
    }

    /// Each key is a pool's name. Its value is the pool, or else only its selectors.
    fn configure(&mut self, pools: Value) {
        let pool = |(name, value): (&String, &Value)| {
            let mut pool = if value.get("selectors").is_some() {
                value.clone()
            } else {
                json!({"selectors": value})
            };
            pool["resourceName"] = name.as_str().into();
            pool
        };
        let pools: Value = pools.as_object().unwrap().iter().map(pool).collect();
        let text = json!({"resourceList": pools}).to_string();
        self.config = Config::parse(text.as_bytes(), "x", &Config::default()).unwrap();
    }

    fn vf0(&mut self) -> &mut Device {
        self.devices.iter_mut().find(|device| device.id == VF0).unwrap()
    }

    /// Plans, and says what became of the first VF.
    fn step(&mut self) -> String {
        let devices: Vec<_> = self.devices.iter().cloned().map(Arc::new).collect();
        self.plan =
            plan(&self.config, &devices, &self.holders, &Changes::default(), &self.plan, &|_| {
                self.previous_pools.clone()
            });
        self.plan.verdict(VF0).map_or("is in no pool".into(), |verdict| verdict.to_string())
    }

    fn members(&self, resource: &str) -> Vec<&str> {
        let is_member = |id: &&String| self.plan.verdict(id) == Some(Verdict::Healthy(resource));
        self.plan.assignments.keys().filter(is_member).map(|id| &id[5..]).collect()
    }
}

#[test]
fn lists_are_ored_keys_are_anded_and_the_first_pool_wins() {
    let card = Card::with_vfs(6);
    card.vfs[5].clone().attribute("acpi_index", "7");
    let mut planner = Planner::new(
        &card,
        json!({
            "none": {"pfNames": ["eth0"], "drivers": ["vfio-pci"]},
            "a": {"pfNames": ["ETH0#0", "eth0#3"], "vendors": ["15b3", "8086"], "linkTypes": ["ether"]},
            "b": [{"rootDevices": ["01:00.0#0-1,4"]}, {"acpiIndexes": ["7"]}],
            "rest": {},
        }),
    );
    planner.step();
    assert_eq!(planner.members("x/none"), [""; 0]);
    assert_eq!(planner.members("x/a"), ["02:00.0", "02:00.3"]);
    assert_eq!(planner.members("x/b"), ["02:00.1", "02:00.4", "02:00.5"]);
    assert_eq!(planner.members("x/rest"), ["02:00.2"]);
}

#[test]
fn a_device_is_withdrawn_then_found_free_then_offered() {
    let mut planner = Planner::new(&Card::with_vfs(1), json!({"a": {}}));
    assert_eq!(planner.step(), "is in x/a");
    planner.configure(json!({"b": {}}));
    assert_eq!(planner.step(), "waits to join x/b: it is leaving its former pool");
    planner.holders.add(VF0, "x/a");
    assert_eq!(planner.step(), "waits to join x/b: a pod holds it through x/a");
    planner.holders = Holders::default();
    planner.holders.certainty = Certainty::Unknown("torn".into());
    assert_eq!(planner.step(), "waits to join x/b: a pod may hold it: torn");
    planner.holders = Holders::default();
    planner.vf0().usage = Usage::InNamespace;
    assert_eq!(planner.step(), "waits to join x/b: it is in another network namespace");
    planner.vf0().usage = Usage::Idle;
    assert_eq!(planner.step(), "is in x/b");
    assert_eq!(planner.plan.unsettled().count(), 0);
}

#[test]
fn a_held_device_that_changes_its_driver_stays_counted_until_its_pod_is_gone() {
    let card = Card::with_vfs(1);
    let driver = card.devices().into_iter().find(|it| it.id == VF0).unwrap().wiring.driver;
    let pools = json!({"dpdk": {"drivers": ["vfio-pci"]}, "a": {"drivers": [driver]}});
    let mut planner = Planner::new(&card, pools);
    assert_eq!(planner.step(), "is in x/a");
    planner.holders.add(VF0, "x/a");
    planner.vf0().wiring.driver = Some("vfio-pci".into());
    assert_eq!(planner.step(), "is in x/a");
    assert!(planner.plan.unsettled().eq([VF0]));
    planner.holders = Holders::default();
    assert_eq!(planner.step(), "waits to join x/dpdk: it is leaving its former pool");
    assert_eq!(planner.step(), "is in x/dpdk");
}

#[test]
fn after_a_restart_with_holders_unknown_devices_stay_but_do_not_move() {
    for (previous_pools, expected) in
        [("x/a", "is in x/a"), ("x/old", "waits to join x/a: a pod may hold it: torn")]
    {
        let mut planner = Planner::new(&Card::with_vfs(1), json!({"a": {}}));
        planner.holders.certainty = Certainty::Unknown("torn".into());
        planner.previous_pools = vec![previous_pools.into()];
        assert_eq!(planner.step(), expected);
    }
}

#[test]
fn a_vf_keeps_its_pool_while_a_pod_hides_its_netdev_and_rdma_device() {
    let card = Card::with_vfs(1);
    card.pf.clone().attribute("net/eth0/type", "32");
    card.vfs[0].clone().rdma(2, 0x8001).without("net/vf0").without("infiniband/mlx5_2");
    let pool = |key| json!({"linkTypes": ["infiniband"], "isRdma": true, "pKeys": [key]});
    let mut planner = Planner::new(&card, json!({"other": pool("0x7fff"), "a": pool("0x8001")}));
    planner.holders.add(VF0, "x/a");
    assert_eq!(planner.step(), "is in x/a");
}

#[test]
fn an_unbound_vf_is_unhealthy_and_a_vanished_one_is_gone() {
    let mut planner = Planner::new(
        &Card::with_vfs(1),
        json!({"vfio": {"drivers": ["vfio-pci"]}, "a": {"drivers": ["iavf"]}}),
    );
    assert_eq!(planner.step(), "is in x/a");
    planner.vf0().wiring.driver = None;
    assert_eq!(planner.step(), "is unhealthy in x/a: it has no driver");
    planner.devices.clear();
    assert_eq!(planner.step(), "is in no pool");
    planner.step();
    assert!(planner.plan.assignments.is_empty());
}

#[test]
fn a_vf_that_is_used_by_no_pod_is_unhealthy_with_the_reason() {
    let card = Card::with_vfs(1);
    card.vfs[0].clone().without("net").driver("vfio-pci").iommu_group(9).attribute("enable", "1");
    let mut planner = Planner::new(&card, json!({"a": {}}));
    assert_eq!(
        planner.step(),
        "is unhealthy in x/a: a process has it open through vfio, and no pod holds it"
    );
    planner.configure(json!({"a": {"selectors": {}, "ignoreBusy": true}}));
    assert_eq!(planner.step(), "is in x/a");
    planner.configure(json!({"a": {}}));
    planner.holders.add(VF0, "x/a");
    assert_eq!(planner.step(), "is in x/a");
}

#[test]
fn the_uplink_is_offered_only_by_its_address() {
    let mut planner = Planner::new(&Card::with_vfs(1), json!({"a": {}}));
    (planner.vf0().is_uplink, planner.vf0().usage) = (true, Usage::Under("bond0".into()));
    assert_eq!(planner.step(), "is in no pool");
    planner.configure(json!({"a": {"pciAddresses": [VF0]}}));
    assert_eq!(planner.step(), "is in x/a");
}

#[test]
fn carrier_counts_only_where_asked_and_only_once_it_has_lasted() {
    let mut planner = Planner::new(&Card::with_vfs(1), json!({"a": {}}));
    planner.vf0().carrier = Some(Carrier { up: false, steady_for: Duration::MAX });
    assert_eq!(planner.step(), "is in x/a");
    planner.configure(json!({"a": {"selectors": {}, "requireCarrier": true}}));
    for (up, seconds, healthy, recheck) in [
        (true, 9, true, None),
        (false, 1, true, Some(2)),
        (true, 0, true, None),
        (false, 3, false, None),
        (true, 2, false, Some(1)),
        (true, 3, true, None),
    ] {
        planner.vf0().carrier = Some(Carrier { up, steady_for: Duration::from_secs(seconds) });
        assert_eq!(planner.step() == "is in x/a", healthy, "{up} for {seconds} s");
        assert_eq!(planner.plan.damping_ends, recheck.map(Duration::from_secs));
    }
}

/// What happens between two plans. VFs go by their number.
#[derive(Debug, Clone)]
enum Change {
    /// This pool comes first, and takes the VFs up to this one.
    Reload(&'static str, u8),
    Restart,
    Allocate(u8),
    Release(u8),
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        1 => (select(&["a", "b", "c"][..]), 0..8_u8).prop_map(|(pool, last)| Change::Reload(pool, last)),
        1 => Just(Change::Restart),
        4 => (0..8_u8).prop_map(Change::Allocate),
        4 => (0..8_u8).prop_map(Change::Release),
    ]
}

#[test]
fn under_any_churn_no_held_vf_is_offered_twice_and_every_free_one_arrives() {
    let (card, moves) = (Card::with_vfs(8), Cell::new(0));
    let id = |vf| format!("0000:02:00.{vf}");
    let scripts = vec((change(), proptest::bool::weighted(0.25)), 0..200);
    let outcome = TestRunner::new(crate::seeded::cases(50)).run(&scripts, |script| {
        let mut planner = Planner::new(&card, json!({"a": {}}));
        let mut pods = BTreeMap::<String, String>::new();
        for (change, checkpoint_is_torn) in script {
            match change {
                Change::Reload(pool, last) => planner
                    .configure(json!({pool: {"pfNames": [format!("eth0#0-{last}")]}, "rest": {}})),
                Change::Restart => planner.plan = Plan::default(),
                Change::Allocate(vf) => {
                    if let Some(Verdict::Healthy(resource)) = planner.plan.verdict(&id(vf)) {
                        pods.insert(id(vf), resource.into());
                    }
                }
                Change::Release(vf) => drop(pods.remove(&id(vf))),
            }
            planner.holders = Holders::default();
            // A restart with holders unknown rests on the files, which another test covers.
            if checkpoint_is_torn && planner.plan.assignments.len() == 8 {
                planner.holders.certainty = Certainty::Unknown("torn".into());
            } else {
                pods.iter().for_each(|(id, resource)| planner.holders.add(id, resource));
            }
            planner.step();
            moves.set(moves.get() + planner.plan.waiting.len());
            for (id, resource) in &pods {
                let listed = planner.plan.assignments.get(id).filter(|it| it.listed);
                prop_assert!(listed.is_none_or(|it| it.pool.resource == *resource), "{id}");
            }
        }
        planner.holders = Holders::default();
        planner.step();
        planner.step();
        prop_assert_eq!((planner.plan.assignments.len(), planner.plan.unsettled().count()), (8, 0));
        Ok(())
    });
    outcome.unwrap();
    assert!(moves.get() > 1000, "the scripts moved too few VFs to show anything");
}

#[test]
fn a_device_changes_its_allocator_only_once_the_former_cannot_have_given_it() {
    let by = |allocator| json!({"a": {"selectors": {}, "allocator": allocator}});
    let mut planner = Planner::new(&Card::with_vfs(1), by("devicePlugin"));
    assert_eq!(planner.step(), "is in x/a");
    planner.holders.add(VF0, "x/a");
    planner.configure(by("dra"));
    assert_eq!(planner.step(), "waits to join x/a: it is leaving its former pool");
    assert_eq!(planner.step(), "waits to join x/a: a pod holds it through x/a");
    planner.holders = Holders::new(Certainty::Unknown("no checkpoint".into()), false);
    assert_eq!(planner.step(), "waits to join x/a: a pod may hold it: no checkpoint");
    planner.holders = Holders::default();
    assert_eq!(planner.step(), "is in x/a");
    assert!(planner.plan.listings().is_empty());

    planner.holders.add_claim(
        VF0,
        "x/a",
        ClaimHold { claim: "ns/c".into(), ..ClaimHold::default() },
    );
    planner.configure(by("devicePlugin"));
    planner.step();
    assert_eq!(planner.step(), "waits to join x/a: the claim ns/c holds it");
    planner.holders = Holders::default();
    planner.holders.offers.insert(VF0.into(), "x/a".into());
    assert_eq!(
        planner.step(),
        "waits to join x/a: the scheduler may have given it to a claim of x/a"
    );
    planner.holders.offers.clear();
    planner.holders.unread_claims = Some("damaged".into());
    assert_eq!(planner.step(), "waits to join x/a: a pod may hold it: damaged");
    planner.holders.unread_claims = None;
    assert_eq!(planner.step(), "is in x/a");
}

#[test]
fn a_waiting_dra_pool_never_brings_its_name_to_the_kubelet() {
    let pools = json!({"a": {"selectors": {}, "allocator": "dra"}});
    for (former, served) in [("x/old", HANDOVER), ("x/a", "x/a")] {
        let mut planner = Planner::new(&Card::with_vfs(1), pools.clone());
        planner.holders.add(VF0, former);
        assert_eq!(planner.step(), format!("waits to join x/a: a pod holds it through {former}"));
        assert_eq!(Vec::from_iter(planner.plan.listings().into_keys()), [served]);
    }
}
