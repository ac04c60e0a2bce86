//! Rotation of a log file, as multus's `logOptions` describe it.
//!
//! Many calls write the file at once, and the file-rotate crate has no lock between processes.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Deserialize;

/// The stamp in a backup's name, as upstream's logger writes it. It sorts by time.
const STAMP: &str = "%Y-%m-%dT%H-%M-%S%.3f";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// When a log file is set aside, and how many are kept. An age or count of 0 means no limit.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rotation {
    max_age: u32,
    max_size: u32,
    max_backups: usize,
    compress: bool,
}

impl Default for Rotation {
    fn default() -> Self {
        Self { max_age: 5, max_size: 100, max_backups: 5, compress: true }
    }
}

impl Rotation {
    /// Sets a full log aside, and packs or drops the older backups.
    pub(crate) fn rotate(&self, path: &Path) -> io::Result<()> {
        let megabytes = if self.max_size == 0 { Self::default().max_size } else { self.max_size };
        let is_full = || path.metadata().is_ok_and(|file| file.len() >= u64::from(megabytes) << 20);
        if !is_full() {
            return Ok(());
        }
        // Of the calls that find it full, one rotates it and none waits.
        let full = File::open(path)?;
        if full.try_lock().is_err() || !is_full() {
            return Ok(());
        }
        let prefix = format!("{}-", path.file_stem().unwrap_or_default().display());
        let suffix = path
            .extension()
            .map(|extension| format!(".{}", extension.display()))
            .unwrap_or_default();
        let stamp = jiff::Timestamp::now().strftime(STAMP);
        fs::rename(path, path.with_file_name(format!("{prefix}{stamp}{suffix}")))?;

        let is_backup = |name: &str| {
            let stamp = name
                .trim_end_matches(".gz")
                .strip_prefix(&prefix)
                .and_then(|rest| rest.strip_suffix(&suffix));
            stamp.is_some_and(|stamp| jiff::civil::DateTime::strptime(STAMP, stamp).is_ok())
        };
        let mut backups: Vec<PathBuf> = fs::read_dir(path.with_file_name("."))?
            .filter_map(|entry| {
                entry.ok().filter(|entry| entry.file_name().to_str().is_some_and(is_backup))
            })
            .map(|entry| entry.path())
            .collect();
        backups.sort();
        // Calls in flight still write to the newest, so it is left as it is until next time.
        for (newer, backup) in backups.iter().rev().enumerate().skip(1) {
            let age = backup.metadata()?.modified()?.elapsed().unwrap_or_default();
            if (self.max_backups != 0 && newer >= self.max_backups)
                || (self.max_age != 0 && age > DAY * self.max_age)
            {
                fs::remove_file(backup)?;
            } else if self.compress && backup.extension().is_none_or(|extension| extension != "gz")
            {
                compress(backup)?;
            }
        }
        Ok(())
    }
}

fn compress(path: &Path) -> io::Result<()> {
    let mut plain = File::open(path)?;
    let packed = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path.with_added_extension("gz"))?;
    let mut encoder = GzEncoder::new(packed, Compression::fast());
    io::copy(&mut plain, &mut encoder)?;
    encoder.finish()?.set_modified(plain.metadata()?.modified()?)?;
    fs::remove_file(path)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_full_log_is_set_aside_and_older_backups_are_packed_or_dropped() {
        let dir = tempfile::tempdir().unwrap();
        let path = |name: &str| dir.path().join(name);
        let backup = |day: u8| path(&format!("multus-2020-01-0{day}T00-00-00.000.log"));
        for file in [backup(1), backup(2), backup(3), path("multus-other.log")] {
            fs::write(file, "old").unwrap();
        }
        File::open(backup(3)).unwrap().set_modified(SystemTime::now() - DAY * 6).unwrap();
        let rotation = Rotation { max_size: 1, max_backups: 3, ..Rotation::default() };

        fs::write(path("multus.log"), "short").unwrap();
        rotation.rotate(&path("multus.log")).unwrap();
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 5);

        fs::write(path("multus.log"), vec![b'x'; 1 << 20]).unwrap();
        rotation.rotate(&path("multus.log")).unwrap();
        let mut left: Vec<_> =
            fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
        left.sort();
        let [packed, newest, other] = &left[..] else { panic!("{left:?}") };
        assert_eq!(
            (packed, other),
            (&backup(2).with_added_extension("gz"), &path("multus-other.log"))
        );
        assert_eq!(
            io::read_to_string(flate2::read::GzDecoder::new(File::open(packed).unwrap())).unwrap(),
            "old"
        );
        assert_eq!(newest.metadata().unwrap().len(), 1 << 20);
    }
}
