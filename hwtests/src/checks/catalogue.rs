//! Every check, with what it needs and what it proves.

use super::{
    bond, cleanup, counters, dpdk, filtering, full_stack, kernel_log, link, load, offloads, pools,
    preflight, rate, rdma, reset, switchdev, tagging, throughput, traffic,
};
use crate::process::Tool;
use crate::trial::Need::{Disruption, Multus, Peer, Plugin, SecondPf, Sriov, Sriovdp, Vfs};
use crate::trial::{Check, Need, Step, Trial};

const ETHTOOL: Need = Need::Tool(Tool::ETHTOOL);
const IP: Need = Need::Tool(Tool::IP);
const IPERF3: Need = Need::Tool(Tool::IPERF3);
const NSENTER: Need = Need::Tool(Tool::NSENTER);
const RDMA: Need = Need::Tool(Tool::RDMA);
const TESTPMD: Need = Need::Tool(Tool::TESTPMD);
const BRIDGE: Need = Plugin("bridge", "the package containernetworking-plugins");
const HOST_LOCAL: Need = Plugin("host-local", "the package containernetworking-plugins");
const FLANNEL: Need = Plugin("flannel", "flannel-io/cni-plugin");

/// In the order that they run: those that disturb the card last. Ids are stable.
#[rustfmt::skip]
pub(crate) static CHECKS: &[Check] = &[
    check("rig", "preflight", preflight::preflight, &[], "The rig is fit: IOMMU, PCIe link, carrier and cable"),

    check("pools", "discovery", pools::discovery, &[Sriovdp, Vfs(2)], "Selectors, counts and NUMA nodes reach the kubelet"),
    check("pools", "allocate", pools::allocate, &[Sriovdp, Vfs(2)], "Variables, device nodes and CDI specs are usable"),

    check("traffic", "basic-traffic", traffic::basic, &[Sriov, Peer], "IPv4 and IPv6 pass both ways"),
    check("traffic", "vf-to-vf", traffic::vf_to_vf, &[Sriov, Vfs(2)], "VFs reach each other inside the card"),
    check("traffic", "announce", traffic::announce, &[Sriov, Peer, Vfs(2)], "Neighbours learn that an address has moved"),
    check("traffic", "counters", counters::counters, &[Sriov, Peer], "The PF's statistics of a VF match its traffic"),

    setting("filtering", "mac", filtering::mac, &[Sriov, Peer], "The requested MAC is used, and no other is received"),
    setting("filtering", "mac-zero-swap", filtering::mac_zero_swap, &[Sriov, Vfs(2)], "Two VFs can swap MACs, and zero clears one"),
    setting("filtering", "spoofchk", filtering::spoofchk, &[Sriov, Peer], "A forged source is dropped only with spoofchk on").provoking(),
    setting("filtering", "trust-mac", filtering::trust_mac, &[Sriov, Peer], "Only a trusted VF can change its MAC").provoking(),
    setting("filtering", "promiscuous", filtering::promiscuous, &[Sriov, Peer], "Only a trusted VF sees others' unicast").provoking(),
    setting("filtering", "multicast", filtering::multicast, &[Sriov, Peer], "Joins, all-multicast and IPv6 neighbour discovery work"),

    setting("tagging", "vlan", tagging::vlan, &[Sriov, Peer], "The port VLAN is added and stripped"),
    setting("tagging", "vlan-isolation", tagging::isolation, &[Sriov, Peer, Vfs(3)], "Other VLANs stay out, both ways").provoking(),
    setting("tagging", "vlan-qos", tagging::qos, &[Sriov, Peer], "The tag has the requested priority"),
    setting("tagging", "qinq", tagging::qinq, &[Sriov, Peer], "An 802.1ad tag goes outside the pod's own"),
    setting("tagging", "guest-vlan", tagging::guest, &[Sriov, Peer], "With no port VLAN, a pod can tag for itself").provoking(),

    check("cleanup", "restore", cleanup::restore, &[Sriov], "DEL returns the VF as it was"),
    check("cleanup", "rollback", cleanup::rollback, &[Sriov, Vfs(2)], "A failed ADD leaves nothing behind").provoking(),
    check("cleanup", "crash-cleanup", cleanup::crash, &[Sriov, Vfs(2)], "Lost namespaces, kills and late DELs do no harm"),
    check("cleanup", "vfio-settings", cleanup::vfio, &[Sriov], "A vfio VF gets its PF-side settings and loses them again"),

    check("load", "parallel-add", load::parallel_add, &[Sriov], "All VFs attach at once"),
    check("load", "bystander", load::bystander, &[Sriov, Peer, Vfs(2)], "Churn on other VFs costs a pod no frame"),
    check("load", "churn-soak", load::churn_soak, &[Sriov], "Nothing drifts over many cycles"),

    setting("link", "link-state", link::link_state, &[Sriov, Peer, Vfs(2)], "auto, enable and disable govern carrier and frames"),
    setting("link", "max-rate", rate::max_rate, &[Sriov, Peer], "A rate cap holds on the wire"),
    setting("link", "mtu", link::mtu, &[Sriov, Peer], "Full-size frames pass and larger ones do not"),

    setting("speed", "min-rate", rate::min_rate, &[Sriov, Peer, Vfs(2)], "A rate floor holds while another VF fills the link"),
    check("speed", "throughput", throughput::throughput, &[Sriov, Peer, IPERF3], "Frames of each size flow; their rates are measured, not judged"),
    check("speed", "offloads", offloads::offloads, &[Sriov, Peer, ETHTOOL], "Checksums, segments and the spread over queues are right"),

    setting("userspace", "vfio-dpdk", dpdk::vfio_dpdk, &[Sriov, Peer, TESTPMD], "VLAN and MAC hold for a user-space driver, also after a kill").provoking(),
    check("userspace", "rdma", rdma::rdma, &[Sriov, Vfs(2), RDMA], "A pod has an RDMA device with a GUID, and transfers work"),

    check("stack", "restart", pools::restart, &[Sriov, Sriovdp, Vfs(2)], "Restarts with VFs in use cost no capacity and no frame"),
    check("stack", "full-stack", full_stack::full_stack, &[Sriov, Multus, Peer, FLANNEL, BRIDGE, HOST_LOCAL, NSENTER], "multus, flannel, sriov and host-local work together, and the status is true"),
    check("stack", "switchdev", switchdev::switchdev, &[Sriov, Vfs(2)], "Each VF's frames pass its representor, and refused options fail ADD").provoking(),
    check("stack", "bond", bond::bond, &[Disruption, SecondPf, Sriov, Peer, IP], "A bond of two PFs' VFs outlives the loss of either").provoking(),

    check("reset", "pf-flap-reset", reset::pf_flap, &[Disruption, Sriov, Peer], "A pod recovers from the PF going down, and health is truthful").provoking(),
    check("reset", "vf-table", reset::vf_table, &[], "Every VF can be read at the highest count"),
    check("reset", "vf-create", reset::vf_create, &[Disruption], "VF counts of 0, 1, the highest and 0 work"),

    check("log", "kernel-log", kernel_log::kernel_log, &[], "The kernel logged no warning, PCIe error or malicious-driver event"),
];

const fn check(
    group: &'static str,
    id: &'static str,
    run: fn(&Trial) -> Step,
    needs: &'static [Need],
    proves: &'static str,
) -> Check {
    Check { group, id, run, needs, proves, is_setting: false, provokes: false }
}

const fn setting(
    group: &'static str,
    id: &'static str,
    run: fn(&Trial) -> Step,
    needs: &'static [Need],
    proves: &'static str,
) -> Check {
    Check { is_setting: true, ..check(group, id, run, needs, proves) }
}
