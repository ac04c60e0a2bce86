//! The Ansible role, against both nodes and in both orders.

use std::time::Duration;

use ferrule_lab::{Lab, checkout, pod};
use serde_json::{Value, json};

use crate::release::{POOL, deploy, import, pools};

const PLAY_LIMIT: Duration = Duration::from_secs(900);
const SSH_OPTIONS: &str = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";

/// Runs the playbook, one host at a time if `serial`, and gives its output.
fn play(lab: &Lab, order: [usize; 2], serial: bool, variables: &Value) -> String {
    let control = lab.control().within(PLAY_LIMIT);
    let hosts = order.map(|index| {
        format!("{} ansible_host={}\n", lab.nodes()[index].name(), lab.nodes()[index].address())
    });
    control.write("/run/work/hosts", &hosts.concat());
    control.write("/run/work/variables.json", &variables.to_string());
    let playbook = if serial {
        let play =
            json!([{"hosts": "all", "serial": 1, "gather_facts": false, "roles": ["ferrule"]}]);
        control.write("/run/work/serial.yml", &play.to_string());
        "/run/work/serial.yml".to_owned()
    } else {
        deploy("ansible/site.yml")
    };
    control.sh(&format!(
        r#"export LC_ALL=C.UTF-8 ANSIBLE_HOME=/run/work ANSIBLE_PIPELINING=1 ANSIBLE_TIMEOUT=60 ANSIBLE_ROLES_PATH={}
           export ANSIBLE_REMOTE_TEMP=/run/work/remote ANSIBLE_PYTHON_INTERPRETER=/usr/bin/python3
           install -m 600 "$LAB_RUN/share/pki/ssh" /run/work/key
           ansible-playbook -i /run/work/hosts -e @/run/work/variables.json -u root --private-key /run/work/key \
               --ssh-common-args '{SSH_OPTIONS}' {playbook} 2>&1 | cat"#,
        deploy("ansible/roles")
    ))
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn the_role_applies_once_in_any_order_and_outlives_a_reboot() {
    let lab = Lab::cluster(2);
    lab.on_each_node(|node| node.discard_after_test());
    import(&lab, &["ferrule"]);
    let network =
        json!({"name": "vf", "pool": "sriov", "config": {"cniVersion": "1.0.0", "type": "sriov"}});
    let mut variables = json!({
        "ferrule_pfs": [
            {"name": "pf0", "vfs": 3, "drivers": {"vfio-pci": [2]}},
            {"name": "0000:02:00.0", "vfs": 1},
        ],
        "ferrule_dhcp_daemon": true,
        "ferrule_values": {"pools": pools()["resourceList"], "networks": [network]},
    });
    let revisions = || lab.control().sh("helm history ferrule -n kube-system -o json | jq length");
    let state = "cat /sys/class/net/pf[01]/device/sriov_numvfs /proc/sys/net/bridge/bridge-nf-call-*
                 basename $(readlink /sys/class/net/pf0/device/virtfn2/driver); test -S /run/cni/dhcp.sock";
    let wanted = "3\n1\n1\n1\n1\nvfio-pci";

    play(&lab, [0, 1], false, &variables);
    assert_eq!(revisions(), "1");
    lab.on_each_node(|node| assert_eq!(node.until(state), wanted));
    lab.on_each_node(|node| lab.wait_allocatable(node, POOL, 3));

    let again = play(&lab, [1, 0], false, &variables);
    assert_eq!(again.matches("changed=0").count(), 2, "{again}");
    assert_eq!(revisions(), "1");

    variables["ferrule_values"]["networks"][0]["config"]["vlan"] = json!(5);
    let serial = play(&lab, [1, 0], true, &variables);
    assert_eq!(serial.matches("Read the installed release").count(), 1, "{serial}");
    assert_eq!(revisions(), "2");

    let node = lab.node();
    // The lab masks this unit to boot sooner, and the role counts on it.
    node.sh("touch /etc/lab-no-vfs; systemctl unmask systemd-modules-load");
    node.reboot();
    node.until(
        "systemctl is-active ferrule-vfs ferrule-dhcp kubelet | grep -cx active | grep -qx 3",
    );
    assert_eq!(node.until(state), wanted);

    node.until("curl --fail --silent 127.0.0.1:9472/readyz");
    lab.apply(&[pod("holder", node, "vf", &[(POOL, 3)])]);
    lab.wait_ready(&["holder"]);
    let refusal = node.run("printf 'pf0 2\npf1 2\n' >/tmp/list; ferrule-vfs /tmp/list");
    assert!(!refusal.ok() && refusal.stderr.contains("is in use"), "{}", refusal.stderr);
    lab.in_pod("holder", "ip link show net1");
}

#[test]
#[ignore = "needs the lab: make test-slow"]
fn the_vf_script_spares_what_the_node_uses_and_undoes_a_refused_bind() {
    let lab = Lab::vm();
    let node = lab.node();
    let script = lab.send(&checkout().join("deploy/ansible/roles/ferrule/files/ferrule-vfs.sh"));
    let refuses = |list: &str, message: &str| {
        let output = node.run_with(&format!("cat >/tmp/list; bash {script} /tmp/list"), list);
        assert!(!output.ok() && output.stderr.contains(message), "{list}: {}", output.stderr);
    };
    node.sh("ip address add 198.51.100.1/24 dev pf0v0; ip link add link pf0v1 name tagged type vlan id 5");
    refuses("pf0 2", "the node, which has an address on it");
    refuses("pf0 7 1=vfio-pci", "a bond, bridge or VLAN");
    refuses("pf0 8", "can have 7 VFs");
    refuses("pf0 7 2=pcieport", "has its default driver again");
    let driver = "basename $(readlink /sys/class/net/pf0/device/virtfn2/driver)";
    assert_eq!(
        node.sh(&format!("cat /sys/class/net/pf0/device/sriov_numvfs; {driver}")),
        "7\nigbvf"
    );
}
