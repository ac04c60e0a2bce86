//! Finding the programs under test.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};
use sha2::{Digest, Sha256};

/// Where the programs are. Either may be missing, which skips the checks that need it.
#[derive(Debug)]
pub(crate) struct Programs {
    pub(super) dir: PathBuf,
    pub sriov: Option<PathBuf>,
    pub sriovdp: Option<PathBuf>,
}

impl Programs {
    pub(crate) fn find(dir: &Path) -> Result<Self> {
        let dir = fs::canonicalize(dir).with_context(|| format!("--bin-dir {}", dir.display()))?;
        let [sriov, sriovdp] =
            ["sriov", "sriovdp"].map(|name| Some(dir.join(name)).filter(|path| path.is_file()));
        let programs = Self { dir, sriov, sriovdp };
        let dir = programs.dir.display();
        ensure!(programs.paths().next().is_some(), "{dir} has neither sriov nor sriovdp");
        for path in programs.paths() {
            access(path, Access::EXEC_OK)
                .with_context(|| format!("cannot run {}", path.display()))?;
        }
        Ok(programs)
    }

    /// Neither upstream program can say its version, so a report names each by its bytes.
    pub(crate) fn checksums(&self) -> Result<BTreeMap<String, String>> {
        let checksum = |path: &PathBuf| {
            let digest = Sha256::digest(fs::read(path)?);
            Ok((path.display().to_string(), format!("{digest:x}")))
        };
        self.paths().map(checksum).collect()
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sriov.iter().chain(&self.sriovdp)
    }
}
