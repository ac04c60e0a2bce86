//! The state folder, laid out as the Go plugin has it.
//!
//! | Path | Holds |
//! |---|---|
//! | `<container>-<ifname>` | The attachment's [`Record`] |
//! | `pci/<device>` | The allocation: the path of the namespace that has the device |
//! | `pci/vf_lock/<device>.lock` | The lock, held for all of an ADD or a release |

pub(crate) mod record;

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use ferrule_cni::files::{self, failed};
use ferrule_cni::{Code, Error};
use ferrule_ipam::Lock;
use ferrule_pci::PciAddress;

use crate::store::record::{Device, Record};

const FILE_MODE: u32 = 0o600;
const DIR_MODE: u32 = 0o700;
const MAX_PATH: usize = 4096;
/// The installer's file, which is no record.
const NODE_NAME: &str = "node-name";

pub(crate) struct State<'a> {
    dir: &'a Path,
}

/// What a record's file turned out to hold.
pub(crate) enum Stored {
    Nothing,
    /// Empty or cut short, as a power cut or a killed Go plugin leaves it.
    Torn,
    Whole(Box<Record>),
}

impl Stored {
    pub(crate) fn whole(self) -> Option<Record> {
        match self {
            Self::Whole(record) => Some(*record),
            Self::Nothing | Self::Torn => None,
        }
    }
}

impl<'a> State<'a> {
    pub(crate) fn new(dir: &'a Path) -> Self {
        Self { dir }
    }

    pub(crate) fn node_name_file(&self) -> PathBuf {
        self.dir.join(NODE_NAME)
    }

