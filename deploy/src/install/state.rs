//! How the node stands, as the installer's log and its probes tell it.

use std::fmt;
use std::path::PathBuf;

use ferrule_http::{Reply, StatusCode};

use crate::node::conf_dir::CILIUM_FIX;

/// Each change is one line in the log.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum State {
    Starting,
    /// Another installer or an uninstall has the folder.
    Excluded,
    Uninstalled,
    NoPrimary(PathBuf),
    /// The config that was wrapped last is missing, and `notes` names it.
    PrimaryGone {
        file: PathBuf,
        notes: PathBuf,
    },
    Unreadable(String),
    Displaced(PathBuf),
    /// This file sorts before ours.
    Bypassed(PathBuf),
    Serving(PathBuf),
}

impl State {
    /// The answer to one of the kubelet's probes.
    pub(super) fn probe(&self, path: &str) -> Reply {
        let status = match (path, self) {
            ("/healthz", _) | ("/readyz", Self::Serving(_)) => StatusCode::OK,
            ("/readyz", _) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::NOT_FOUND,
        };
        Reply::text(status, format!("{self}\n"))
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Starting => write!(f, "starting"),
            Self::Excluded => write!(f, "waiting for another installer or an uninstall to end"),
            Self::Uninstalled => write!(f, "this node was uninstalled; a restart installs again"),
            Self::NoPrimary(dir) => {
                write!(f, "waiting for the primary CNI's config in {}", dir.display())
            }
            Self::PrimaryGone { file, notes } => write!(
                f,
                "waiting for the primary CNI's config {} to return; if another has replaced it, remove {}",
                file.display(),
                notes.display()
            ),
            Self::Unreadable(cause) => write!(f, "keeping the present config: {cause}"),
            Self::Displaced(path) => {
                write!(f, "Cilium moved our config aside, to {}; {CILIUM_FIX}", path.display())
            }
            Self::Bypassed(path) => write!(
                f,
                "{} sorts before our config, so pods bypass multus; rename it",
                path.display()
            ),
            Self::Serving(path) => write!(f, "serving pods through {}", path.display()),
        }
    }
}
