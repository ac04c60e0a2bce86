//! The Ansible role's VF script, on a made-up card in namespaces of its own. It needs root.

use std::process::Command;

const SCRIPT: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/ansible/roles/ferrule/files/ferrule-vfs.sh");

/// `pf0` with two VFs. `vfs LIST` runs the script and prints all that it says.
///
/// An `echo` that bash hands on to the script stands in for the kernel: a write to `sriov_numvfs`
/// makes VF 0, and one to `drivers_probe` binds that device.
const CARD: &str = r#"
for dir in /sys /run /var/lib; do mount -t tmpfs none $dir; done
pci=/sys/bus/pci pf=/sys/class/net/pf0/device
mkdir -p $pci/drivers/{igbvf,vfio-pci,igb_uio} $pf/driver
echo 2 | tee $pf/sriov_numvfs >$pf/sriov_totalvfs
for n in 0 1; do
    vf=$pci/devices/vf$n
    mkdir -p $vf/iommu_group
    echo 0 >$vf/enable; echo >$vf/driver_override
    ln -s $pci/drivers/igbvf $vf/driver; ln -s $vf $pf/virtfn$n
done
echo() {
    builtin echo "$@"
    local pf=/sys/class/net/pf0/device
    [ ! /proc/self/fd/1 -ef $pf/sriov_numvfs ] || ln -sfn /sys/bus/pci/devices/vf0 $pf/virtfn0
    [ /proc/self/fd/1 -ef /sys/bus/pci/drivers_probe ] || return 0
    local vf=/sys/bus/pci/devices/$1 driver
    driver=$(<$vf/driver_override)
    ln -sfn /sys/bus/pci/drivers/${driver:-igbvf} $vf/driver
}
export -f echo
vfs() { printf '%s\n' "$1" >/run/list; bash "$SCRIPT" /run/list 2>&1 || printf 'failed\n'; }
drivers() { readlink $pci/devices/vf?/driver | xargs basename -a | xargs; }
"#;

/// The lines that `commands` print.
fn on_card(commands: &str) -> Vec<String> {
    let output = Command::new("unshare")
        .args(["--mount", "--net", "--pid", "--fork", "--mount-proc", "bash", "-ec"])
        .arg(format!("{CARD}{commands}"))
        .env("SCRIPT", SCRIPT)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect()
}

fn in_use(user: &str) -> String {
    format!("ferrule-vfs: VF vf0 is in use by {user}; free it and run this again, or reboot")
}

#[test]
fn a_vf_that_leaves_the_list_gets_its_default_driver_once_it_is_idle() {
    let said = on_card(
        "vfs 'pf0 2 0=vfio-pci'; vfs 'pf0 2 0=vfio-pci'
         echo 1 >$pci/devices/vf0/enable; vfs 'pf0 2'; drivers
         echo 0 >$pci/devices/vf0/enable; vfs 'pf0 2'; vfs 'pf0 2'; drivers",
    );
    let expected = [
        "bound vf0 to vfio-pci",
        &in_use("a process, through vfio"),
        "failed",
        "vfio-pci igbvf",
        "gave vf0 its default driver",
        "igbvf igbvf",
    ];
    assert_eq!(said, expected);
}

#[test]
fn a_vf_that_someone_else_has_bound_is_left_alone() {
    let said = on_card(
        "vfs 'pf0 2 0=vfio-pci'
         for vf in vf0 vf1; do echo igb_uio >$pci/devices/$vf/driver_override; echo $vf >$pci/drivers_probe; done
         vfs 'pf0 2'; drivers",
    );
    assert_eq!(said, ["bound vf0 to vfio-pci", "igb_uio igb_uio"]);
}

#[test]
fn a_vf_under_a_pods_macvlan_is_not_rebound() {
    let said = on_card(
        "ip netns add pod; ip link add name v0 index 70 type veth peer name far netns pod
         mkdir -p $pci/devices/vf0/net/v0; echo 70 >$pci/devices/vf0/net/v0/ifindex
         ip link add link v0 name net1 netns pod type macvlan; vfs 'pf0 2 0=vfio-pci'
         ip -n pod link delete net1; vfs 'pf0 2 0=vfio-pci'",
    );
    let refusal = in_use("a macvlan or VLAN in another network namespace");
    assert_eq!(said, [&refusal, "failed", "bound vf0 to vfio-pci"]);
}

#[test]
fn a_pods_record_guards_its_vf_but_not_one_that_was_just_made() {
    let said = on_card(
        "mkdir -p /var/lib/cni/sriov/pci; printf /proc/1/ns/net >/var/lib/cni/sriov/pci/vf0
         vfs 'pf0 2 0=vfio-pci'
         echo 0 >$pf/sriov_numvfs; rm $pf/virtfn?
         vfs 'pf0 1 0=vfio-pci'",
    );
    assert_eq!(said, [&in_use("a pod"), "failed", "gave pf0 1 VFs", "bound vf0 to vfio-pci"]);
}

#[test]
fn a_wrong_list_changes_nothing() {
    let said = on_card("vfs 'pf0 1 0=vfio-pci 0=igb_uio'; vfs 'pf0 1 0-1=vfio-pci'; drivers");
    let expected = [
        "ferrule-vfs: pf0: VF 0 is listed under two drivers",
        "failed",
        "ferrule-vfs: pf0: '0-1=vfio-pci' is not VF_NUMBER=DRIVER",
        "failed",
        "igbvf igbvf",
    ];
    assert_eq!(said, expected);
}
