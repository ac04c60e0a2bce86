//! One network's leases: a file for each address, as the Go host-local keeps them.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use ferrule_cni::files::{self, failed};
use ferrule_cni::{Error, NetworkName, Request};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::Lock;

/// The folder of all stores, unless `dataDir` names another.
pub const DEFAULT_DATA_DIR: &str = "/var/lib/cni/networks";
const MAX_FILE: usize = 4096;
const SEPARATOR: &str = "\r\n";
/// A lease is written here and then renamed, so that no kill leaves one without its owner.
const DRAFT: &str = ".lease.new";

/// Whom a lease is for.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Owner {
    /// The container; empty in a lease that a power cut left blank.
    pub container_id: String,
    /// Its interface; empty in a lease from before 2019.
    pub ifname: String,
}

/// A taken address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    /// The address.
    pub address: IpAddr,
    /// Who holds it.
    pub owner: Owner,
}

impl Owner {
    fn text(&self) -> String {
        [self.container_id.as_str(), &self.ifname].join(SEPARATOR)
    }
}

/// The folder of one network's leases, which need not exist yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Store {
    dir: PathBuf,
}

impl Store {
    /// The store in `dir`.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// The store of the network `name`. One with no name, as in 2018, uses `data_dir` itself.
    pub fn of_network(data_dir: Option<&Path>, name: Option<&NetworkName>) -> Self {
        let data_dir = data_dir.unwrap_or(Path::new(DEFAULT_DATA_DIR));
        Self::new(name.map_or(data_dir.to_owned(), |name| data_dir.join(name.as_str())))
    }

    /// The store that a request names, however wrong the rest of its config is.
    pub fn of_request(request: &Request) -> Self {
        let data_dir = ["ipam", "dataDir"]
            .iter()
            .try_fold(&request.config, |value, key| ferrule_json::get(value.as_object()?, key));
        let data_dir =
            data_dir.and_then(|dir| dir.as_str()).map(str::trim).filter(|dir| !dir.is_empty());
        Self::of_network(data_dir.map(Path::new), request.name.as_ref())
    }

