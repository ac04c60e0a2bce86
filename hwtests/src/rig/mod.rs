//! The ports that a run borrows, and their way back.

mod card;
mod guard;
mod identity;
mod inventory;
mod journal;
mod kernel_log;
mod kubernetes;
mod peer;
mod representors;
mod restore;
mod sandbox;
mod serve;
mod state;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
pub(crate) use card::Card;
use ferrule_link::LinkChange;
pub(crate) use inventory::inventory;
pub(crate) use journal::Journal;
pub(crate) use kernel_log::KernelLog;
pub(crate) use peer::Peer;
pub(crate) use sandbox::{CDI_DIR, LEASE_DIR, SCRATCH_DIR};
pub(crate) use serve::serve;
pub(crate) use state::Snapshot;

use crate::wait::poll;
use crate::wire::{Counters, Errors};
use journal::Entry;
use sandbox::Sandbox;

/// How many VFs a PF that has none is given.
const VFS_TO_MAKE: u32 = 8;

/// A card with idle VFs, and perhaps a peer. All is put back when it is dropped.
pub(crate) struct Rig {
    pub card: Card,
    pub peer: Option<Peer>,
    /// The state that each check starts from.
    pub baseline: Snapshot,
    /// The other PF of a bond, with its baseline.
    pub second: Option<(Card, Snapshot)>,
    settle: Duration,
    sandbox: Sandbox,
    /// Dropped last, when the peer is back on the host and the mount points are free.
    loan: Loan,
}

/// Where the far end of the cable is.
#[derive(Debug, clap::Args)]
#[group(multiple = false)]
pub(crate) struct FarEnd {
    /// A port of this machine that is cabled to it. With no peer, the wire checks are skipped
    #[arg(long, value_name = "NAME")]
    peer: Option<String>,
    /// A shell command that runs `hwtests peer` in the server that it is cabled to, such as
    /// "ssh -o BatchMode=yes root@other hwtests peer ens2f0"
    #[arg(long, value_name = "COMMAND")]
    peer_command: Option<String>,
}

/// What was borrowed, as the journal has it.
struct Loan {
    journal: Journal,
    entry: Option<Entry>,
}

impl Rig {
    /// Refuses ports that are in use, records the state of the others, and prepares them.
    ///
    /// The calling thread moves to a mount namespace of its own.
    pub(crate) fn borrow(
        pf: &str,
        second: Option<&str>,
        far: &FarEnd,
        settle: Duration,
        interrupted: &AtomicBool,
    ) -> Result<Self> {
        let journal = Journal::lock()?;
        journal.recover()?;
        let card = Card::named(pf)?;
        let peer = far.peer.as_deref().map(|name| card.host_link(name)).transpose()?;
        guard::admit(&card, peer.as_ref())?;
        let admit_second = |name| {
            let second = Card::named(name)?;
            ensure!(second.index != card.index, "it must be another port than {pf}");
            guard::admit(&second, peer.as_ref()).map(|()| second)
        };
        let second = second.map(admit_second).transpose().context("--bond-pf")?;
        let remote = far.peer_command.as_deref().map(|it| Peer::reach(it, interrupted)).transpose();
        let remote = remote.context("--peer-command")?;

        let entry =
            Entry::new(&card, second.as_ref(), peer.as_ref(), Sandbox::missing_dirs(), settle)?;
        journal.write(&entry)?;
        let loan = Loan { journal, entry: Some(entry) };
        let sandbox = Sandbox::enter()?;

        let baseline = prepare(&card, settle)?;
        let second = second.map(|card| prepare(&card, settle).map(|it| (card, it))).transpose()?;
        let peer = peer.map(|link| Peer::isolate(&card.host, &link)).transpose()?.or(remote);
        Ok(Self { card, peer, baseline, second, settle, sandbox, loan })
    }

    /// Undoes whatever a check or a plugin has left.
    pub(crate) fn reset(&self) -> Result<()> {
        self.baseline.restore(&self.card, self.settle)?;
        if let Some((card, baseline)) = &self.second {
            baseline.restore(card, self.settle)?;
        }
        if let Some(peer) = &self.peer {
            peer.serve(None)?;
            peer.raise()?;
        }
        self.sandbox.wipe()
    }

    /// The error counters of the PF, and of the peer if there is one.
    pub(crate) fn errors(&self) -> Result<Vec<(&'static str, Errors)>> {
        let mut errors = vec![("PF", Counters::open(&self.card.name)?.read()?)];
        if let Some(peer) = &self.peer {
            errors.push(("peer", peer.port().errors()?));
        }
        Ok(errors)
    }

    /// As dropping it, but with the outcome.
    pub(crate) fn give_back(self) -> Result<()> {
        let Self { mut peer, sandbox, mut loan, .. } = self;
        let dismissed = peer.iter_mut().try_for_each(Peer::dismiss);
        drop((peer, sandbox));
        loan.repay().and(dismissed)
    }
}

/// Gives a PF its link and its VFs, and returns the state that each check is to start from.
fn prepare(card: &Card, settle: Duration) -> Result<Snapshot> {
    card.host.set_link(card.index, LinkChange::new().up(true))?;
    if card.function.num_vfs()? == 0 {
        card.function.set_num_vfs(card.function.total_vfs()?.min(VFS_TO_MAKE))?;
        poll(settle, || card.all_vfs_on_host())?;
        guard::admit(card, None)?;
    }
    let baseline = Snapshot::take(card)?.neutral();
    baseline.restore(card, settle).context("cannot clear the VFs' settings")?;
    Ok(baseline)
}

impl Loan {
    fn repay(&mut self) -> Result<()> {
        let Some(entry) = self.entry.take() else { return Ok(()) };
        self.journal.undo(&entry)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Err(error) = self.repay() {
            crate::terminal::status(&format!("hwtests: {error:#}"));
        }
    }
}