    pub(crate) fn load(&self, file: &str) -> Result<Stored, Error> {
        let path = self.dir.join(file);
        let metadata = match path.metadata() {
            Ok(metadata) if metadata.is_file() && file != NODE_NAME => metadata,
            Err(error)
                if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) =>
            {
                return Err(failed("read", &path)(error));
            }
            _ => return Ok(Stored::Nothing),
        };
        if metadata.len() > ferrule_json::MAX_BYTES as u64 {
            return Ok(Stored::Torn);
        }
        let Some(bytes) = files::read(&path, ferrule_json::MAX_BYTES)? else {
            return Ok(Stored::Nothing);
        };
        Ok(match ferrule_json::from_slice::<Record>(&bytes) {
            Ok(record) if record.device_id.is_some() || record.has_netdev() => {
                Stored::Whole(Box::new(Record {
                    file: file.to_owned(),
                    modified: metadata.modified().ok(),
                    ..record
                }))
            }
            _ => Stored::Torn,
        })
    }

    /// Every whole record, in name order.
    pub(crate) fn records(&self) -> Result<Vec<Record>, Error> {
        let mut records = Vec::new();
        for file in
            names(self.dir)?.iter().filter(|file| !file.starts_with('.') && file.contains('-'))
        {
            records.extend(self.load(file)?.whole());
        }
        records.sort_by(|a, b| a.file.cmp(&b.file));
        Ok(records)
    }

    /// The caller holds the lock of the record's device, which has made the folder.
    pub(crate) fn save(&self, record: &Record) -> Result<(), Error> {
        let bytes = serde_json::to_vec(record).map_err(|error| Error::new(Code::IO, error))?;
        let refused = |cause: &dyn Display| {
            Error::new(Code::INVALID_CONFIG, format_args!("cannot record {}: {cause}", record.file))
        };
        if record.file == NODE_NAME {
            return Err(refused(&"its name is reserved"));
        }
        // A config that is just within the reader's limits is beyond them inside a record.
        ferrule_json::parse(&bytes).map_err(|error| refused(&error))?;
        files::replace(&self.dir.join(&record.file), &bytes, FILE_MODE)
    }

    pub(crate) fn sync(&self, record: &Record) -> Result<(), Error> {
        files::sync(&self.dir.join(&record.file))
    }

    pub(crate) fn forget(&self, file: &str) -> Result<(), Error> {
        if file == NODE_NAME { Ok(()) } else { files::remove(&self.dir.join(file)) }
    }

    pub(crate) fn allocation(&self, device: &Device) -> Result<Option<PathBuf>, Error> {
        Ok(files::read(&self.allocation_path(device), MAX_PATH)?
            .map(|bytes| OsString::from_vec(bytes).into()))
    }

    pub(crate) fn allocate(&self, device: &Device, netns: &Path) -> Result<(), Error> {
        files::replace(&self.allocation_path(device), netns.as_os_str().as_bytes(), FILE_MODE)
    }

    pub(crate) fn deallocate(&self, device: &Device) -> Result<(), Error> {
        files::remove(&self.allocation_path(device))
    }

    /// Gives a Go record the allocation that it lacks, unless a later record has had the device.
    ///
    /// Go writes the allocation after the record, removes it when an ADD finds the namespace gone,
    /// and in old releases had none. The caller holds the device's lock.
    pub(crate) fn mend_allocation(
        &self,
        record: &Record,
        netns: Option<&Path>,
    ) -> Result<(), Error> {
        let device = record.device();
        if record.ferrule.is_some()
            || record.is_returned()
            || self.allocation(&device)?.is_some_and(|path| !path.as_os_str().is_empty())
        {
            return Ok(());
        }
        let is_later = |other: &Record| {
            other.device() == device && !other.is_returned() && other.modified > record.modified
        };
        if self.records()?.iter().any(is_later) {
            return Ok(());
        }
        self.allocate(&device, netns.unwrap_or(Path::new("")))
    }

    /// The functions whose allocation names `netns`.
    pub(crate) fn allocated_to(&self, netns: &Path) -> Result<Vec<PciAddress>, Error> {
        let mut functions = Vec::new();
        for address in names(&self.dir.join("pci"))?.iter().filter_map(|name| name.parse().ok()) {
            if self.allocation(&Device::Function(address))?.is_some_and(|path| path == netns) {
                functions.push(address);
            }
        }
        Ok(functions)
    }

    /// Whether the device's allocation is this record's, and not a later pod's.
    pub(crate) fn is_holder(&self, record: &Record) -> Result<bool, Error> {
        let Some(netns) = self.allocation(&record.device())? else { return Ok(false) };
        if let Some(ours) = &record.ferrule {
            return Ok(!ours.returned && ours.netns == netns);
        }
        Ok(self.holder(&record.device(), &netns)?.is_some_and(|holder| holder.file == record.file))
    }

    /// The record behind an allocation to `netns`. Go's name no namespace, so the newest counts.
    pub(crate) fn holder(&self, device: &Device, netns: &Path) -> Result<Option<Record>, Error> {
        let possible = |record: &Record| {
            record.device() == *device
                && !record.is_returned()
                && record.ferrule.as_ref().is_none_or(|ours| ours.netns == netns)
        };
        Ok(self
            .records()?
            .into_iter()
            .filter(possible)
            .max_by_key(|record| (record.ferrule.is_some(), record.modified)))
    }

    pub(crate) fn lock(&self, device: &Device) -> Result<Lock, Error> {
        Lock::take(&self.lock_path(device), FILE_MODE, DIR_MODE)
    }

    pub(crate) fn lock_if_free(&self, device: &Device) -> Result<Option<Lock>, Error> {
        Lock::if_free(&self.lock_path(device), FILE_MODE, DIR_MODE)
    }

    /// The record as it is now, with its device's lock. Another call may have changed it meanwhile.
    pub(crate) fn reload(
        &self,
        record: &Record,
        lock: Lock,
    ) -> Result<Option<(Record, Lock)>, Error> {
        Ok(self
            .load(&record.file)?
            .whole()
            .filter(|now| now.device() == record.device())
            .map(|now| (now, lock)))
    }

    pub(crate) fn check_writable(&self) -> Result<(), Error> {
        check_writable(self.dir)
    }

    pub(crate) fn allocation_path(&self, device: &Device) -> PathBuf {
        self.dir.join("pci").join(key(device))
    }

    pub(crate) fn lock_path(&self, device: &Device) -> PathBuf {
        self.dir.join("pci/vf_lock").join(key(device) + ".lock")
    }
}

/// What is in a folder, which need not exist.
fn names(dir: &Path) -> Result<Vec<String>, Error> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => {
            entries.and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(failed("list", dir))?
        }
    };
    Ok(entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect())
}

fn key(device: &Device) -> String {
    match device {
        Device::Function(address) => address.to_string(),
        Device::Link(name) => format!("link-{}", name.replace('/', "-")),
    }
}

/// Confirms that files can be made in `dir`, or in the nearest folder above it that exists.
pub(crate) fn check_writable(dir: &Path) -> Result<(), Error> {
    use rustix::fs::{Access, access, statvfs};
    let existing = dir.ancestors().find(|dir| dir.exists()).unwrap_or(dir);
    let room =
        access(existing, Access::WRITE_OK).and_then(|()| statvfs(existing)).and_then(|disk| {
            let no_inodes = disk.f_files > 0 && disk.f_ffree == 0;
            if disk.f_bfree == 0 || no_inodes { Err(rustix::io::Errno::NOSPC) } else { Ok(()) }
        });
    room.map_err(|errno| failed("write in", dir)(errno.into()))
}
