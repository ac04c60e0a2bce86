//! Which namespace has a device.
//!
//! A device can have several records, since one stays until its addresses are released too. The
//! allocation tells which of them holds the device, and only that one may touch it.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use ferrule_cni::files;
use ferrule_pci::PciAddress;

use crate::error::Result;
use crate::store::record::{Device, Origin, Record};
use crate::store::{FILE_MODE, Store, key, names};

const MAX_PATH: usize = 4096;

impl Store<'_> {
    pub(crate) fn allocation(&self, device: &Device) -> Result<Option<PathBuf>> {
        Ok(files::read(&self.allocation_path(device), MAX_PATH)?
            .map(|bytes| OsString::from_vec(bytes).into()))
    }

    pub(crate) fn allocate(&self, device: &Device, netns: &Path) -> Result<()> {
        Ok(files::replace(&self.allocation_path(device), netns.as_os_str().as_bytes(), FILE_MODE)?)
    }

    pub(crate) fn deallocate(&self, device: &Device) -> Result<()> {
        Ok(files::remove(&self.allocation_path(device))?)
    }

    /// Gives a Go record the allocation that it lacks, unless a later record has had the device.
    ///
    /// Go writes the allocation after the record, removes it when an ADD finds the namespace gone,
    /// and in old releases had none. The caller holds the device's lock.
    pub(crate) fn repair_allocation(&self, record: &Record, netns: Option<&Path>) -> Result<()> {
        let device = record.device();
        if !matches!(record.origin, Origin::Go { returned: false, .. })
            || self.allocation(&device)?.is_some_and(|path| !path.as_os_str().is_empty())
        {
            return Ok(());
        }
        let is_later = |other: &Record| !other.is_returned() && other.modified > record.modified;
        if self.records_of(&device)?.iter().any(is_later) {
            return Ok(());
        }
        self.allocate(&device, netns.unwrap_or(Path::new("")))
    }

    /// The functions whose allocation names `netns`.
    pub(crate) fn allocated_to(&self, netns: &Path) -> Result<Vec<PciAddress>> {
        let mut functions = Vec::new();
        for address in names(&self.dir.join("pci"))?.iter().filter_map(|name| name.parse().ok()) {
            if self.allocation(&Device::Function(address))?.is_some_and(|path| path == netns) {
                functions.push(address);
            }
        }
        Ok(functions)
    }

    /// Whether the device's allocation is this record's, and not a later pod's.
    pub(crate) fn is_holder(&self, record: &Record) -> Result<bool> {
        let Some(netns) = self.allocation(&record.device())? else { return Ok(false) };
        Ok(match &record.origin {
            Origin::Ferrule(details) => !details.returned && details.netns == netns,
            Origin::Go { .. } => {
                self.holder(&record.device(), &netns)?.is_some_and(|it| it.file == record.file)
            }
        })
    }

    /// The record behind an allocation to `netns`. Go's name no namespace, so the newest counts.
    pub(crate) fn holder(&self, device: &Device, netns: &Path) -> Result<Option<Record>> {
        let possible = |record: &&Record| {
            !record.is_returned() && record.details().is_none_or(|details| details.netns == netns)
        };
        let records = self.records_of(device)?;
        let candidates = records.iter().filter(possible);
        Ok(candidates.max_by_key(|record| (record.details().is_some(), record.modified)).cloned())
    }

    pub(crate) fn allocation_path(&self, device: &Device) -> PathBuf {
        self.dir.join("pci").join(key(device))
    }
}
