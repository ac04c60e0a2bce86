//! A kubelet device plugin for SR-IOV virtual functions, subfunctions and accelerators.
//!
//! At its heart is one pure function, `plan::plan`, from the config, the node's devices and the
//! pods that hold them to what each pool offers. `daemon` calls it whenever `node` reports that an
//! input may have changed, and the endpoints in `kubelet` pass on the differences.
//!
//! Each layer imports only from those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `daemon`, `dry_run` | Wire the others together. Only they read the `flags` |
//! | `monitoring`, `metrics`, `status` | Answer probes and scrapes |
//! | `dra` | Publish the pools of Dynamic Resource Allocation, and prepare their claims |
//! | `kubelet` | Keep each pool registered, and answer the kubelet's calls |
//! | `allocation` | Give a container its variables, device nodes and files |
//! | `provision` | Make the VFs that policies ask for, once no one has the present ones |
//! | `plan` | Decide which pool offers which device |
//! | `node` | Scan sysfs, and listen for changes |
//! | `config` | Read the pools, their selectors and the policies |
//! | `device` | Hold the facts about one device |

mod allocation;
mod config;
mod daemon;
mod device;
mod dra;
mod dry_run;
mod flags;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod kubelet;
mod log_once;
mod metrics;
mod monitoring;
mod node;
mod plan;
mod provision;
#[cfg(test)]
mod seeded;
mod status;
mod text;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

pub use config::{Validated, migration_notes, validate_pools};
pub use dra::validate_claim_parameters;
use flags::Flags;
pub use provision::{Unapplied, unapplied_policies};

/// Runs `sriovdp` with these arguments, the first of which is the program's name.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let flags = Flags::from_go_style(args).unwrap_or_else(|error| error.exit());
    let log = Arc::new(flags.open_log());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = match flags.dry_run {
            Some(format) => runtime.block_on(dry_run::run(&flags, format, &log)),
            None => runtime.block_on(daemon::run(&flags, &log)),
        };
        // A scan may be stuck behind a driver's lock; it has nothing to finish.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log.error(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
