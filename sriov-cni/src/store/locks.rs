//! One lock for each device. Its holder alone may change the device, its allocation or its records.
//!
//! Before that, the calls for one attachment take turns: a DEL may come before ADD has chosen a device.

use std::path::PathBuf;
use std::time::Duration;

use ferrule_cni::{Attachment, Turn, files};
use ferrule_ipam::Lock;

use crate::error::Result;
use crate::store::record::{Device, Record, file_name};
use crate::store::{FILE_MODE, Store, key, names};

const LOCK_DIR: &str = "pci/vf_lock";
const DIR_MODE: u32 = 0o700;
/// Less than the minute that CRI-O gives DEL.
const TURN_TIMEOUT: Duration = Duration::from_secs(45);

impl Store<'_> {
    pub(crate) async fn turn(&self, attachment: &Attachment) -> Result<Turn> {
        let key = file_name(&attachment.container_id, &attachment.ifname);
        Ok(Turn::take(self.dir, &key, TURN_TIMEOUT).await?)
    }

    /// For when the plugin leaves the node, and no call can be waiting for one.
    pub(crate) fn remove_locks(&self) -> Result<()> {
        let dir = self.dir.join(LOCK_DIR);
        names(&dir)?.iter().try_for_each(|name| files::remove(&dir.join(name)))?;
        for dir in dir.ancestors().take_while(|dir| dir.starts_with(self.dir)) {
            files::remove_drafts(dir)?;
            // It stays if anyone else has a file there, and so does the top, which pods mount.
            let _ = (dir != self.dir).then(|| std::fs::remove_dir(dir));
        }
        Ok(files::remove(&Turn::file(self.dir))?)
    }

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

    /// What an earlier call has noted of the device. It is a hint, so a torn one is no error.
    pub(crate) fn note(&self, device: &Device) -> String {
        std::fs::read_to_string(self.lock_path(device)).unwrap_or_default()
    }

    /// It goes in the lock's file, which the caller holds. No other file outlasts an attachment.
    pub(crate) fn set_note(&self, device: &Device, note: &str) -> Result<()> {
        let path = self.lock_path(device);
        Ok(std::fs::write(&path, note).map_err(files::failed("write", &path))?)
    }

    pub(crate) fn lock_path(&self, device: &Device) -> PathBuf {
        self.dir.join(LOCK_DIR).join(key(device) + ".lock")
    }
}
