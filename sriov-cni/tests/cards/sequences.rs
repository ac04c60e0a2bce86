//! Random calls and mishaps on each driver. A failure prints its seed and its shortest script.

use std::fs;

use ferrule_cni::{Code, Error};
use ferrule_link::{Errno, Vf, VfLinkState, VfSetting, VfVlan, VlanProtocol};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};
use proptest::{collection, option, sample};
use serde_json::{Value, json};

use crate::card::{MULTICAST, Mac, NOARP, Netdev, OWN, UP, ms};
use crate::drivers::{Bnxt, Driver, Iavf, Igb, Ixgbe, Mlx4, Mlx5};
use crate::kernel::VF_ADDRESS;
use crate::node::{Lasting, Node, PODS, on_node};

const PODS_MAC: Mac = [2, 0, 0, 0, 0, 1];
const ADMINS_MAC: Mac = [2, 0, 0, 0, 0, 0xad];
const WORKLOADS_MAC: Mac = [2, 0, 0, 0, 0, 0xb];

#[derive(Debug, Clone, Copy)]
enum Start {
    New,
    OnVfio,
    HasBeenUp,
    IsUp,
    Administered(VfSetting),
}

#[derive(Debug, Clone)]
enum Step {
    /// A new pod asks for the VF.
    Add(Network),
    /// These are for the oldest pod that has not been deleted.
    Del,
    Check,
    LoseNamespace,
    /// With every pod listed that still has its namespace.
    Gc,
    /// The next call is killed after so many requests.
    Kill(u32),
    /// Of the function, for so many milliseconds.
    Reset(u64),
    Link(bool),
    Wait(u64),
    Workload(Change),
}

#[derive(Debug, Clone, Copy)]
enum Change {
    Mac,
    Mtu,
    Flags,
    Others,
}

#[derive(Debug, Clone)]
struct Network {
    settings: Vec<VfSetting>,
    mtu: Option<u32>,
    has_ipam: bool,
}

const fn vlan(id: u32, protocol: VlanProtocol) -> VfSetting {
    VfSetting::Vlan(VfVlan { id, qos: 0, protocol })
}

fn starts() -> impl Strategy<Value = Start> {
    let settings = [VfSetting::Mac(OWN), VfSetting::Mac(ADMINS_MAC), vlan(7, VlanProtocol::Dot1Q)];
    let plain = [Start::New, Start::OnVfio, Start::HasBeenUp, Start::IsUp];
    sample::select([&plain[..], &settings.map(Start::Administered)].concat())
}

fn networks() -> impl Strategy<Value = Network> {
    use VfSetting::{LinkState, Rate, SpoofCheck, Trust};
    let maybe =
        |chance, values: &[VfSetting]| option::weighted(chance, sample::select(values.to_vec()));
    let tags = [0, 5, 5, 6].map(|id| vlan(id, VlanProtocol::Dot1Q));
    let settings = [
        maybe(0.5, &[&tags[..], &[vlan(8, VlanProtocol::Dot1Ad)]].concat()),
        maybe(0.5, &[VfSetting::Mac(PODS_MAC)]),
        maybe(
            0.25,
            &[Rate { min: 0, max: 100 }, Rate { min: 0, max: 200 }, Rate { min: 50, max: 0 }],
        ),
        maybe(0.3, &[SpoofCheck(true), SpoofCheck(false)]),
        maybe(0.3, &[Trust(true), Trust(true), Trust(false)]),
        maybe(0.15, &[VfLinkState::Auto, VfLinkState::Enable, VfLinkState::Disable].map(LinkState)),
    ];
    (settings, option::weighted(0.25, Just(9000)), proptest::bool::weighted(0.25)).prop_map(
        |(settings, mtu, has_ipam)| Network {
            settings: settings.into_iter().flatten().collect(),
            mtu,
            has_ipam,
        },
    )
}

fn steps() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => networks().prop_map(Step::Add),
        3 => Just(Step::Del),
        2 => sample::select(&[Step::Check, Step::LoseNamespace, Step::Gc][..]),
        2 => (0..30_u32).prop_map(Step::Kill),
        2 => sample::select(&[0, 200, 1500, 20_000][..]).prop_map(Step::Reset),
        1 => any::<bool>().prop_map(Step::Link),
        1 => sample::select(&[300, 20_000][..]).prop_map(Step::Wait),
        2 => sample::select(&[Change::Mac, Change::Mtu, Change::Flags, Change::Others][..]).prop_map(Step::Workload),
    ]
}

impl Network {
    fn keys(&self) -> Value {
        let mut keys = json!({"mtu": self.mtu, "ipam": self.has_ipam.then_some(true)});
        for setting in &self.settings {
            match *setting {
                VfSetting::Vlan(it) => {
                    (keys["vlan"], keys["vlanProto"]) =
                        (it.id.into(), it.protocol.to_string().into())
                }
                VfSetting::Mac(mac) => keys["mac"] = ferrule_cni::Mac(mac).to_string().into(),
                VfSetting::Rate { min, max } => {
                    (keys["min_tx_rate"], keys["max_tx_rate"]) = (min.into(), max.into())
                }
                VfSetting::SpoofCheck(on) => keys["spoofchk"] = on.into(),
                VfSetting::Trust(on) => keys["trust"] = on.into(),
                VfSetting::LinkState(state) => keys["link_state"] = state.to_string().into(),
            }
        }
        keys
    }
}

