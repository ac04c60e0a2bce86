//! Puts files on the node: synced, then renamed, and not at all if they are already there.
//!
//! A rename replaces a binary even while it runs, and no reader sees half a config.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Seek};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ferrule_cni::files;

/// How long another installer may hold a folder.
const LOCK_LIMIT: Duration = Duration::from_secs(60);
const LOCK_PAUSE: Duration = Duration::from_millis(50);

/// Fails unless `dir`, the value of `flag`, is a folder. Making it would hide a wrong mount.
pub(crate) fn require_dir(flag: &str, dir: &Path) -> Result<()> {
    ensure!(
        dir.is_dir(),
        "{flag} {} is not a folder; mount the node's folder there, or name the right one",
        dir.display()
    );
    Ok(())
}

/// Installs the program `source` as `dir/name`.
pub(crate) fn binary(source: &Path, dir: &Path, name: &str) -> Result<()> {
    let program = File::open(source).map_err(files::failed("read", source))?;
    // Installers in several pods share this folder, and so the name of the draft.
    let _turn = lock(dir)?;
    let target = dir.join(name);
    let changed = put(program, &target, 0o755)?;
    eprintln!("{} {}", target.display(), if changed { "is installed" } else { "is up to date" });
    Ok(())
}

/// Writes a file that only root can read, and tells whether it differed.
pub(crate) fn private(path: &Path, bytes: &[u8]) -> Result<bool> {
    put(Cursor::new(bytes), path, 0o600)
}

/// Locks a folder itself, which leaves no lock file among other people's.
pub(crate) fn lock(dir: &Path) -> Result<File> {
    let deadline = Instant::now() + LOCK_LIMIT;
    while Instant::now() < deadline {
        if let Some(lock) = try_lock(dir)? {
            return Ok(lock);
        }
        std::thread::sleep(LOCK_PAUSE);
    }
    bail!("another installer has held {} for {LOCK_LIMIT:?}; stop it", dir.display())
}

pub(crate) fn try_lock(dir: &Path) -> Result<Option<File>> {
    let folder = File::open(dir).map_err(files::failed("open", dir))?;
    match folder.try_lock() {
        Ok(()) => Ok(Some(folder)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(files::failed("lock", dir)(error).into()),
    }
}

fn put(mut content: impl Read + Seek, path: &Path, mode: u32) -> Result<bool> {
    if holds(path, &mut content, mode).unwrap_or(false) {
        return Ok(false);
    }
    let name = path.file_name().with_context(|| format!("{} names no file", path.display()))?;
    // In the same folder: containerd does not notice a config that is moved in from another.
    let draft = path.with_file_name(format!(".{}.new", name.display()));
    let mut write = || {
        match fs::remove_file(&draft) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&draft)?;
        content.rewind()?;
        io::copy(&mut content, &mut file)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_all()?;
        // Linux refuses to run a file that is open for writing.
        drop(file);
        fs::rename(&draft, path)
    };
    if let Err(error) = write() {
        let _ = fs::remove_file(&draft);
        return Err(files::failed("write", path)(error).into());
    }
    files::sync(path)?;
    Ok(true)
}

/// Compares piece by piece, because an init container may have less memory than two binaries.
fn holds(path: &Path, content: impl Read, mode: u32) -> io::Result<bool> {
    let metadata = fs::symlink_metadata(path)?;
    if !metadata.is_file() || metadata.permissions().mode() & 0o7777 != mode {
        return Ok(false);
    }
    const PIECE: usize = 64 << 10;
    let mut present = BufReader::with_capacity(PIECE, File::open(path)?);
    let mut wanted = BufReader::with_capacity(PIECE, content);
    loop {
        let (left, right) = (present.fill_buf()?, wanted.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        present.consume(length);
        wanted.consume(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_rewritten_exactly_when_it_differs() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        let mut random = fastrand::Rng::with_seed(1);
        let mut present = None;
        for _ in 0..60 {
            let mut bytes = vec![7; random.choice([0, 1, 65_535, 65_536, 131_073]).unwrap()];
            if let Some(last) = bytes.last_mut() {
                *last = random.u8(..2);
            }
            assert_eq!(private(&path, &bytes).unwrap(), present.as_ref() != Some(&bytes));
            assert!(fs::read(&path).unwrap() == bytes);
            present = Some(bytes);
        }
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    }
}
