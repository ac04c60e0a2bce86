//! The demo: two pods on two nodes get a VF each, talk over it, and give it back.

use std::time::Instant;

use serde_json::Value;

use crate::host::{Host, quote};
use crate::kubernetes::{IMAGE, pod};
use crate::lab::Lab;
use crate::layout::{binaries, checkout};
use crate::node::Node;
use crate::step::{self, awaiting};

const POOL: &str = "intel.com/sriov";
const NETWORK: &str = "vlan100";
const VLAN: u16 = 100;
const PODS: [&str; 2] = ["left", "right"];

/// Tells the steps of a story as they happen.
struct Narrator(Instant);

impl Narrator {
    fn step(&self, text: &str) {
        println!("\n[{:3}s] {text}", self.0.elapsed().as_secs());
    }
}

fn show(heading: &str, text: &str) {
    println!("  {heading}");
    text.lines().for_each(|line| println!("    {line}"));
}

/// Sets the cluster up and leaves it to the user.
pub(crate) fn keep() {
    let narrator = Narrator(Instant::now());
    install(&narrator);
    narrator.step("The lab is up");
    show(
        "Next:",
        "dist/lab kubectl get nodes,nad   # any kubectl command
dist/lab helm list -A            # any helm command
dist/lab shell node1             # a root shell on a node
make lab-push                    # fresh binaries, no reboot
make lab-down",
    );
    println!("  The nodes reach no registry. Give your own pods the image {IMAGE}.");
}

/// The whole demo.
pub(crate) fn run() {
    let narrator = Narrator(Instant::now());
    let lab = install(&narrator);
    lab.on_each_node(|node| drop(node.sh(". /lab/guest/cards.sh; udevadm settle; exercise_vfs")));
    let before: Vec<_> = lab.nodes().iter().map(vf_state).collect();

    narrator.step("Starting one pod on each node; each asks for a VF");
    let pods = PODS.iter().zip(lab.nodes());
    let pods = pods.map(|(name, node)| pod(name, node, NETWORK, &[(POOL, 1)]));
    lab.apply(&pods.collect::<Vec<_>>());
    awaiting("the pods to be ready", || lab.wait_ready(&PODS));
    let status = PODS.map(|pod| lab.network_status(pod));
    for ((pod, node), status) in PODS.iter().zip(lab.nodes()).zip(&status) {
        inspect(&lab, pod, node, status);
    }

    let ferrule = quote(&binaries().join("ferrule").to_string_lossy());
    show(
        "ferrule status --all-nodes",
        &lab.control().sh(&format!("{ferrule} status --all-nodes --timeout 600")),
    );

    narrator.step("Pinging from pod to pod");
    for (entry, path) in ["flannel", "the VFs"].iter().enumerate() {
        let (interface, address) = attachment(&status[1][entry]);
        let ping = format!("ping -q -c 3 -i 0.2 -w 20 -I {interface} {address}");
        let report = lab.kubectl(&format!("exec {} -- {ping}", PODS[0]));
        let summary = report.lines().find(|line| line.contains("received")).unwrap_or(&report);
        show(&format!("{} to {address} over {interface} ({path})", PODS[0]), summary);
    }

    narrator.step("Deleting the pods");
    awaiting("the pods to end", || lab.delete_pods(&PODS));
    for (node, before) in lab.nodes().iter().zip(&before) {
        assert_eq!(&vf_state(node), before, "{}'s VFs are not as they were", node.name());
        assert_eq!(leases(node), "", "{} still has leases", node.name());
        let vfs = node.sh("ls /sys/class/net | grep -c '^pf.v'");
        println!("  {}: {vfs} VFs on the host, each as it was; no lease left", node.name());
    }
    narrator.step("All of it held");
}

