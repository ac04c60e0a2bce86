//! Calls of the plugin, and the state that they must leave as they found it.

use std::ops::Deref;
use std::time::Duration;

use ferrule_lab::{Host, Lab, Output, quote};
use serde_json::{Value, json};

pub(crate) const RECORDS: &str = "/var/lib/cni/sriov";
pub(crate) const LEASES: &str = "/var/lib/cni/networks/net";
/// How long a frame may take to be seen, with a VF's first reset included.
pub(crate) const WIRE_LIMIT: Duration = Duration::from_secs(20);
const COMMAND_LIMIT: Duration = Duration::from_secs(60);

/// Locks and the allocator's cursor stay by design. Everything else in the stores is a leak.
const STATE: &str = r#". /lab/guest/cards.sh; card_state
    ip -oneline -details link show |
        sed -nE '/^[0-9]+: (pf|lo:)/d; s/^[0-9]+: //; s/NO-CARRIER,|,LOWER_UP| (qdisc|state) [a-zA-Z_]+//g; p' | sort
    [ ! -d /var/lib/cni ] || find /var/lib/cni -type f ! -name '*lock' ! -name 'last_reserved_ip.*' ! -name node-name"#;

/// One node, and its state before the test.
pub(crate) struct Rig {
    pub(crate) lab: Lab,
    host: Host,
    before: String,
}

impl Deref for Rig {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl Rig {
    pub(crate) fn new() -> Self {
        let lab = Lab::vm();
        let host = lab.node().within(COMMAND_LIMIT);
        Self { before: host.sh(STATE), lab, host }
    }

    pub(crate) fn state(&self) -> String {
        self.sh(STATE)
    }

    /// Runs `script`, and takes what it leaves as the state to return to.
    pub(crate) fn prepare(&mut self, script: &str) {
        self.sh(script);
        self.before = self.state();
    }

    #[track_caller]
    pub(crate) fn assert_clean(&self, after: &str) {
        self.assert_state(&self.before, after);
    }

    #[track_caller]
    pub(crate) fn assert_state(&self, expected: &str, after: &str) {
        let now = self.state();
        let rows = |state: &str| state.split(['\n', '\\']).map(str::to_owned).collect::<Vec<_>>();
        let only_in =
            |a, b| rows(a).into_iter().filter(|row| !rows(b).contains(row)).collect::<Vec<_>>();
        assert!(
            now == expected,
            "after {after}:\nlost {:#?}\ngained {:#?}",
            only_in(expected, &now),
            only_in(&now, expected)
        );
    }

    /// A pod with a new namespace, on the network `net` with host-local and whatever `keys` change.
    pub(crate) fn pod(&self, name: &str, keys: Value) -> Pod<'_> {
        let pod = self.pod_without_netns(name, keys);
        self.sh(&format!("ip netns add {name}"));
        pod
    }

    pub(crate) fn pod_without_netns(&self, name: &str, keys: Value) -> Pod<'_> {
        let pod = Pod {
            host: &self.host,
            name: name.into(),
            netns: format!("/run/netns/{name}"),
            ifname: "net1".into(),
            args: format!("IgnoreUnknown=1;K8S_POD_NAMESPACE=lab;K8S_POD_NAME={name}"),
            program: "/opt/cni/bin/sriov".into(),
            config: json!({
                "cniVersion": "1.0.0", "name": "net", "type": "sriov", "releaseTimeout": 0,
                "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"},
            }),
        };
        pod.with(keys)
    }

    /// As [`Self::pod`], on VF number `vf` of the 14.
    pub(crate) fn pod_on(&self, name: &str, vf: u8, keys: Value) -> Pod<'_> {
        self.pod(name, keys).with(json!({"deviceID": self.vf(vf)}))
    }

    pub(crate) fn vf(&self, vf: u8) -> String {
        self.lab.node().vf(vf / 7, vf % 7)
    }

    /// The PF's entry for VF number `vf`.
    pub(crate) fn port(&self, vf: u8) -> Value {
        self.json(&format!("ip -json link show pf{}", vf / 7))[0]["vfinfo_list"]
            [usize::from(vf % 7)]
        .take()
    }

    pub(crate) fn bind(&self, vf: u8, driver: &str) {
        let address = self.vf(vf);
        self.sh(&format!(
            "modprobe {driver}; cd /sys/bus/pci/devices/{address}
             echo {driver} >driver_override; echo {address} >driver/unbind; echo {address} >/sys/bus/pci/drivers_probe"
        ));
    }

    /// The leased addresses, in text order.
    pub(crate) fn leases(&self) -> Vec<String> {
        self.sh(&format!("find {LEASES} -name '[0-9]*' -printf '%f\\n' | sort"))
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// Deletes a namespace, and waits until the kernel has handed back the VF's netdev.
    pub(crate) fn destroy(&self, pod: &Pod) {
        self.sh(&format!("ip netns delete {}", pod.name));
        self.await_netdev(pod);
    }

    pub(crate) fn await_netdev(&self, pod: &Pod) {
        let device = pod.config["deviceID"].as_str().unwrap();
        self.within(WIRE_LIMIT).until(&format!("ls /sys/bus/pci/devices/{device}/net/*/ifindex"));
    }
}

