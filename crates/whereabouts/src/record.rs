//! What this node may hold for one attachment. It is on the disk before the API server hears of it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule_cni::liveness::{Evidence, Progress, Runtime};
use ferrule_cni::{Attachment, Code, Error, NetworkName, Turn, files};
use serde::{Deserialize, Serialize};

use crate::objects::{BOOT, Claim, ENTRY, NODE, Owner, PoolId, STATEFUL_SET};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    pub version: u32,
    pub owner: Owner,
    pub network: Option<NetworkName>,
    pub kubeconfig: PathBuf,
    /// Empty if the kubeconfig could not be read.
    pub namespace: String,
    pub boot_id: String,
    pub stage: Stage,
    /// The addresses that the pod was given, and any that a write may have taken.
    pub claims: Vec<Claim>,
    /// For an attachment that the Go plugin made: where its entries are still to be looked for.
    pub search: Option<Search>,
    /// The pod's StatefulSet, if its addresses are to be kept for it.
    pub stateful_set: Option<String>,
    /// Until this Unix second, a write that got no answer may still be carried out.
    pub in_doubt_until: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stage {
    /// No ADD has given the pod an address.
    #[default]
    Adding,
    Attached,
    /// The runtime has ended it, and only the release is left.
    Ended,
    /// That is done too. It is repeated once no write can be under way.
    Released,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Search {
    pub pools: Vec<PoolId>,
    /// If a pool is this node's slice: its name up to the slice, with the space of its addresses.
    pub slice: Option<PoolId>,
}

impl Record {
    pub(crate) fn key(&self) -> String {
        format!("{}-{}", self.owner.id, self.owner.ifname)
    }

    /// The annotations of a claim's reservation, by which another node can free it.
    pub(crate) fn notes(
        &self,
        claim: &Claim,
        node: Option<&str>,
    ) -> BTreeMap<&'static str, String> {
        let mut notes = BTreeMap::from([
            (ENTRY, format!("{}/{}", claim.pool, claim.offset)),
            (BOOT, self.boot_id.clone()),
        ]);
        notes.extend(node.map(|node| (NODE, node.into())));
        notes.extend(self.stateful_set.clone().map(|set| (STATEFUL_SET, set)));
        notes
    }

    /// Only for a caller that has the attachment's turn, so that no ADD is running.
    pub(crate) fn is_dead(&self, boot_id: &str) -> bool {
        let mut evidence =
            Evidence { earlier_boot: self.boot_id != boot_id, ..Evidence::default() };
        match self.stage {
            Stage::Adding => evidence.progress = Progress::Abandoned,
            Stage::Attached => {}
            Stage::Ended | Stage::Released => evidence.runtime = Runtime::Ended,
        }
        evidence.verdict().is_dead()
    }
}

pub(crate) fn key_of(attachment: &Attachment) -> String {
    format!("{}-{}", attachment.container_id, attachment.ifname)
}

/// The folder of records.
#[derive(Clone, Copy)]
pub(crate) struct Store<'a>(pub &'a Path);

impl Store<'_> {
    /// The key is an attachment's, or that of anything else that this node's calls share.
    pub(crate) async fn turn(self, key: &str, timeout: Duration) -> Result<Turn, Error> {
        Turn::take(self.0, key, timeout).await
    }

    /// A torn record counts as none. DEL then looks its entries up.
    pub(crate) fn load(self, key: &str) -> Result<Option<Record>, Error> {
        let bytes = files::read(&self.0.join(key), ferrule_json::MAX_BYTES)?;
        match bytes.and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok()) {
            Some(record) if record.version > VERSION => Err(Error::new(
                Code::DECODE,
                format_args!("a later Ferrule wrote the record {key}; upgrade this node"),
            )),
            record => Ok(record),
        }
    }

    /// It is synced, since what the cluster holds outlives a power cut.
    pub(crate) fn save(self, record: &Record) -> Result<(), Error> {
        let path = self.0.join(record.key());
        let bytes = serde_json::to_vec(&Record { version: VERSION, ..record.clone() });
        let bytes = bytes.map_err(|error| Error::new(Code::INVALID_CONFIG, error))?;
        let fill = |file: &mut File| file.write_all(&bytes).and_then(|()| file.sync_all());
        ferrule_files::replace(&path, 0o600, fill).map_err(files::failed("write", &path))?;
        files::sync(&path)
    }

    pub(crate) fn forget(self, key: &str) -> Result<(), Error> {
        files::remove(&self.0.join(key))
    }

    pub(crate) fn keys(self) -> Vec<String> {
        let names = std::fs::read_dir(self.0).into_iter().flatten().flatten();
        names
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| !name.starts_with('.'))
            .collect()
    }

    pub(crate) fn remove_leftovers(self) -> Result<(), Error> {
        files::remove_drafts(self.0)?;
        files::remove(&Turn::file(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_opens_whole() {
        let text = include_str!("../tests/record-v1.json");
        let record: Record = serde_json::from_str(text).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), text.trim_end());
        assert!(!record.is_dead("b1") && record.is_dead("b2"));
    }
}
