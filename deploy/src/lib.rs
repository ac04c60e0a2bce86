//! Installs, inspects and removes Ferrule on a node.
//!
//! One binary serves as `ferrule` and, under their names, as the entry points of upstream's images.
//!
//! `cli` reads the command line and runs one of `install`, `uninstall`, `doctor`, `status`,
//! `validate` and `retry`. Those know nothing of each other, and share the other modules.
//! `install` also runs the `agent`, which has each call done as a `job`.

mod agent;
mod all_nodes;
mod cli;
mod daemon_config;
mod doctor;
mod finding;
mod go_flags;
mod install;
mod job;
mod mistakes;
mod node;
mod output;
mod retry;
mod status;
mod uninstall;
mod validate;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Context;
use ferrule_cni::printable;

/// Runs the program that the process's name and arguments ask for.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    // It starts no thread, which `--enter-host` depends on.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.context("cannot start").and_then(|it| it.block_on(cli::run(&arguments)));
    outcome.unwrap_or_else(|error| {
        format!("ferrule: {error:#}").lines().for_each(|line| eprintln!("{}", printable(line)));
        ExitCode::FAILURE
    })
}
