use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use ferrule_cni::{Error, dispatch};
use ferrule_ipam::Store;
use ferrule_link::{Link, LinkChange, Netlink, Netns};
use ferrule_pci::Sysfs;
use ferrule_sriov::Sriov;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A host with the links `a` and `b`, and the pods `a` and `b`.
pub(crate) struct Host {
    dir: TempDir,
    pub netns: Netns,
    pub netlink: Netlink,
    pub sriov: Sriov,
}

impl Host {
    pub(crate) fn new() -> Self {
        let (dir, netns) =
            (tempfile::tempdir().unwrap(), Netns::anonymous().expect("these tests need root"));
        let at = |name| dir.path().join(name);
        let sriov = Sriov {
            state_dir: at("state"),
            sysfs: Sysfs::new(at("sys")),
            device_info_dir: at("devinfo"),
        };
        let host = Self { netlink: Netlink::open_in(&netns).unwrap(), netns, sriov, dir };
        for name in ["a", "b"] {
            let peer = format!("{name}-peer");
            host.netlink.add_veth(name, &peer).unwrap();
            host.netlink
                .set_link(
                    host.netlink.link_by_name(&peer).unwrap().index,
                    LinkChange::new().up(true),
                )
                .unwrap();
            Netns::pinned(host.path(name)).unwrap();
        }
        host
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The config that lends `link`, on a range of one address.
    pub(crate) fn config(&self, link: &str) -> Value {
        json!({
            "cniVersion": "1.1.0", "name": "net", "type": "sriov", "master": link, "pfOnly": true, "logLevel": "panic",
            "releaseTimeout": 0,
            "ipam": {"type": "host-local", "subnet": "198.51.100.0/30", "dataDir": self.dir.path()},
        })
    }

    pub(crate) fn run<T: Send>(&self, work: impl AsyncFnOnce() -> T + Send) -> T {
        let runtime =
            || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        self.netns.run(|| runtime().block_on(work())).unwrap()
    }

    pub(crate) fn call(&self, verb: &str, pod: &str, config: &Value) -> Result<Value, Error> {
        self.call_in(verb, pod, Some(pod), config)
    }

    /// A call for `pod` that names the namespace of the pod `netns`, or none.
    pub(crate) fn call_in(
        &self,
        verb: &str,
        pod: &str,
        netns: Option<&str>,
        config: &Value,
    ) -> Result<Value, Error> {
        let env = |name: &str| match name {
            "CNI_COMMAND" => Some(verb.into()),
            "CNI_CONTAINERID" => Some(pod.into()),
            "CNI_IFNAME" => Some("net1".into()),
            "CNI_NETNS" => netns.map(|netns| self.path(netns).into()),
            "CNI_PATH" => Some(self.dir.path().into()),
            "CNI_ARGS" => Some(format!("K8S_POD_NAMESPACE=ns;K8S_POD_NAME={pod}").into()),
            _ => None,
        };
        self.run(async || {
            dispatch(&self.sriov, env, config.to_string().as_bytes())
                .await
                .map(Option::unwrap_or_default)
        })
    }

    pub(crate) fn edit_record(&self, pod: &str, edit: impl FnOnce(&mut Value)) {
        let path = self.path(&format!("state/{pod}-net1"));
        let mut record = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        edit(&mut record);
        fs::write(path, record.to_string()).unwrap();
    }

    /// Makes the pod's record one of the Go plugin's.
    pub(crate) fn disown(&self, pod: &str) {
        self.edit_record(pod, |record| drop(record.as_object_mut().unwrap().remove("ferrule")));
    }

    /// Installs the IPAM plugin `script`.
    pub(crate) fn install(&self, script: &str) {
        fs::write(self.path("script"), format!("#!/bin/sh\n{script}")).unwrap();
        fs::set_permissions(self.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub(crate) fn link(&self, name: &str) -> Link {
        self.netlink.link_by_name(name).unwrap()
    }

    pub(crate) fn ip(&self, commands: &str) {
        for words in commands.split(';') {
            let run = || Command::new("ip").args(words.split_whitespace()).status();
            assert!(self.netns.run(run).unwrap().unwrap().success(), "{words}");
        }
    }

    #[track_caller]
    pub(crate) fn assert_clean(&self) {
        assert_eq!(self.sriov.attachments().unwrap(), []);
        assert_eq!(Store::new(self.path("net")).leases().unwrap(), []);
        assert!(
            ["a", "b"]
                .iter()
                .all(|name| self.netlink.link_by_name(name).is_ok_and(|link| !link.up))
        );
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        for pod in ["a", "b"] {
            let _ = Netns::unpin(self.path(pod));
        }
    }
}
