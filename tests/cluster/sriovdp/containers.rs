//! What an unprivileged container can do with its vfio devices.

use ferrule_lab::{Lab, Node, pod};
use serde_json::{Value, json};

use crate::{EVENTS_ONLY, config, sh};

/// Opens each group that the variables name and asks `VFIO_GROUP_GET_STATUS`, whose first flag
/// says that the group is viable. Then keeps them open.
const PROBE: &str = r#"
    $| = 1;
    for my $name (sort grep /^PCIDEVICE_.*_INFO$/, keys %ENV) {
        my ($path) = $ENV{$name} =~ /"dev-mount":"([^"]+)"/;
        open(my $group, "+<", $path) or die "$path: $!";
        my $status = pack("LL", 8, 0);
        ioctl($group, 0x3b67, $status) or die "$path: $!";
        print "$name viable=", (unpack("LL", $status))[1] & 1, "\n";
        push @groups, $group;
    }
    opendir(my $nodes, "/dev/vfio") or die;
    print "nodes=", scalar(grep !/^\./, readdir $nodes), "\n";
    $SIG{TERM} = sub { exit };
    sleep;
"#;

/// A pod with no capabilities that asks both pools for a device. It borrows the node's Perl.
fn prober(name: &str, node: &Node) -> Value {
    let mut pod = pod(name, node, "", &[("intel.com/left", 1), ("intel.com/right", 1)]);
    let folders = ["usr", "lib", "lib64"];
    let volume = |name| json!({"name": name, "hostPath": {"path": format!("/{name}")}});
    let mount = |name| json!({"name": name, "mountPath": format!("/{name}"), "readOnly": true});
    pod["spec"]["volumes"] = Value::from_iter(folders.map(volume));
    let container = &mut pod["spec"]["containers"][0];
    container["command"] = json!(["/usr/bin/perl", "-e", PROBE]);
    container["securityContext"] =
        json!({"capabilities": {"drop": ["ALL"]}, "allowPrivilegeEscalation": false});
    container["volumeMounts"] = Value::from_iter(folders.map(mount));
    pod
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_container_opens_viable_groups_from_two_pools_with_and_without_cdi() {
    let lab = Lab::cluster(1);
    let node = lab.node();
    let vfs = [node.vf(0, 0), node.vf(0, 1), node.vf(1, 0), node.vf(1, 1)];
    sh(node, &format!("for vf in {}; do to_vfio $vf; done", vfs.join(" ")));
    let pool = |name, pf| json!({"resourceName": name, "selectors": {"pfNames": [pf], "drivers": ["vfio-pci"]}});
    let pools = config(json!([pool("left", "pf0"), pool("right", "pf1")]));

    for (name, flag, specs) in [("plain", "", "0"), ("cdi", "-use-cdi", "2")] {
        node.start_sriovdp(&pools, &format!("{EVENTS_ONLY} {flag}"));
        sh(node, "until get readyz; do sleep 0.1; done; offered left 2; offered right 2");
        assert_eq!(sh(node, "ls /run/cdi | wc -l"), specs);
        lab.apply(&[prober(name, node)]);
        let log = node.until(&format!(
            "cut -d ' ' -f 4- /var/log/pods/default_{name}_*/main/0.log | grep -B 9 nodes="
        ));
        assert_eq!(
            log,
            "PCIDEVICE_INTEL_COM_LEFT_INFO viable=1\nPCIDEVICE_INTEL_COM_RIGHT_INFO viable=1\nnodes=3"
        );
    }
}
