//! Finding the programs under test.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};
use sha2::{Digest, Sha256};

/// Where other CNI plugins may be, after the programs' own folder.
const USUAL_DIRS: [&str; 3] = ["/opt/cni/bin", "/usr/lib/cni", "/usr/libexec/cni"];

/// Where the programs are. Any may be missing, which skips the checks that need it.
#[derive(Debug)]
pub(crate) struct Programs {
    pub(super) dir: PathBuf,
    pub sriov: Option<PathBuf>,
    pub sriovdp: Option<PathBuf>,
    pub multus: Option<PathBuf>,
}

impl Programs {
    pub(crate) fn find(dir: &Path) -> Result<Self> {
        let dir = fs::canonicalize(dir).with_context(|| format!("--bin-dir {}", dir.display()))?;
        let [sriov, sriovdp, multus] = ["sriov", "sriovdp", "multus"]
            .map(|name| Some(dir.join(name)).filter(|path| path.is_file()));
        let has_one = sriov.is_some() || sriovdp.is_some();
        ensure!(has_one, "{} has neither sriov nor sriovdp", dir.display());
        let programs = Self { dir, sriov, sriovdp, multus };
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

    pub(crate) fn has_cni_plugin(&self, name: &str) -> bool {
        self.cni_dirs().any(|dir| dir.join(name).is_file())
    }

    pub(super) fn cni_dirs(&self) -> impl Iterator<Item = PathBuf> {
        [self.dir.clone()].into_iter().chain(USUAL_DIRS.map(PathBuf::from))
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sriov.iter().chain(&self.sriovdp).chain(&self.multus)
    }
}
