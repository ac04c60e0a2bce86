//! Puts files on the node: synced, then renamed, and not at all if they are already there.
//!
//! A rename replaces a binary even while it runs, and no reader sees half a config.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};
use ferrule_cni::files;

use super::lock::lock;

const PRIVATE: u32 = 0o600;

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
    put(Cursor::new(bytes), path, PRIVATE)
}

/// Whether [`private`] would have nothing to write.
pub(crate) fn is_private(path: &Path, bytes: &[u8]) -> bool {
    holds(path, bytes, PRIVATE).unwrap_or(false)
}

fn put(mut content: impl Read + Seek, path: &Path, mode: u32) -> Result<bool> {
    if holds(path, &mut content, mode).unwrap_or(false) {
        return Ok(false);
    }
    let fill = |file: &mut File| {
        content.rewind()?;
        io::copy(&mut content, file)?;
        // Whatever the umask.
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_all()
    };
    ferrule_files::replace(path, mode, fill).map_err(files::failed("write", path))?;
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
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Lengths around those of a piece, with a last byte that may differ.
    fn content() -> impl Strategy<Value = (usize, u8)> {
        (select(vec![0, 1, 65_535, 65_536, 131_073]), 0..2u8)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 6,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_file_is_rewritten_exactly_when_it_differs(all in prop::collection::vec(content(), 10)) {
            let dir = tempfile::tempdir().unwrap();
            let path = dir.path().join("file");
            let mut present = None;
            for (length, end) in all {
                let mut bytes = vec![7; length];
                if let Some(last) = bytes.last_mut() {
                    *last = end;
                }
                prop_assert_eq!(private(&path, &bytes).unwrap(), present.as_ref() != Some(&bytes));
                prop_assert!(fs::read(&path).unwrap() == bytes);
                present = Some(bytes);
            }
            prop_assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
        }
    }
}