    /// Its folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// All its leases, in address order.
    pub fn leases(&self) -> Result<Vec<Lease>, Error> {
        let entries = match fs::read_dir(&self.dir) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Vec::new());
            }
            entries => entries.map_err(failed("list", &self.dir))?,
        };
        let mut leases = Vec::new();
        for entry in entries {
            let name = entry.map_err(failed("list", &self.dir))?.file_name();
            if let Some(address) = name.to_str().and_then(|name| name.parse().ok()) {
                // One that cannot be read is taken all the same, by no one whom we can name.
                let owner = self.holder(address).unwrap_or(Some(Owner::default()));
                leases.extend(owner.map(|owner| Lease { address, owner }));
            }
        }
        leases.sort_by_key(|lease| lease.address);
        Ok(leases)
    }

    /// Who holds `address`, if anyone.
    pub fn holder(&self, address: IpAddr) -> Result<Option<Owner>, Error> {
        Ok(self.text_of(address)?.map(|text| {
            let (container_id, ifname) = text.split_once(SEPARATOR).unwrap_or((&text, ""));
            Owner { container_id: container_id.to_owned(), ifname: ifname.to_owned() }
        }))
    }

    /// Frees those of `addresses` that `owner` still holds, at a cost that the store's size does
    /// not change. A lease that a power cut left blank or cut short counts as the owner's.
    pub fn release(&self, owner: &Owner, addresses: &[IpAddr]) -> Result<(), Error> {
        let Some(_lock) = self.lock_existing()? else { return Ok(()) };
        let whole = owner.text();
        for &address in addresses {
            // `net1` is also the start of `net10`, but a whole lease is never mistaken for a torn one.
            let ours = |text: &String| {
                *text == whole || (whole.starts_with(text) && !text.contains(SEPARATOR))
            };
            if self.text_of(address)?.as_ref().is_some_and(ours) {
                remove(&self.lease_path(address))?;
            }
        }
        Ok(())
    }

    /// Reads every lease and frees those of `owner`, or failing that those of its bare container.
    /// It also frees those that a power cut left blank.
    pub fn release_all(&self, owner: &Owner) -> Result<(), Error> {
        let Some(_lock) = self.lock_existing()? else { return Ok(()) };
        let leases = self.leases()?;
        let bare = Owner { container_id: owner.container_id.clone(), ifname: String::new() };
        let owner = if leases.iter().any(|lease| lease.owner == *owner) { owner } else { &bare };
        leases
            .iter()
            .filter(|lease| lease.owner == *owner)
            .try_for_each(|lease| remove(&self.lease_path(lease.address)))?;
        self.free_blank(&leases)?;
        remove(&self.dir.join(DRAFT))
    }

    /// Frees the leases that a power cut left blank, and says whether there were any.
    ///
    /// The caller holds the lock, under which every plugin writes a lease's owner. So the owner of
    /// a blank one never got its address, or ended with the power.
    pub(crate) fn free_blank(&self, leases: &[Lease]) -> Result<bool, Error> {
        let mut blank = leases.iter().filter(|lease| self.is_blank(lease.address)).peekable();
        let any = blank.peek().is_some();
        blank.try_for_each(|lease| self.unreserve(lease.address)).map(|()| any)
    }

    pub(crate) fn is_blank(&self, address: IpAddr) -> bool {
        self.text_of(address).is_ok_and(|text| text.is_some_and(|text| text.is_empty()))
    }

    pub(crate) fn lock(&self) -> Result<Lock, Error> {
        Lock::take(&self.dir.join("lock"), 0o750, 0o755)
    }

    fn lock_existing(&self) -> Result<Option<Lock>, Error> {
        self.dir.is_dir().then(|| self.lock()).transpose()
    }

    pub(crate) fn is_free(&self, address: IpAddr) -> bool {
        self.lease_path(address).symlink_metadata().is_err()
    }

    /// Leases the first free one of `candidates`. The caller holds the lock.
    pub(crate) fn reserve<T>(
        &self,
        owner: &Owner,
        candidates: impl IntoIterator<Item = (T, IpAddr)>,
    ) -> Result<Option<(T, IpAddr)>, Error> {
        let draft = self.dir.join(DRAFT);
        let claim = || {
            overwrite(&draft, &owner.text())?;
            for (tag, address) in candidates {
                let path = self.lease_path(address);
                match renameat_with(CWD, &draft, CWD, &path, RenameFlags::NOREPLACE) {
                    Ok(()) => return Ok(Some((tag, address))),
                    Err(Errno::EXIST) => {}
                    Err(errno) => return Err(failed("create", &path)(errno.into())),
                }
            }
            Ok(None)
        };
        let claimed = claim();
        if !matches!(claimed, Ok(Some(_))) {
            let _ = remove(&draft);
        }
        claimed
    }

    /// Takes back a lease that was made under the lock that the caller still holds.
    pub(crate) fn unreserve(&self, address: IpAddr) -> Result<(), Error> {
        remove(&self.lease_path(address))
    }

    /// The address last handed out from set number `set`. It is a hint, so a torn one is none.
    pub(crate) fn last_reserved(&self, set: usize) -> Option<IpAddr> {
        let Ok(Some(bytes)) = files::read(&self.cursor_path(set), MAX_FILE) else { return None };
        String::from_utf8_lossy(&bytes).trim().parse().ok()
    }

    pub(crate) fn set_last_reserved(&self, set: usize, address: IpAddr) -> Result<(), Error> {
        overwrite(&self.cursor_path(set), &address.to_string())
    }

    fn text_of(&self, address: IpAddr) -> Result<Option<String>, Error> {
        let bytes = files::read(&self.lease_path(address), MAX_FILE)?;
        Ok(bytes
            .map(|bytes| String::from_utf8_lossy(&bytes).trim_end_matches('\0').trim().to_owned()))
    }

    fn lease_path(&self, address: IpAddr) -> PathBuf {
        self.dir.join(address.to_string())
    }

    fn cursor_path(&self, set: usize) -> PathBuf {
        self.dir.join(format!("last_reserved_ip.{set}"))
    }
}

/// Cuts the file after writing, not before: ext4 flushes a file that was truncated to nothing.
fn overwrite(path: &Path, text: &str) -> Result<(), Error> {
    let file = OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path);
    file.and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        file.set_len(text.len() as u64)
    })
    .map_err(failed("write", path))
}

fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(failed("remove", path)),
    }
}
