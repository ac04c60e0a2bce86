//! The record that outlives a killed run. It is in `/run`, since a reboot undoes all that a run does.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ferrule_cni::files;
use ferrule_link::{Link, Netlink};
use ferrule_pci::PciAddress;
use serde::{Deserialize, Serialize};

use super::card::Card;
use super::guard;
use super::state::{Netdev, Snapshot};
use crate::terminal;
use crate::wait::poll;

const DIR: &str = "/run/hwtests";
const PATH: &str = "/run/hwtests/journal.json";
/// The same for the port of `hwtests peer`.
const SERVED: &str = "/run/hwtests/peer.json";
const SERVED_SETTLE: Duration = Duration::from_secs(30);
const MAX_BYTES: usize = 8 << 20;

/// The right to run, which one process on a machine has at a time.
pub(crate) struct Journal {
    _lock: File,
}

/// How a run found the machine.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pf: PciAddress,
    card: Snapshot,
    /// The other PF of a bond.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    second: Option<(PciAddress, Snapshot)>,
    peer: Option<Netdev>,
    /// Folders made as mount points, outermost first.
    made: Vec<PathBuf>,
    settle: Duration,
}

impl Entry {
    pub(super) fn new(
        card: &Card,
        second: Option<&Card>,
        peer: Option<&Link>,
        made: Vec<PathBuf>,
        settle: Duration,
    ) -> Result<Self> {
        let record =
            |card: &Card| Snapshot::take(card).map(|state| (card.function.address(), state));
        let ((pf, card), second) = (record(card)?, second.map(record).transpose()?);
        Ok(Self { pf, card, second, peer: peer.map(Netdev::from), made, settle })
    }
}

impl Journal {
    pub(crate) fn lock() -> Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "this needs root; run it with sudo");
        files::create_dir(Path::new(DIR), 0o700)?;
        let lock = File::open(DIR)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { _lock: lock }),
            Err(TryLockError::WouldBlock) => bail!("another hwtests is running on this machine"),
            Err(error) => Err(error).context(format!("cannot lock {DIR}")),
        }
    }

    /// Finishes the work of a run that was killed, and says whether there was one.
    pub(crate) fn recover(&self) -> Result<bool> {
        Ok(self.recover_served()? | self.recover_run()?)
    }

    fn recover_served(&self) -> Result<bool> {
        let Some(text) = files::read(Path::new(SERVED), MAX_BYTES)? else { return Ok(false) };
        let peer: Netdev = serde_json::from_slice(&text).with_context(|| unrestored(SERVED))?;
        terminal::status(&format!("Restoring {} after a peer that did not finish.", peer.name));
        let host = Netlink::open()?;
        let ensure_unused = || guard::admit_peer(&host, &find_peer(&host, &peer)?);
        await_unused(SERVED_SETTLE, ensure_unused).with_context(|| unrestored(SERVED))?;
        self.undo_served(&peer).map(|()| true)
    }

    pub(super) fn write_served(&self, peer: &Netdev) -> Result<()> {
        Ok(files::replace(Path::new(SERVED), &serde_json::to_vec(peer)?, 0o600)?)
    }

    pub(super) fn undo_served(&self, peer: &Netdev) -> Result<()> {
        restore_peer(peer, SERVED_SETTLE).with_context(|| unrestored(SERVED))?;
        Ok(files::remove(Path::new(SERVED))?)
    }

    fn recover_run(&self) -> Result<bool> {
        let Some(text) = files::read(Path::new(PATH), MAX_BYTES)? else { return Ok(false) };
        let entry: Entry = serde_json::from_slice(&text).with_context(|| unrestored(PATH))?;
        terminal::status(&format!("Restoring {} after a run that did not finish.", entry.pf));
        let card = Card::at(entry.pf).with_context(|| unrestored(PATH))?;
        let ensure_unused = || {
            let peer = entry.peer.as_ref().map(|peer| find_peer(&card.host, peer)).transpose()?;
            if let Some((second, _)) = entry.second {
                guard::ensure_unused(&Card::at(second)?, None)?;
            }
            guard::ensure_unused(&card, peer.as_ref())
        };
        await_unused(entry.settle, ensure_unused).with_context(|| unrestored(PATH))?;
        self.undo(&entry).map(|()| true)
    }

    pub(super) fn write(&self, entry: &Entry) -> Result<()> {
        Ok(files::replace(Path::new(PATH), &serde_json::to_vec(entry)?, 0o600)?)
    }

    /// Puts back all that it can. The entry stays on disk unless that is everything.
    pub(super) fn undo(&self, entry: &Entry) -> Result<()> {
        let peer = entry.peer.as_ref().map_or(Ok(()), |peer| restore_peer(peer, entry.settle));
        let restore = |pf, state: &Snapshot| {
            let card = Card::at(pf)?;
            state.restore(&card, entry.settle)?;
            state.clear_mirrored_macs(&card)
        };
        let card = restore(entry.pf, &entry.card);
        let second = entry.second.as_ref().map_or(Ok(()), |(pf, state)| restore(*pf, state));
        for dir in entry.made.iter().rev() {
            // One that is not empty is someone else's by now.
            let _ = fs::remove_dir(dir);
        }
        card.and(second).and(peer).with_context(|| unrestored(PATH))?;
        Ok(files::remove(Path::new(PATH))?)
    }
}

