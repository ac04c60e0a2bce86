//! What our driver of Dynamic Resource Allocation (DRA) keeps in its folder of the kubelet's.
//! `sriovdp` writes it, and `multus` and `ferrule` read it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::dir::KubeletDir;

/// That of dra-driver-sriov, so that its claims work.
pub const DRA_DRIVER: &str = "sriovnetwork.k8snetworkplumbingwg.io";
const MAX_BYTES: usize = 16 << 20;

/// A ResourceClaim that has been prepared, or is about to be.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClaimRecord {
    /// The claim's UID.
    pub uid: String,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The name of the pod that it was prepared for.
    pub pod: String,
    /// The boot in which it was last prepared.
    pub boot_id: String,
    /// Its devices of our driver.
    pub devices: Vec<ClaimedDevice>,
}

/// One device of a claim.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClaimedDevice {
    /// Its PCI address.
    pub id: String,
    /// Its pool's resource, such as `intel.com/sriov`.
    pub resource: String,
    /// The claim's request that it answers.
    pub request: String,
    /// Set if the claim has it bound to another driver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rebinding: Option<Rebinding>,
    /// Set if the claim names a network for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<ClaimedNetwork>,
}

/// A change of driver.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rebinding {
    /// The driver to put back.
    pub from: String,
    /// The claim's.
    pub to: String,
}

/// A NetworkAttachmentDefinition that a claim names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimedNetwork {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The interface's name in the pod.
    pub interface: Option<String>,
}

/// A device that the scheduler may have given to a claim.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    /// Its pool's resource.
    pub resource: String,
    /// Whether it is to be in a ResourceSlice now.
    pub published: bool,
}

/// The driver's files.
#[derive(Debug, Clone)]
pub struct ClaimStore {
    dir: PathBuf,
}

impl ClaimStore {
    /// Its folder need not exist.
    pub fn new(kubelet: &KubeletDir) -> Self {
        Self { dir: kubelet.plugin(DRA_DRIVER) }
    }

    /// The folder of the records.
    pub fn records_dir(&self) -> PathBuf {
        self.dir.join("claims")
    }

    /// The file of a claim's record. `uid` must be fit for a file's name.
    pub fn record_path(&self, uid: &str) -> PathBuf {
        self.records_dir().join(format!("{uid}.json"))
    }

    /// The file of the offers.
    pub fn offers_path(&self) -> PathBuf {
        self.dir.join("offers.json")
    }

    /// Each record, or why it cannot be read.
    pub fn records(&self) -> io::Result<Vec<io::Result<ClaimRecord>>> {
        let entries = match self.records_dir().read_dir() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(at(&self.records_dir()))?,
        };
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|end| end == "json"));
        paths.sort();
        Ok(paths.iter().filter_map(|path| read(path).transpose()).collect())
    }

    /// One claim's record.
    pub fn record(&self, uid: &str) -> io::Result<Option<ClaimRecord>> {
        read(&self.record_path(uid))
    }

    /// By PCI address, each device that has been in a DRA pool and is not known to be free of claims.
    pub fn offers(&self) -> io::Result<BTreeMap<String, Offer>> {
        read(&self.offers_path()).map(Option::unwrap_or_default)
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    match ferrule_files::read(path, MAX_BYTES).and_then(|text| Ok(serde_json::from_slice(&text)?)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(at(path)),
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole() {
        let root = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v1");
        let store = ClaimStore::new(&KubeletDir::new(root));
        let text = |path: PathBuf| std::fs::read_to_string(path).unwrap().trim().to_owned();
        let record = store.records().unwrap().remove(0).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), text(store.record_path(&record.uid)));
        assert_eq!(
            serde_json::to_string(&store.offers().unwrap()).unwrap(),
            text(store.offers_path())
        );
    }
}
