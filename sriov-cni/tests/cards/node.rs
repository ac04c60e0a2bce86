//! A node with one modelled card, and the runtime's calls on it.

use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::symlink;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::Arc;

use ferrule_cni::{Error, dispatch};
use ferrule_link::stand_in::{self, Kernel};
use ferrule_link::{Netlink, Netns, Vf, VfSetting, VfVlan};
use ferrule_pci::fake::{Device, Tree};
use ferrule_sriov::Sriov;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::card::{Card, NONE, Netdev, OWN, UP, ms};
use crate::drivers::Driver;
use crate::kernel::{Killed, Model, VF_ADDRESS};

/// How many pods can exist at once. Pod number `n` has the namespace `n % PODS`.
pub(crate) const PODS: usize = 2;

pub(crate) struct Node {
    dir: TempDir,
    vf: Device,
    namespaces: [Netns; PODS],
    runtime: Runtime,
    pub sriov: Sriov,
    pub model: Arc<Model>,
}

/// All of a card that must be after a pod as it was before.
#[derive(Debug, PartialEq)]
pub(crate) struct Lasting {
    pub vf: Vf,
    pub pinned: bool,
    pub cut_off: bool,
    pub dev: Option<Netdev>,
}

/// Runs `test` on a thread of its own, whose namespace is the node's.
pub(crate) fn on_node<T: Send>(
    driver: &'static dyn Driver,
    test: impl FnOnce(&Node) -> T + Send,
) -> T {
    Netns::anonymous().expect("these tests need root").run(|| test(&Node::new(driver))).unwrap()
}