/// One script, under way.
struct Run<'a> {
    node: &'a Node,
    before: Lasting,
    /// The pods whose DEL has not succeeded, oldest first, each with its keys.
    pods: Vec<(usize, Value)>,
    next_pod: usize,
    /// The pod whose ADD has succeeded and which has not begun to end, and whether it has changed anything.
    running: Option<(usize, bool)>,
}

impl<'a> Run<'a> {
    fn new(node: &'a Node, start: Start) -> Self {
        node.files().iter().for_each(|file| fs::remove_file(file).unwrap());
        let _ = fs::remove_file(node.path(&format!("state/pci/vf_lock/{VF_ADDRESS}.lock")));
        node.renew(!matches!(start, Start::OnVfio));
        match start {
            Start::New | Start::OnVfio => {}
            Start::HasBeenUp => node.bounce(),
            Start::IsUp => {
                node.model.change(|card| node.model.set_flags(card, MULTICAST | UP).unwrap())
            }
            Start::Administered(setting) => node.administer(setting),
        }
        Self { node, before: node.lasting(), pods: Vec::new(), next_pod: 0, running: None }
    }

    fn take(&mut self, step: &Step) -> TestCaseResult {
        let (node, model) = (self.node, &self.node.model);
        match (step, self.pods.first().cloned()) {
            (Step::Add(network), _) => self.add(network)?,
            (Step::Del, Some((pod, keys))) => {
                self.running.take_if(|running| running.0 == pod);
                if self.call("DEL", pod, &keys)? {
                    self.lose(pod);
                    self.pods.remove(0);
                }
            }
            (Step::Check, Some((pod, keys))) => {
                if let Some(Err(error)) = node.try_call("CHECK", pod, &keys) {
                    let is_intact = self.running == Some((pod, false));
                    prop_assert!(!is_intact || error.code() == Code::TRY_AGAIN, "CHECK: {error}");
                }
            }
            (Step::LoseNamespace, Some((pod, _))) => self.lose(pod),
            (Step::Gc, _) => {
                let live =
                    self.pods.iter().filter(|(pod, _)| node.path(&format!("netns{pod}")).exists());
                let valid: Value = live
                    .map(|(pod, _)| json!({"containerID": format!("pod{pod}"), "ifname": "net1"}))
                    .collect();
                self.call("GC", 0, &json!({"cni.dev/valid-attachments": valid}))?;
            }
            (Step::Del | Step::Check | Step::LoseNamespace, None) => {}
            (&Step::Kill(after), _) => *model.kill_after.lock().unwrap() = Some(after),
            (&Step::Reset(millis), _) => model.change(|card| {
                model.driver.reset_function(card, ms(millis));
                // A kernel driver that is running notices, and starts again.
                if card.is_up() {
                    model.driver.close(card);
                    let _ = model.driver.open(card);
                }
            }),
            (&Step::Link(is_up), _) => model.card().has_link = is_up,
            (&Step::Wait(millis), _) => node.wait(millis),
            (&Step::Workload(change), _) => self.work(change),
        }
        if let Some((pod, _)) = self.running.filter(|_| self.before.dev.is_some()) {
            prop_assert!(node.has_netdev(pod), "a running pod lost its VF");
        }
        Ok(())
    }

    /// Says whether it succeeded. A failure must be one that passes, or else the driver's last word.
    fn call(&self, verb: &str, pod: usize, keys: &Value) -> Result<bool, TestCaseError> {
        self.node.model.card().refused_for_good = false;
        let outcome = self.node.try_call(verb, pod, keys);
        let is_lasting = verb == "ADD" && self.node.model.card().refused_for_good;
        let is_right = |error: &Error| {
            error.code() == Code::TRY_AGAIN || is_lasting && error.code() == Code::UNSUPPORTED_FIELD
        };
        if let Some(Err(error)) = &outcome {
            prop_assert!(is_right(error), "{verb}: {:?}: {error}", error.code());
        }
        Ok(outcome == Some(Ok(())))
    }

    fn lose(&mut self, pod: usize) {
        self.running.take_if(|running| running.0 == pod);
        self.node.destroy(pod);
    }

    fn add(&mut self, network: &Network) -> TestCaseResult {
        let pod = self.next_pod;
        self.next_pod += 1;
        pod.checked_sub(PODS).into_iter().for_each(|former| self.lose(former));
        self.node.create(pod);
        self.pods.push((pod, network.keys()));
        if self.call("ADD", pod, &network.keys())? {
            prop_assert!(self.running.replace((pod, false)).is_none(), "two pods have the VF");
            self.check_pod(network)?;
        }
        Ok(())
    }

