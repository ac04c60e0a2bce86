//! The VFs that Kubernetes has handed out, or could at any moment.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use ferrule_kubelet::{ClaimStore, KubeletDir, PodResources};
use ferrule_pci::{PciAddress, device_info};

const KUBELET_DEADLINE: Duration = Duration::from_secs(10);
/// A socket whose path is this long may have had its name shortened to fit, and keeps only its start.
const LONG_PATH: usize = 100;
const KEPT_START: usize = 16;

/// How each such device is used.
pub(super) fn uses() -> Result<BTreeMap<PciAddress, String>> {
    let mut uses = BTreeMap::new();
    // A device plugin leaves its files when it stops, so only its socket shows that it runs.
    let sockets = fs::read("/proc/thread-self/net/unix").context("cannot list the Unix sockets")?;
    let sockets = String::from_utf8_lossy(&sockets);
    for (address, file) in device_info::plugin_files(Path::new(device_info::PLUGIN_DIR))? {
        let socket = listeners(&sockets).find(|socket| serves(socket, &file));
        uses.extend(socket.map(|it| (address, format!("a device plugin offers it at {it}"))));
    }
    uses.extend(held_by_claims(&KubeletDir::default())?);
    uses.extend(held_by_pods()?);
    Ok(uses)
}

/// A prepared claim has its VFs until its record is gone, whether or not the kubelet runs.
fn held_by_claims(kubelet: &KubeletDir) -> Result<Vec<(PciAddress, String)>> {
    let mut held = Vec::new();
    for claim in ClaimStore::new(kubelet).records()? {
        let claim = claim.context("cannot tell which VFs a claim has")?;
        let how = format!("the claim {}/{} has it", claim.namespace, claim.name);
        let addresses = claim.devices.iter().filter_map(|device| device.id.parse().ok());
        held.extend(addresses.map(|address| (address, how.clone())));
    }
    Ok(held)
}

/// A pod may have been given a vfio VF that it has not opened yet.
fn held_by_pods() -> Result<Vec<(PciAddress, String)>> {
    let socket = KubeletDir::default().pod_resources_socket();
    if UnixStream::connect(&socket).is_err() {
        return Ok(Vec::new());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let pods = runtime.block_on(PodResources::new(socket, KUBELET_DEADLINE).list());
    let mut held = Vec::new();
    for pod in pods.context("cannot ask the kubelet which VFs its pods have")? {
        let how = format!("the pod {}/{} has it", pod.namespace, pod.name);
        let addresses = pod.devices.values().flatten().filter_map(|id| id.parse().ok());
        held.extend(addresses.map(|address| (address, how.clone())));
    }
    Ok(held)
}

/// The paths of the listening sockets in the text of `/proc/net/unix`.
fn listeners(table: &str) -> impl Iterator<Item = &str> {
    const ACCEPTS_CONNECTIONS: &str = "00010000";
    let listening = |line: &&str| line.split_whitespace().nth(3) == Some(ACCEPTS_CONNECTIONS);
    table.lines().filter(listening).filter_map(|line| Some(&line[line.find(" /")? + 1..]))
}

/// The resource `a.com/b` has the socket `a.com_b.sock`, and files named `a.com-b-ID-device.json`.
fn serves(socket: &str, file: &Path) -> bool {
    let name =
        |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().replace('_', "-");
    let (own, file) = (name(Path::new(socket)), name(file));
    match (own.strip_suffix(".sock"), file.rsplitn(3, '-').nth(2)) {
        (Some(own), Some(resource)) if socket.len() >= LONG_PATH => {
            own.bytes().take(KEPT_START).eq(resource.bytes().take(KEPT_START))
        }
        (own, resource) => own.is_some() && own == resource,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_claims_record_holds_its_vfs_and_a_damaged_one_is_no_proof_of_freedom() {
        let dir = tempfile::tempdir().unwrap();
        let kubelet = KubeletDir::new(dir.path());
        assert_eq!(held_by_claims(&kubelet).unwrap(), []);

        let store = ClaimStore::new(&kubelet);
        let record = r#"{"uid": "u", "namespace": "a", "name": "b", "pod": "p", "bootId": "1",
            "devices": [{"id": "0000:01:10.2", "resource": "intel.com/sriov", "request": "vf"}]}"#;
        fs::create_dir_all(store.records_dir()).unwrap();
        fs::write(store.record_path("u"), record).unwrap();
        let held = ("0000:01:10.2".parse().unwrap(), "the claim a/b has it".into());
        assert_eq!(held_by_claims(&kubelet).unwrap(), [held]);

        fs::write(store.record_path("u"), &record[..40]).unwrap();
        assert!(format!("{:#}", held_by_claims(&kubelet).unwrap_err()).contains("u.json"));
    }

    #[test]
    fn a_device_is_offered_only_while_its_own_pool_listens() {
        let dir = tempfile::Builder::new().prefix("a kubelet").tempdir().unwrap();
        let file = device_info::plugin_path(dir.path(), "hwtests.test/fast_a", "0000:01:10.0");
        let is_offered = || {
            let table = fs::read_to_string("/proc/thread-self/net/unix").unwrap();
            listeners(&table).any(|socket| serves(socket, &file))
        };
        let _other = UnixListener::bind(dir.path().join("hwtests.test_fast.sock")).unwrap();
        assert!(!is_offered());
        let own = UnixListener::bind(dir.path().join("hwtests.test_fast_a.sock")).unwrap();
        assert!(is_offered());
        // A killed plugin leaves the socket's file. Another test's child may hold it for a moment.
        drop(own);
        assert!(crate::wait::poll(KUBELET_DEADLINE, || anyhow::Ok(!is_offered())).unwrap());
    }
}
