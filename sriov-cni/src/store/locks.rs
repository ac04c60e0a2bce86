//! One lock for each device. Its holder alone may change the device, its allocation or its records.

use std::path::PathBuf;

use ferrule_ipam::Lock;

use crate::error::Result;
use crate::store::record::{Device, Record};
use crate::store::{FILE_MODE, Store, key};

const DIR_MODE: u32 = 0o700;

impl Store<'_> {
    pub(crate) fn lock(&self, device: &Device) -> Result<Lock> {
        Ok(Lock::take(&self.lock_path(device), FILE_MODE, DIR_MODE)?)
    }

    pub(crate) fn lock_if_free(&self, device: &Device) -> Result<Option<Lock>> {
        Ok(Lock::if_free(&self.lock_path(device), FILE_MODE, DIR_MODE)?)
    }

    /// Waits for the lock of the record's device, and reads the record again under it.
    /// Another call may have changed it meanwhile, or released it, which gives `None`.
    pub(crate) fn lock_record(&self, record: &Record) -> Result<Option<(Record, Lock)>> {
        self.reload(record, self.lock(&record.device())?)
    }

    /// As [`lock_record`](Self::lock_record), but also `None` if another call has the lock.
    pub(crate) fn lock_record_if_free(&self, record: &Record) -> Result<Option<(Record, Lock)>> {
        self.lock_if_free(&record.device())?.map_or(Ok(None), |lock| self.reload(record, lock))
    }

    fn reload(&self, record: &Record, lock: Lock) -> Result<Option<(Record, Lock)>> {
        let now = self.load(&record.file)?.whole();
        Ok(now.filter(|now| now.device() == record.device()).map(|now| (now, lock)))
    }

    pub(crate) fn lock_path(&self, device: &Device) -> PathBuf {
        self.dir.join("pci/vf_lock").join(key(device) + ".lock")
    }
}