/// One attachment. The container's ID is the namespace's name.
#[derive(Clone)]
pub(crate) struct Pod<'a> {
    host: &'a Host,
    pub(crate) name: String,
    pub(crate) netns: String,
    pub(crate) ifname: String,
    pub(crate) args: String,
    pub(crate) program: String,
    pub(crate) config: Value,
}

impl Pod<'_> {
    /// The same with these keys of the config replaced, or removed where they are null.
    pub(crate) fn with(&self, keys: Value) -> Self {
        let mut pod = self.clone();
        let config = pod.config.as_object_mut().unwrap();
        config.extend(keys.as_object().unwrap().clone());
        config.retain(|_, value| !value.is_null());
        pod
    }

    pub(crate) fn script(&self, verb: &str) -> String {
        let Self { name, netns, ifname, args, program, config, .. } = self;
        format!(
            "CNI_COMMAND={verb} CNI_CONTAINERID={name} CNI_NETNS={netns} CNI_IFNAME={ifname} CNI_ARGS={} \
             CNI_PATH=/tmp/bin:/opt/cni/bin {program} <<<{}",
            quote(args),
            quote(&config.to_string())
        )
    }

    #[track_caller]
    pub(crate) fn add(&self) -> Value {
        self.host.json(&self.script("ADD"))
    }

    #[track_caller]
    pub(crate) fn del(&self) {
        self.call("DEL");
    }

    /// A verb that must succeed and print nothing.
    #[track_caller]
    pub(crate) fn call(&self, verb: &str) {
        assert_eq!(self.host.sh(&self.script(verb)), "");
    }

    /// A verb that must fail with this code, and one line that has all of `words`.
    #[track_caller]
    pub(crate) fn fails(&self, verb: &str, code: u32, words: &[&str]) {
        let Output { status, stdout, stderr } = self.host.run(&self.script(verb));
        assert_eq!(status, 1, "{verb} of {}: {stdout}{stderr}", self.config);
        let error: Value = serde_json::from_str(&stdout).unwrap();
        let message = error["msg"].as_str().unwrap();
        assert!(
            error["code"] == code
                && !message.contains('\n')
                && words.iter().all(|word| message.contains(word)),
            "{error}"
        );
    }

    /// GC, from a runtime that knows only these containers' `net1`.
    #[track_caller]
    pub(crate) fn gc(&self, valid: &[&str]) {
        let valid: Vec<_> =
            valid.iter().map(|id| json!({"containerID": id, "ifname": "net1"})).collect();
        self.with(
            json!({"cniVersion": "1.1.0", "deviceID": null, "cni.dev/valid-attachments": valid}),
        )
        .call("GC");
    }

    /// Runs `ip` in the pod, with one command a line.
    #[track_caller]
    pub(crate) fn ip(&self, commands: &str) -> String {
        self.host.sh_with(&format!("ip -netns {} -batch -", self.name), &format!("{commands}\n"))
    }

    pub(crate) fn link(&self) -> Value {
        self.host.json(&format!("ip -netns {} -json address show {}", self.name, self.ifname))[0]
            .take()
    }

    /// Waits for an answer from the first address of `result`.
    #[track_caller]
    pub(crate) fn reaches(&self, result: &Value) {
        let (address, _) = result["ips"][0]["address"].as_str().unwrap().split_once('/').unwrap();
        let ping = format!("ip netns exec {} ping -c 1 -W 1 {address}", self.name);
        self.host.within(WIRE_LIMIT).until(&ping);
    }
}

/// host-local with the addresses 198.51.100.10 to `last`.
pub(crate) fn range_to(last: u8) -> Value {
    let end = format!("198.51.100.{last}");
    json!({"type": "host-local", "subnet": "198.51.100.0/24", "rangeStart": "198.51.100.10", "rangeEnd": end})
}

/// All that igb lets a PF set.
pub(crate) fn settings(vlan: u8) -> Value {
    let mac = format!("02:00:00:00:01:{vlan:02x}");
    json!({"vlan": vlan, "vlanQoS": 2, "mac": mac, "trust": "on", "spoofchk": "off", "max_tx_rate": 200})
}
