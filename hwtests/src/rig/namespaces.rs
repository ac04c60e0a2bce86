//! Links in other network namespaces that stand on one of the host's, such as a pod's macvlan.
//!
//! The kernel shows nothing of them at the parent, so each namespace has to be asked.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ferrule_link::{Netlink, Netns};

/// Kinds that report their other end where others report a parent.
const PAIRS: [&str; 2] = ["veth", "netkit"];

/// A link whose parent is in another namespace than its own.
pub(super) struct Stacked {
    pub name: String,
    pub netns: PathBuf,
    /// The parent's index. It is taken for the host's, which at worst refuses an idle port.
    pub parent: u32,
}

/// Those of each namespace that is mounted or has a process, as the procfs at `proc` tells.
pub(super) fn stacked_links(proc: &Path) -> Result<Vec<Stacked>> {
    let (mut seen, mut stacked) = (HashSet::from([Netns::current()?.id()?]), Vec::new());
    for path in paths(proc).with_context(|| format!("cannot read {}", proc.display()))? {
        // Most entries of procfs are no process, and a process may have ended since.
        let Ok(netns) = Netns::open(&path) else { continue };
        if !seen.insert(netns.id()?) {
            continue;
        }
        let links = Netlink::open_in(&netns).and_then(|netlink| netlink.links());
        for link in links.with_context(|| format!("cannot list the links of {}", path.display()))? {
            let is_pair = link.kind.as_deref().is_some_and(|kind| PAIRS.contains(&kind));
            if let Some(parent) = link.foreign_parent.filter(|_| !is_pair) {
                stacked.push(Stacked { name: link.name, netns: path.clone(), parent });
            }
        }
    }
    Ok(stacked)
}

/// Mounts first, since their names say more.
fn paths(proc: &Path) -> Result<Vec<PathBuf>> {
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
