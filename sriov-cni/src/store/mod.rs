//! The state folder, laid out as the Go plugin has it.
//!
//! | Path | Holds |
//! |---|---|
//! | `<container>-<ifname>` | The attachment's [`Record`] |
//! | `pci/<device>` | The allocation: the path of the namespace that has the device |
//! | `pci/vf_lock/<device>.lock` | The lock, held for all of an ADD or a release |

mod allocation;
pub(crate) mod format;
mod locks;
pub(crate) mod record;

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ferrule_cni::files::{self, failed};

use crate::error::{Error, Result};
use record::{Device, Record};

const FILE_MODE: u32 = 0o600;
/// The installer's file, which is no record.
const NODE_NAME: &str = "node-name";

pub(crate) struct Store<'a> {
    pub dir: &'a Path,
    /// Each device's records, for a caller that asks about all of them and changes nothing.
    snapshot: Option<HashMap<String, Vec<Record>>>,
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

impl<'a> Store<'a> {
    pub(crate) fn new(dir: &'a Path) -> Self {
        Self { dir, snapshot: None }
    }

    pub(crate) fn node_name_file(&self) -> PathBuf {
        self.dir.join(NODE_NAME)
    }

    pub(crate) fn load(&self, file: &str) -> Result<Stored> {
        let path = self.dir.join(file);
        let absent = [ErrorKind::NotFound, ErrorKind::InvalidFilename];
        let metadata = match path.metadata() {
            Ok(metadata) if metadata.is_file() && file != NODE_NAME => metadata,
            Err(error) if !absent.contains(&error.kind()) => {
                return Err(failed("read", &path)(error).into());
            }
            _ => return Ok(Stored::Nothing),
        };
        if metadata.len() > ferrule_json::MAX_BYTES as u64 {
            return Ok(Stored::Torn);
        }
        let Some(bytes) = files::read(&path, ferrule_json::MAX_BYTES)? else {
            return Ok(Stored::Nothing);
        };
        let Some(record) = format::decode(file, &bytes) else { return Ok(Stored::Torn) };
        Ok(Stored::Whole(Box::new(Record { modified: metadata.modified().ok(), ..record })))
    }

    /// Every whole record, in name order.
    pub(crate) fn records(&self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let is_record = |file: &&String| !file.starts_with('.') && file.contains('-');
        for file in names(self.dir)?.iter().filter(is_record) {
            records.extend(self.load(file)?.whole());
        }
        records.sort_by(|a, b| a.file.cmp(&b.file));
        Ok(records)
    }

    /// Reads every record, and from now on answers [`records_of`](Self::records_of) from that reading.
    pub(crate) fn take_snapshot(&mut self) -> Result<Vec<Record>> {
        let (records, mut by_device) = (self.records()?, HashMap::<_, Vec<_>>::new());
        for record in &records {
            by_device.entry(key(&record.device())).or_default().push(record.clone());
        }
        self.snapshot = Some(by_device);
        Ok(records)
    }

    fn records_of(&self, device: &Device) -> Result<Cow<'_, [Record]>> {
        Ok(match &self.snapshot {
            Some(by_device) => by_device.get(&key(device)).map_or(&[][..], Vec::as_slice).into(),
            None => self.records()?.into_iter().filter(|it| it.device() == *device).collect(),
        })
    }

    /// The caller holds the lock of the record's device, which has made the folder.
    pub(crate) fn save(&self, record: &Record) -> Result<()> {
        let bytes = format::encode(record).map_err(Error::Unwritable)?;
        let refused = |why: &str| Error::Config(format!("cannot record {}: {why}", record.file));
        if record.file == NODE_NAME {
            return Err(refused("its name is reserved"));
        }
        // A config that is just within the reader's limits is beyond them inside a record.
        ferrule_json::parse(&bytes).map_err(|error| refused(&error.to_string()))?;
        Ok(files::replace(&self.dir.join(&record.file), &bytes, FILE_MODE)?)
    }

    pub(crate) fn sync(&self, record: &Record) -> Result<()> {
        Ok(files::sync(&self.dir.join(&record.file))?)
    }

    pub(crate) fn forget(&self, file: &str) -> Result<()> {
        if file == NODE_NAME { Ok(()) } else { Ok(files::remove(&self.dir.join(file))?) }
    }
}

/// What is in a folder, which need not exist.
fn names(dir: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => {
            entries.and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(failed("list", dir))?
        }
    };
    Ok(entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect())
}

/// What a device is called in the names of its allocation and its lock.
fn key(device: &Device) -> String {
    match device {
        Device::Function(address) => address.to_string(),
        Device::Link(name) => format!("link-{}", name.replace('/', "-")),
    }
}
