//! Addresses that are unique in the cluster, kept in the objects of the Go plugin whereabouts.
//!
//! There is no lock for the cluster. A node takes an address in three steps: it notes the address
//! in a record on its disk, creates the address's reservation, and adds one entry to the range's
//! pool. Each write fails if another has got there first. It gives the address back in the
//! opposite order. So wherever it is killed, its record names what it may hold, and a reservation
//! names its node.
//!
//! Each module uses only those below it. To follow an ADD, start at `verbs.rs`.
//!
//! | Module | Its job |
//! |---|---|
//! | `verbs` | ADD, DEL, CHECK, GC and STATUS |
//! | `agent`, `survey` | What the node's agent does, and what an operator's tool shows |
//! | `take`, `adopt` | Choosing an address and taking it; taking over what the Go plugin gave |
//! | `slices`, `beside_go` | This node's share of a range; a race with the Go plugin |
//! | `reclaim` | Whose addresses may be freed with no DEL |
//! | `release` | Giving an address back |
//! | `api`, `record`, `config` | The API server, the node's disk and a network's config |
//! | `objects` | The objects, and their names |
//! | `range`, `spans` | Which addresses a range has |

mod adopt;
mod agent;
mod api;
mod beside_go;
mod config;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod objects;
mod range;
mod reclaim;
mod record;
mod release;
mod slices;
mod spans;
mod survey;
mod take;
mod verbs;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use agent::Agent;
pub use api::namespace_of;
pub use config::{FLAT_FILE, NODE_NAME_FILE, validate_config};
use ferrule_cni::{AddResult, Attachment, Error, Plugin, Request, ValidAttachment};
use record::Store;
pub use survey::{Fault, Holder, Networks, RangeUse, Survey};

/// The IPAM type, and the name of its binary.
pub const TYPE: &str = "whereabouts";
/// What the first page of Ferrule's binary has, and the Go one's does not.
pub const MARK: &[u8; 20] = b"Ferrule whereabouts\0";

/// The plugin.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Whereabouts {
    /// Its records. The default is `FERRULE_WHEREABOUTS_STATE_DIR`, or else `/var/lib/cni/whereabouts`.
    pub state_dir: PathBuf,
}

impl Default for Whereabouts {
    fn default() -> Self {
        let dir = std::env::var_os("FERRULE_WHEREABOUTS_STATE_DIR");
        Self { state_dir: dir.map_or_else(|| "/var/lib/cni/whereabouts".into(), Into::into) }
    }
}

/// Whether a binary is Ferrule's `whereabouts`, so that this library can stand in for it.
pub fn is_ours(binary: &Path) -> bool {
    let mut page = [0; 4096];
    File::open(binary).and_then(|mut file| file.read_exact(&mut page)).is_ok()
        && page.windows(MARK.len()).any(|window| window == MARK)
}

impl Whereabouts {
    /// Finishes the releases that this node owes, and those of attachments that are proven dead.
    /// `kubeconfig` is for those whose own does not work.
    pub async fn finish_releases(&self, kubeconfig: &Path) -> Result<(), Error> {
        reclaim::own_dead(self.store(), Some(kubeconfig)).await
    }

    /// How many attachments have ended, and still have their addresses.
    pub fn releases_owed(&self) -> usize {
        reclaim::owed(self.store())
    }

    /// Removes what no record needs, for when the plugin leaves the node.
    pub fn remove_leftovers(&self) -> Result<(), Error> {
        self.store().remove_leftovers()
    }

    fn store(&self) -> Store<'_> {
        Store(&self.state_dir)
    }
}

impl Plugin for Whereabouts {
    const ABOUT: &str = concat!("Ferrule whereabouts IPAM plugin ", env!("CARGO_PKG_VERSION"));

    async fn add(&self, request: &Request, attachment: &Attachment) -> Result<AddResult, Error> {
        verbs::add(self.store(), request, attachment).await
    }

    async fn del(&self, request: &Request, attachment: &Attachment) -> Result<(), Error> {
        verbs::del(self.store(), request, attachment).await
    }

    async fn check(&self, request: &Request, attachment: &Attachment) -> Result<(), Error> {
        verbs::check(self.store(), request, attachment).await
    }

    async fn gc(&self, request: &Request, valid: &[ValidAttachment]) -> Result<(), Error> {
        verbs::gc(self.store(), request, valid).await
    }

    async fn status(&self, request: &Request) -> Result<(), Error> {
        verbs::status(self.store(), request).await
    }
}
