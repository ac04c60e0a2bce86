//! Links in other network namespaces that stand on one of the host's, such as a pod's macvlan.
//!
//! The kernel shows nothing of them at the parent, so each namespace has to be asked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ferrule_link::{Netlink, Netns};

/// Kinds that report their other end where others report a parent.
const PAIRS: [&str; 2] = ["veth", "netkit"];

/// Why the other namespaces could not be asked. Its text includes the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NamespaceError {
    /// The procfs at this path could not be read.
    #[error("cannot read {path}: {cause}", path = .0.display(), cause = .1)]
    Procfs(PathBuf, io::Error),
    /// The namespace at this path did not answer.
    #[error("cannot list the links of {path}: {cause}", path = .0.display(), cause = .1)]
    Links(PathBuf, ferrule_link::Error),
    /// A namespace could not be told from the others.
    #[error(transparent)]
    Identity(#[from] ferrule_link::Error),
}

/// A link whose parent is in another namespace than its own.
#[derive(Debug)]
pub(crate) struct Stacked {
    pub name: String,
    pub netns: PathBuf,
    /// The parent's index. It is taken for the host's, which at worst makes an idle link look used.
    pub parent: u32,
}

/// Those of each namespace that is mounted or has a process, as the procfs at `proc` tells.
pub(crate) fn stacked_links(proc: &Path) -> Result<Vec<Stacked>, NamespaceError> {
    let (mut seen, mut stacked) = (HashSet::from([Netns::current()?.id()?]), Vec::new());
    for path in paths(proc).map_err(|cause| NamespaceError::Procfs(proc.into(), cause))? {
        // Most entries of procfs are no process, and a process may have ended since.
        let Ok(netns) = Netns::open(&path) else { continue };
        if !seen.insert(netns.id()?) {
            continue;
        }
        let links = Netlink::open_in(&netns).and_then(|netlink| netlink.links());
        for link in links.map_err(|cause| NamespaceError::Links(path.clone(), cause))? {
            let is_pair = link.kind.as_deref().is_some_and(|kind| PAIRS.contains(&kind));
            if let Some(parent) = link.foreign_parent.filter(|_| !is_pair) {
                stacked.push(Stacked { name: link.name, netns: path.clone(), parent });
            }
        }
    }
    Ok(stacked)
}

/// Mounts first, since their names say more.
fn paths(proc: &Path) -> io::Result<Vec<PathBuf>> {
    let mounts = fs::read(proc.join("thread-self/mountinfo"))?;
    let mounted = |line: &str| {
        let mut fields = line.split(' ').skip(3);
        let (root, point) = (fields.next()?, fields.next()?);
        root.starts_with("net:[").then(|| PathBuf::from(point.replace("\\040", " ")))
    };
    let mut paths: Vec<_> = String::from_utf8_lossy(&mounts).lines().filter_map(mounted).collect();
    paths.extend(fs::read_dir(proc)?.flatten().map(|process| process.path().join("ns/net")));
    Ok(paths)
}
