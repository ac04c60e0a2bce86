//! What version 0.1.0 promised: its commands, flags, defaults and variables, and its one function.

use std::process::ExitCode;

use crate::node::Node;

const _: fn() -> ExitCode = ferrule_deploy::main;

const FOLDERS: &str = "--cni-conf-dir=d --cni-bin-dir=d --primary-conf-dir=d --sriov-state-dir=d";
const NODE: &str = "--multus-state-dir=d --enter-host";
const CREDENTIALS: &str = "--api-server=u --service-account-dir=d --skip-tls-verify=true";

/// An unknown flag or a bad value is an error before `--help` is reached.
#[test]
fn every_flag_is_still_accepted() {
    let node = Node::new();
    for line in [
        format!("ferrule status --output=table {FOLDERS} {NODE}"),
        "ferrule status -o json".into(),
        format!("ferrule doctor --repair --kubeconfig=f --node-name=n -o json {FOLDERS} {NODE}"),
        "ferrule doctor --migrate --pools=f --output=table".into(),
        format!(
            "ferrule install --multus-config={{}} --primary-conf-file=f --node-name=n --from=d
             --listen=127.0.0.1:1 {CREDENTIALS} {FOLDERS}"
        ),
        format!("ferrule uninstall --force --dry-run --crio-socket=f {FOLDERS} {NODE}"),
        "ferrule uninstall --all-nodes --namespace=n --api-server=u".into(),
        "ferrule completions bash".into(),
        "install_multus --type=thin --dest-dir=d --multus-bin-file=f".into(),
        "install_multus -t thick -d d".into(),
        format!(
            "thin_entrypoint --cni-bin-dir=d --cni-conf-dir=d --multus-bin-file=f {CREDENTIALS}
             --skip-multus-binary-copy --multus-conf-file=f --cleanup-config-on-exit=false
             --multus-cni-conf-dir=d --restart-crio --multus-autoconfig-dir=d --cni-version=v
             --multus-master-cni-file-name=f --multus-kubeconfig-file-host=f --force-cni-version
             --override-network-name --rename-conf-file --skip-config-watch --namespace-isolation=t
             --global-namespaces=n --readiness-indicator-file=f --additional-bin-dir=d
             --multus-log-to-stderr=0 --multus-log-level=l --multus-log-file=f"
        ),
        "sriov_entrypoint --cni-bin-dir=d --sriov-bin-file=f --no-sleep".into(),
    ] {
        assert!(node.succeeds(&format!("{line} --help")).contains("Usage:"), "{line}");
        node.fails(&format!("{line} --unknown --help"), "unexpected argument '--unknown'");
    }
    for program in ["ferrule", "install_multus", "thin_entrypoint", "sriov_entrypoint"] {
        let version = node.succeeds(&format!("{program} --version"));
        assert!(version.contains(env!("CARGO_PKG_VERSION")), "{program}: {version}");
    }
}

#[test]
fn every_variable_and_default_is_still_there() {
    let folders = "FERRULE_CNI_CONF_DIR= /etc/cni/net.d] FERRULE_CNI_BIN_DIR= /opt/cni/bin]
        FERRULE_PRIMARY_CONF_DIR= FERRULE_SRIOV_STATE_DIR= /var/lib/cni/sriov]";
    let records = format!("{folders} FERRULE_MULTUS_STATE_DIR= FERRULE_ENTER_HOST=");
    let (account, multus) =
        ("/var/run/secrets/kubernetes.io/serviceaccount]", "/usr/src/multus-cni/bin/multus]");
    let node = Node::new();
    for (command, expected) in [
        ("ferrule status", format!("{records} table]")),
        ("ferrule doctor", format!("{records} table] FERRULE_NODE_NAME=")),
        ("ferrule install", format!("{folders} {account} FERRULE_NODE_NAME=")),
        (
            "ferrule uninstall",
            format!("{records} kube-system] FERRULE_CRIO_SOCKET= /run/crio/crio.sock]"),
        ),
        ("install_multus", format!("/host/opt/cni/bin] {multus}")),
        (
            "thin_entrypoint",
            format!(
                "/host/opt/cni/bin] /host/etc/cni/net.d] {multus} {account} auto]
                 /etc/cni/net.d/multus.d/multus.kubeconfig]"
            ),
        ),
        ("sriov_entrypoint", "/host/opt/cni/bin] /usr/bin/sriov]".into()),
    ] {
        let help = node.succeeds(&format!("{command} --help"));
        for part in expected.split_whitespace() {
            assert!(help.contains(&format!(": {part}")), "{command} lacks {part}");
        }
    }
}