impl Node {
    fn new(driver: &'static dyn Driver) -> Self {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let tree = Tree::new(dir.path().join("sys"));
        let mut pf = tree.function("01:00.0", 1, 1).driver(driver.names()[0]);
        for [netdev, file, text] in driver.ports() {
            pf = pf.attribute(&format!("net/{netdev}/{file}"), text);
        }
        let [_, file, text] = driver.ports().last().unwrap();
        let vf =
            tree.function(VF_ADDRESS, 1, 2).vf_of(&pf).attribute(&format!("away/{file}"), text);
        let net = dir.path().join(format!("sys/bus/pci/devices/{VF_ADDRESS}/net"));
        fs::create_dir(&net).unwrap();

        let host = Netns::current().unwrap();
        let namespaces = [(); PODS].map(|()| Netns::anonymous().unwrap());
        // The plugin reads its interface's sysctls, which only the real kernel has.
        namespaces
            .iter()
            .for_each(|pod| Netlink::open_in(pod).unwrap().add_veth("net1", "peer").unwrap());
        let model = Arc::new(Model::new(driver, host.id().unwrap(), net));
        let kernel: Arc<dyn Kernel> = model.clone();
        namespaces
            .iter()
            .chain([&host])
            .for_each(|it| stand_in::serve(it, Arc::downgrade(&kernel)).unwrap());

        let at = |name| dir.path().join(name);
        let sriov =
            Sriov { state_dir: at("state"), sysfs: tree.sysfs(), device_info_dir: at("devinfo") };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let node = Self { dir, vf, namespaces, runtime, sriov, model };
        node.renew(true);
        node
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Makes the card new, with its VF on the kernel's driver or on vfio-pci.
    pub(crate) fn renew(&self, is_bound: bool) {
        self.model.change(|card| {
            *card = Card::new();
            self.model.driver.start(card);
        });
        self.rebind(is_bound);
    }

    pub(crate) fn rebind(&self, is_bound: bool) {
        self.vf.clone().driver(if is_bound { self.model.driver.names()[1] } else { "vfio-pci" });
        self.model.change(|card| {
            (card.is_bound, card.restarts_at) = (false, None);
            if is_bound {
                card.bind(OWN);
            }
        });
    }

    /// An administrator's `ip link set pf0 vf 0`, and the time that the VF takes to follow.
    pub(crate) fn administer(&self, setting: VfSetting) {
        self.model.change(|card| {
            let _ = self.model.driver.set(card, setting);
            card.cut_off = false;
        });
        self.wait(1000);
    }

    /// Brings the VF up where it is, and down again.
    pub(crate) fn bounce(&self) {
        self.model.change(|card| {
            for flags in [card.dev.flags | UP, card.dev.flags & !UP] {
                self.model.set_flags(card, flags).unwrap();
            }
        });
    }

    pub(crate) fn wait(&self, millis: u64) {
        self.model.sleep(ms(millis));
    }

    /// Makes the pod's namespace.
    pub(crate) fn create(&self, pod: usize) {
        let fd = self.namespaces[pod % PODS].as_fd().as_raw_fd();
        symlink(format!("/proc/self/fd/{fd}"), self.path(&format!("netns{pod}"))).unwrap();
    }

    /// Ends the pod's namespace, if it has one. The kernel sends the netdev home under the name that it has.
    pub(crate) fn destroy(&self, pod: usize) {
        if fs::remove_file(self.path(&format!("netns{pod}"))).is_ok() && self.has_netdev(pod) {
            self.model.change(|card| self.model.move_netdev(card, None));
        }
    }

    pub(crate) fn has_netdev(&self, pod: usize) -> bool {
        let card = self.model.card();
        card.is_bound && card.dev.pod == self.namespaces[pod % PODS].id().ok()
    }

    pub(crate) fn config(&self, keys: &Value) -> Value {
        let mut config = json!({
            "cniVersion": "1.1.0", "name": "net", "type": "sriov", "deviceID": VF_ADDRESS,
            "logLevel": "panic", "releaseTimeout": 0,
        });
        config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        if config["ipam"] == true {
            config["ipam"] = json!({"type": "host-local", "subnet": "198.51.100.0/24", "dataDir": self.dir.path()});
        }
        config
    }

    /// None if the call was killed. `"ipam": true` among the keys stands for a range.
    pub(crate) fn try_call(
        &self,
        verb: &str,
        pod: usize,
        keys: &Value,
    ) -> Option<Result<(), Error>> {
        let env = |name: &str| match name {
            "CNI_COMMAND" => Some(verb.into()),
            "CNI_CONTAINERID" => Some(format!("pod{pod}").into()),
            "CNI_IFNAME" => Some("net1".into()),
            "CNI_NETNS" => Some(self.path(&format!("netns{pod}")).into()),
            "CNI_PATH" => Some(self.dir.path().into()),
            _ => None,
        };
        let config = self.config(keys).to_string();
        let call =
            || self.runtime.block_on(dispatch(&self.sriov, env, config.as_bytes())).map(drop);
        let outcome = panic::catch_unwind(AssertUnwindSafe(call));
        *self.model.kill_after.lock().unwrap() = None;
        match outcome {
            Err(panic) if !panic.is::<Killed>() => panic::resume_unwind(panic),
            outcome => outcome.ok(),
        }
    }

    /// What is left once the drivers have come to rest.
    pub(crate) fn lasting(&self) -> Lasting {
        self.wait(1000);
        let Card { mut vf, pinned, cut_off, is_bound, dev, .. } = self.model.card().clone();
        // A mirror of the VF's own address comes and goes, and a VF takes a pinned address when it can.
        let mac = if pinned && dev.mac == vf.mac { OWN } else { dev.mac };
        if !pinned && is_bound && vf.mac == dev.mac {
            vf.mac = NONE;
        }
        if vf.vlan.id == 0 {
            vf.vlan = VfVlan::default();
        }
        let Netdev { pod, name, mtu, flags, txqueuelen, features, .. } = dev;
        let dev = Netdev { pod, name, mac, mtu, flags, txqueuelen, features, ..Netdev::default() };
        // A process resets the VF when it opens it.
        Lasting { vf, pinned, cut_off: cut_off && is_bound, dev: is_bound.then_some(dev) }
    }

    /// The records, allocations and leases.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let entries = ["state", "state/pci", "net"].map(|dir| self.path(dir).read_dir());
        let stays = |name: &str| {
            name.ends_with("lock") || name == "pci" || name.starts_with("last_reserved")
        };
        let left = entries.into_iter().flatten().flatten().map(Result::unwrap);
        left.filter(|entry| !stays(entry.file_name().to_str().unwrap()))
            .map(|entry| entry.path())
            .collect()
    }
}
