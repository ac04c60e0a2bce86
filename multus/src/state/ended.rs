//! `<cniDir>/.ended/`: the sandboxes for which a DEL has come, and has not finished.
//!
//! Many runtimes send no second DEL, so this is all that tells a later call that the sandbox is
//! dead. A mark is a file with no data, which fits on a full disk. Its length counts the DELs, and
//! its time is that of the last try.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use ferrule_cni::{ContainerId, files};

use super::disk::{DIR_MODE, FILE_MODE, file_names};
use crate::error::Result;

/// Between two tries that no runtime has asked for.
const PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub(crate) struct Ended {
    pub(super) dir: PathBuf,
}

impl Ended {
    /// Notes a DEL, and says which one it is, from 1.
    pub(crate) fn mark(&self, container: &ContainerId) -> Result<u64> {
        let path = self.path(container);
        let count = || -> io::Result<u64> {
            let file = OpenOptions::new().append(true).create(true).mode(FILE_MODE).open(&path)?;
            let count = file.metadata()?.len() + 1;
            file.set_len(count).map(|()| count)
        };
        files::create_dir(&self.dir, DIR_MODE)?;
        count().map_err(files::failed("write", &path))
    }

    pub(crate) fn has(&self, container: &ContainerId) -> bool {
        self.path(container).exists()
    }

    pub(crate) fn clear(&self, container: &ContainerId) -> Result<()> {
        files::remove(&self.path(container))
    }

    /// Those that have rested since their last try, the longest first.
    pub(crate) fn due(&self) -> Vec<ContainerId> {
        let with_time = |name: String| {
            let tried = self.dir.join(&name).metadata().and_then(|file| file.modified()).ok()?;
            // A clock that was set back must not postpone it.
            let is_due = tried.elapsed().ok().is_none_or(|rest| rest >= PAUSE);
            Some((tried, name.parse().ok().filter(|_| is_due)?))
        };
        let mut all: Vec<_> =
            file_names(&self.dir).into_iter().flatten().filter_map(with_time).collect();
        all.sort();
        all.into_iter().map(|(_, container)| container).collect()
    }

    /// Starts the sandbox's rest anew, and says whether it is still marked.
    pub(crate) fn postpone(&self, container: &ContainerId) -> Result<bool> {
        let path = self.path(container);
        match File::open(&path).and_then(|file| file.set_modified(SystemTime::now())) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            touched => touched.map(|()| true).map_err(files::failed("touch", &path)),
        }
    }

    fn path(&self, container: &ContainerId) -> PathBuf {
        self.dir.join(container.as_str())
    }
}