    /// The pod has all that it asked for, and nothing of an earlier pod's.
    fn check_pod(&self, network: &Network) -> TestCaseResult {
        let (now, model) = (self.node.lasting(), &self.node.model);
        let card = model.card();
        let asked = |kind: fn(&VfSetting) -> bool| network.settings.iter().any(kind);
        for &setting in &network.settings {
            prop_assert!(card.vf.has(setting), "{setting:?} does not hold");
        }
        let has_rate = asked(|it| matches!(it, VfSetting::Rate { .. }));
        let (was, is) = (&self.before.vf, &now.vf);
        let rates = |vf: &Vf| (vf.min_tx_rate, vf.max_tx_rate);
        prop_assert!(is.vlan == was.vlan || asked(|it| matches!(it, VfSetting::Vlan(_))));
        prop_assert!(rates(is) == rates(was) || has_rate);
        prop_assert!(
            is.spoofchk == was.spoofchk || asked(|it| matches!(it, VfSetting::SpoofCheck(_)))
        );
        prop_assert!(is.trust == was.trust || asked(|it| matches!(it, VfSetting::Trust(_))));
        prop_assert!(
            is.link_state == was.link_state || asked(|it| matches!(it, VfSetting::LinkState(_)))
        );

        let has_mac = asked(|it| matches!(it, VfSetting::Mac(_)));
        prop_assert!(has_mac || ![PODS_MAC, WORKLOADS_MAC].contains(&card.vf.mac));
        prop_assert!(!has_mac || card.pinned, "the pod can change the MAC that it was given");
        if let Some((was, is)) = self.before.dev.as_ref().zip(now.dev) {
            let (name, flags, mtu) =
                ("net1".into(), was.flags | UP, network.mtu.unwrap_or(was.mtu));
            prop_assert_eq!(&is, &Netdev { pod: is.pod, name, flags, mtu, ..was.clone() });
            prop_assert!(has_mac || card.dev.permanent != PODS_MAC);
            prop_assert!(model.driver.passes_frames(&card), "the pod reaches nobody: {card:?}");
        }
        drop(card);
        // A virtual machine announces the address that it was given.
        model.change(|card| !card.is_bound && card.pinned && model.driver.grant(card, card.vf.mac));
        Ok(())
    }

    fn work(&mut self, change: Change) {
        let Some((_, has_changed)) = &mut self.running else { return };
        *has_changed = true;
        let model = &self.node.model;
        // The driver may refuse.
        let _ = model.change(|card| match change {
            Change::Mac if !card.is_bound => {
                model.driver.grant(card, WORKLOADS_MAC).then_some(()).ok_or(Errno::PERM)
            }
            _ if !card.is_bound => Ok(()),
            Change::Mac => model.driver.set_mac(card, WORKLOADS_MAC),
            Change::Mtu => model.driver.set_mtu(card, 1300),
            Change::Flags => model.set_flags(card, NOARP),
            Change::Others => {
                (card.dev.name, card.dev.txqueuelen, card.dev.features) = ("mine".into(), 7, 0);
                Ok(())
            }
        });
    }

    /// Once all is calm, one DEL for each pod must leave everything as it was.
    fn finish(self) -> TestCaseResult {
        let model = &self.node.model;
        (model.card().has_link, *model.kill_after.lock().unwrap()) = (true, None);
        self.node.wait(30_000);
        for (pod, keys) in &self.pods {
            prop_assert_eq!(self.node.try_call("DEL", *pod, keys), Some(Ok(())));
        }
        let (now, log) = (self.node.lasting(), model.card().log.clone());
        prop_assert_eq!(&now, &self.before, "after {:?}", log);
        prop_assert!(self.node.files().is_empty(), "{:?}", self.node.files());
        Ok(())
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        (0..self.next_pod).for_each(|pod| self.node.destroy(pod));
    }
}

/// `SEED` chooses other scripts.
fn run(driver: &'static dyn Driver, cases: u32) {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().expect("SEED is a number"));
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = on_node(driver, |node| {
        TestRunner::new(config)
            .run(&(starts(), collection::vec(steps(), 1..10)), |(start, steps)| {
                let mut run = Run::new(node, start);
                steps.iter().try_for_each(|step| run.take(step))?;
                run.finish()
            })
            .map_err(|failure| match failure {
                proptest::test_runner::TestError::Fail(why, script) => {
                    format!("{why}\nThe shortest script: {script:?}")
                }
                aborted => aborted.to_string(),
            })
    });
    outcome.unwrap_or_else(|failure| panic!("{driver:?} with SEED={seed}: {failure}"));
}

macro_rules! on_each_driver {
    ($($name:ident: $driver:expr,)*) => {
        $(#[test]
        fn $name() {
            run(&$driver, 1_250);
        })*

        mod million {
            use super::*;

            $(#[test]
            #[ignore = "takes minutes: make soak"]
            fn $name() {
                run(&$driver, 125_000);
            })*
        }
    };
}

on_each_driver! {
    igb: Igb,
    ixgbe: Ixgbe,
    i40e: Iavf::I40e,
    ice: Iavf::Ice,
    mlx4: Mlx4,
    mlx5: Mlx5::Legacy,
    mlx5_switchdev: Mlx5::Switchdev,
    bnxt: Bnxt::Current,
}