fn install(narrator: &Narrator) -> Lab {
    narrator
        .step("Booting the control plane and two nodes, each with two emulated Intel 82576 ports");
    let lab = Lab::bare_cluster(2);
    show("kubectl get nodes", &lab.kubectl("get nodes"));
    for node in lab.nodes() {
        let vfs = node.sh("find /sys/class/net -name 'pf?v?' | wc -l");
        println!("  {} has {vfs} VFs", node.name());
    }

    narrator.step("Installing Ferrule by its Helm chart: a policy that makes VFs, and a network");
    load_image(lab.nodes());
    let install = format!(
        "helm install ferrule {} --namespace kube-system --values {} --wait --timeout 1h",
        in_checkout("deploy/chart"),
        in_checkout("deploy/examples/policies.yaml"),
    );
    awaiting("Ferrule's pods to be ready", || lab.control().sh(&install));
    for node in lab.nodes() {
        awaiting("the VFs to be offered", || lab.wait_allocatable(node, POOL, 14));
        println!("  {} offers 14 of {POOL}", node.name());
    }
    lab
}

/// If the chart is installed, restarts it on a fresh image; its installer would bring the old binaries back.
pub(crate) fn refresh(nodes: &[Node]) {
    let control = Host::control();
    if control.run("kubectl -n kube-system get daemonset ferrule").ok() {
        load_image(nodes);
        control.sh("for verb in restart status; do kubectl -n kube-system rollout $verb daemonset ferrule; done");
    }
}

fn load_image(nodes: &[Node]) {
    Host::control().sh(&in_checkout("tests/lab/control/images.sh"));
    step::for_each(nodes, |node| {
        let what = format!("{} to import Ferrule's image", node.name());
        awaiting(&what, || node.import_image("/lab/scratch/ferrule-amd64.tar"));
    });
}

fn in_checkout(path: &str) -> String {
    quote(&checkout().join(path).to_string_lossy())
}

/// Shows a pod's interfaces and status, and checks that they agree with each other and with the PF.
fn inspect(lab: &Lab, pod: &str, node: &Node, status: &Value) {
    let addresses = lab.in_pod(pod, "ip -4 -brief address");
    show(&format!("{pod}, on {}: interfaces", node.name()), &addresses);
    show("network-status", &format!("{status:#}"));
    for (entry, expected) in ["eth0", "net1"].into_iter().enumerate() {
        let (interface, address) = attachment(&status[entry]);
        assert_eq!(interface, expected, "{pod}'s status names the wrong interface");
        let has =
            |line: &str| line.starts_with(interface) && line.contains(&format!(" {address}/"));
        assert!(addresses.lines().any(has), "{pod} lacks {address} on {interface}");
    }

    let device = lab.in_pod(pod, "ethtool -i net1 | sed -n 's/^bus-info: //p'");
    assert_eq!(status[1]["device-info"]["pci"]["pci-address"], device, "{pod} has another VF");
    let mut vfs = (0..2).flat_map(|pf| (0..7).map(move |index| (pf, index)));
    let (pf, index) = vfs.find(|&(pf, index)| node.vf(pf, index) == device).expect("net1 is a VF");
    let settings = node.sh(&format!("ip link show pf{pf} | grep -o 'vf {index} .*'"));
    show(&format!("{device} as pf{pf} sees it"), &settings);
    assert!(settings.contains(&format!("vlan {VLAN},")), "{pod}'s VF is not on VLAN {VLAN}");
    let leases = leases(node);
    show("leases", &leases);
    assert_eq!(leases.lines().count(), 2, "{} should have a lease per interface", node.name());
}

/// The interface and first address of an entry in `network-status`.
fn attachment(entry: &Value) -> (&str, &str) {
    let found = entry["interface"].as_str().zip(entry["ips"][0].as_str());
    found.unwrap_or_else(|| panic!("network-status lacks an interface or address: {entry}"))
}

fn vf_state(node: &Node) -> String {
    node.sh(". /lab/guest/cards.sh; card_state")
}

fn leases(node: &Node) -> String {
    node.sh("find /var/lib/cni/networks -type f -name '[0-9]*'")
}
