//! Installs, inspects and removes Ferrule on a node.
//!
//! One binary serves as `ferrule` and, under their names, as the entry points of upstream's images.

mod api;
mod cli;
mod doctor;
mod install;
mod node;
mod status;
mod uninstall;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// Runs the program that the process's name and arguments ask for.
pub fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let outcome = match cli::entrypoints::Entrypoint::called_as(&arguments) {
        Some(entrypoint) => entrypoint.run(&arguments).map(|()| ExitCode::SUCCESS),
        None => cli::run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("ferrule: {error:#}");
        ExitCode::FAILURE
    })
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start")?.block_on(work)
}
