//! Where the lab keeps things on the machine that runs it.

use std::env;
use std::path::{Path, PathBuf};

/// The lab's scripts and manifests.
pub(crate) fn sources() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    sources().ancestors().nth(2).expect("the lab lies two folders below the root")
}

/// The folder of the programs under test: those that `make` built last, in whichever profile.
pub fn binaries() -> PathBuf {
    checkout().join("dist/lab-bin")
}

/// The file in `setups/` that says what the nodes run.
pub(crate) fn setup() -> String {
    env::var("LAB_SETUP").ok().filter(|name| !name.is_empty()).unwrap_or("default".into())
}

/// The folder of Go binaries that `PEERS` names.
pub fn peers() -> PathBuf {
    env::var_os("PEERS").expect("set PEERS to a folder of the Go programs").into()
}

/// Downloads and disk images, outside the checkout. One lab runs per cache.
pub(crate) fn cache() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("FERRULE_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("ferrule")))
        .or_else(|| Some(variable("HOME")?.join(".cache/ferrule")))
        .and_then(|path| std::path::absolute(path).ok())
        .expect("set FERRULE_CACHE or HOME")
}

/// The running lab's files; emptied when a lab starts.
pub(crate) fn run() -> PathBuf {
    cache().join("run")
}

/// The folder that every node mounts at `/lab`.
pub(crate) fn share() -> PathBuf {
    run().join("share")
}

/// The running lab's consoles and the control plane's logs.
pub(crate) fn logs() -> PathBuf {
    run().join("logs")
}

/// Where the supervisor listens.
pub(crate) fn socket() -> PathBuf {
    run().join("lab.sock")
}
