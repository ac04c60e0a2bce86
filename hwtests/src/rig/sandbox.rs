//! A mount namespace in which the plugins' state folders are empty and the run's own.
//!
//! Go's programs have these paths built in, and its device plugin deletes CDI specs as it starts.
//! Here neither can reach a real kubelet's files. Pods' namespaces are pinned here too, so if the run
//! is killed they end with it and the kernel hands their VFs back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ferrule_kubelet::KubeletDir;
use rustix::mount::{
    MountFlags, MountPropagationFlags, UnmountFlags, mount, mount_change, unmount,
};
use rustix::thread::{UnshareFlags, unshare_unsafe};

/// For pods' namespaces, configs and logs.
pub(crate) const SCRATCH_DIR: &str = "/run/hwtests/scratch";
/// host-local's `dataDir`.
pub(crate) const LEASE_DIR: &str = "/run/hwtests/scratch/leases";
pub(crate) const CDI_DIR: &str = "/run/cdi";

const PRIVATE: [&str; 6] = [
    SCRATCH_DIR,
    CDI_DIR,
    KubeletDir::DEFAULT,
    "/var/lib/cni/sriov",
    "/var/lib/cni/results",
    "/run/k8s.cni.cncf.io",
];

/// Proof that those folders are private, and so may be emptied. Dropping it unmounts them.
pub(super) struct Sandbox {
    mounted: Vec<&'static str>,
}

impl Sandbox {
    /// The folders that [`Self::enter`] will have to make, outermost first.
    pub(super) fn missing_dirs() -> Vec<PathBuf> {
        let ancestors = PRIVATE.iter().flat_map(|dir| Path::new(dir).ancestors());
        let mut dirs: Vec<_> = ancestors.filter(|dir| !dir.exists()).map(Path::to_owned).collect();
        dirs.sort();
        dirs
    }

    /// Moves the calling thread, and so the threads and processes that it starts.
    pub(super) fn enter() -> Result<Self> {
        #[expect(unsafe_code)]
        // SAFETY: only unsharing the descriptor table (`FILES`) can break Rust's I/O safety.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.context("cannot make a mount namespace")?;
        mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        let mut sandbox = Self { mounted: Vec::new() };
        for dir in PRIVATE {
            fs::create_dir_all(dir)
                .and_then(|()| Ok(mount("tmpfs", dir, "tmpfs", MountFlags::empty(), c"mode=0700")?))
                .with_context(|| format!("cannot mount a private {dir}"))?;
            sandbox.mounted.push(dir);
        }
        Ok(sandbox)
    }

    /// Forgets the plugins' records, leases and sockets.
    pub(super) fn wipe(&self) -> Result<()> {
        for dir in &self.mounted {
            for entry in fs::read_dir(dir)? {
                let path = entry?.path();
                let removed =
                    if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
                removed.with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        Ok(())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for dir in &self.mounted {
            // A failure costs only an empty folder that cannot be removed.
            let _ = unmount(*dir, UnmountFlags::DETACH);
        }
    }
}