/// A dead run's namespaces let go of their links in the background. One that is still in use after
/// that has a new owner, whose settings must stay.
fn await_unused(limit: Duration, ensure_unused: impl Fn() -> Result<()>) -> Result<()> {
    poll(limit, || anyhow::Ok(ensure_unused().is_ok()))?;
    ensure_unused()
}

fn restore_peer(peer: &Netdev, limit: Duration) -> Result<()> {
    let host = Netlink::open()?;
    poll(limit, || anyhow::Ok(find_peer(&host, peer).is_ok()))?;
    peer.apply(&host, &find_peer(&host, peer)?).with_context(|| format!("the peer {}", peer.name))
}

/// A run never changes the peer's MAC, so a link of its name with another is someone else's.
fn find_peer(host: &Netlink, peer: &Netdev) -> Result<Link> {
    let Netdev { name, mac, .. } = peer;
    let link = host.link_by_name(name).with_context(|| format!("the peer {name}"))?;
    ensure!(link.mac == Some(mac.0), "{name} is no longer the peer, whose MAC was {mac}");
    Ok(link)
}

fn unrestored(path: &str) -> String {
    format!("the ports are not restored (`hwtests restore` tries again; delete {path} to give up)")
}

#[cfg(test)]
mod tests {
    use ferrule_link::Netns;

    use super::*;

    #[test]
    fn a_link_that_has_taken_the_peers_name_is_not_restored() {
        let host = Netlink::open_in(&Netns::anonymous().expect("this test needs root")).unwrap();
        host.add_veth("eth1", "far").unwrap();
        let link = host.link_by_name("eth1").unwrap();
        let peer = Netdev::from(&link);
        assert_eq!(find_peer(&host, &peer).unwrap(), link);

        host.delete_link(link.index).unwrap();
        host.add_veth("eth1", "far").unwrap();
        let error = find_peer(&host, &peer).unwrap_err().to_string();
        assert_eq!(error, format!("eth1 is no longer the peer, whose MAC was {}", peer.mac));
    }

    /// A newer hwtests must be able to restore what an older one left.
    #[test]
    fn version_1_is_read_and_written_unchanged() {
        let stored = include_str!("../../tests/journal-v1.json").trim_end();
        let entry: Entry = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&entry).unwrap(), stored);

        let stored = include_str!("../../tests/peer-v1.json").trim_end();
        let served: Netdev = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&served).unwrap(), stored);
    }
}
