//! Which of the node's paths a path in this container stands for.
//!
//! The mount table gives each mount's file system, and the folder of it that is mounted. The node's
//! own mounts are in the same table, below the place of its root folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Where manifests mount the node's folders.
const USUAL_PREFIX: &str = "/host";

#[derive(Debug)]
pub(crate) struct Mounts {
    all: Vec<Mount>,
    node_root: Option<PathBuf>,
}

#[derive(Debug)]
struct Mount {
    device: String,
    /// The folder within the file system.
    folder: PathBuf,
    point: PathBuf,
}

impl Mounts {
    /// `node_root` is where the node's root folder is mounted.
    pub(crate) fn read(node_root: Option<&Path>) -> Result<Self> {
        let table = std::fs::read("/proc/self/mountinfo").context("cannot read the mount table")?;
        Ok(Self::parse(&String::from_utf8_lossy(&table), node_root))
    }

    /// See proc_pid_mountinfo(5).
    fn parse(table: &str, node_root: Option<&Path>) -> Self {
        let mount = |line: &str| {
            let [_, _, device, folder, point, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let [folder, point] = [folder, point].map(|path| path.replace("\\040", " ").into());
            Some(Mount { device: device.into(), folder, point })
        };
        Self {
            all: table.lines().filter_map(mount).collect(),
            node_root: node_root.map(Into::into),
        }
    }

    /// A path that the node does not share stays as it is, but for a leading `/host`.
    pub(crate) fn on_node(&self, path: &Path) -> PathBuf {
        let guess = || {
            path.strip_prefix(USUAL_PREFIX).map_or(path.into(), |rest| Path::new("/").join(rest))
        };
        self.look_up(&resolved(path)).unwrap_or_else(guess)
    }

    fn look_up(&self, path: &Path) -> Option<PathBuf> {
        let node_root = self.node_root.as_ref()?;
        // Of two on one point, the later hides the earlier. The image's own files are no node's.
        let holders =
            self.all.iter().filter(|it| path.starts_with(&it.point) && it.point != Path::new("/"));
        let holder = holders.max_by_key(|it| it.point.components().count())?;
        let within = holder.folder.join(path.strip_prefix(&holder.point).ok()?);
        let candidates = self.all.iter().filter(|it| it.device == holder.device).filter_map(|it| {
            let point = Path::new("/").join(it.point.strip_prefix(node_root).ok()?);
            let found: PathBuf =
                point.join(within.strip_prefix(&it.folder).ok()?).components().collect();
            // The same path is best. A mount of less than the whole file system may be some pod's.
            Some((found != path, it.folder.components().count(), found))
        });
        candidates.min().map(|(.., found)| found)
    }
}

/// With the links followed in as much of it as exists.
fn resolved(path: &Path) -> PathBuf {
    let real = |dir: &Path| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?));
    path.ancestors().find_map(real).unwrap_or_else(|| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "\
1 0 0:90 / / rw - overlay overlay rw
2 1 8:1 / /hostroot rw master:1 - ext4 /dev/sda1 rw
3 2 8:2 / /hostroot/big\\040disk rw - xfs /dev/sda2 rw
4 2 0:25 / /hostroot/run rw - tmpfs tmpfs rw
5 4 0:90 / /hostroot/run/containers/1/rootfs rw - overlay overlay rw
6 2 8:1 /k3s/net.d /hostroot/a/pod/subpath rw - ext4 /dev/sda1 rw
7 1 8:1 /k3s/net.d /host/etc/cni/net.d rw - ext4 /dev/sda1 rw
8 1 0:25 / /host/run rw - tmpfs tmpfs rw
9 1 8:2 /kubelet /pod/kubelet rw - xfs /dev/sda2 rw
10 2 8:2 /state /hostroot/state rw - xfs /dev/sda2 rw
11 1 8:2 /state /state rw - xfs /dev/sda2 rw";

    #[test]
    fn a_containers_path_becomes_the_nodes() {
        let mounts = Mounts::parse(TABLE, Some(Path::new("/hostroot")));
        for (inside, outside) in [
            ("/host/etc/cni/net.d/10-a.conf", "/k3s/net.d/10-a.conf"),
            ("/host/run/multus/", "/run/multus"),
            ("/hostroot/run/x", "/run/x"),
            ("/pod/kubelet", "/big disk/kubelet"),
            ("/state/x", "/state/x"),
            ("/in/the/image", "/in/the/image"),
            ("/host/unmounted", "/unmounted"),
        ] {
            assert_eq!(mounts.on_node(Path::new(inside)).to_str(), Some(outside));
        }
    }
}
