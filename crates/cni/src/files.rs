//! State files that survive a kill at any moment. Every error names its path.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use ferrule_files::draft_of;

use crate::{Code, Error};

/// Makes a directory and its parents with this mode, unless they exist.
pub fn create_dir(path: &Path, mode: u32) -> Result<(), Error> {
    DirBuilder::new().recursive(true).mode(mode).create(path).map_err(failed("create", path))
}

/// Reads a file of at most `limit` bytes, or None if there is none.
pub fn read(path: &Path, limit: usize) -> Result<Option<Vec<u8>>, Error> {
    match ferrule_files::read(path, limit) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(failed("read", path)),
    }
}

/// Replaces a file by rename, so that a reader sees the old bytes or the new. It is not [`sync`]ed.
///
/// A path must have one writer at a time: the draft has a fixed name, `.<name>.new`, so that
/// the next `replace` or [`remove`] clears what a killed writer left.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<(), Error> {
    ferrule_files::replace(path, mode, |file| file.write_all(bytes)).map_err(failed("write", path))
}

/// Makes a file and its directory entry outlive a power cut.
pub fn sync(path: &Path) -> Result<(), Error> {
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
    [path, dir]
        .into_iter()
        .try_for_each(|path| File::open(path)?.sync_all())
        .map_err(failed("sync", path))
}

/// Removes a file and any draft of it. Absence is success.
pub fn remove(path: &Path) -> Result<(), Error> {
    [&draft_of(path), path].into_iter().try_for_each(|path| match fs::remove_file(path) {
        // A name that is too long was never created.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => {
            Ok(())
        }
        removed => removed.map_err(failed("remove", path)),
    })
}

/// Removes the drafts that killed writers have left in a folder that is ours alone.
pub fn remove_drafts(dir: &Path) -> Result<(), Error> {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let path = entry.path();
        if ferrule_files::is_draft(&path) {
            fs::remove_file(&path).map_err(failed("remove", &path))?;
        }
    }
    Ok(())
}

/// Confirms that a file can be written in `dir`, or in the nearest folder above it that exists.
///
/// It writes one that has no name, because a full ext4 still reports some blocks as free.
pub fn check_writable(dir: &Path) -> Result<(), Error> {
    let existing = dir.ancestors().find(|dir| dir.exists()).unwrap_or(dir);
    let probe = tempfile::tempfile_in(existing).and_then(|mut file| file.write_all(&[0; 8192]));
    probe.map_err(failed("write in", dir))
}

/// The kernel's random ID of this boot.
pub fn boot_id() -> Result<String, Error> {
    let path = Path::new("/proc/sys/kernel/random/boot_id");
    fs::read_to_string(path).map(|id| id.trim().to_owned()).map_err(failed("read", path))
}

/// For `map_err`: `cannot <action> <path>: <cause>`, with the code for I/O.
pub fn failed(action: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::new(Code::IO, format_args!("cannot {action} {}: {error}", path.display()))
}
