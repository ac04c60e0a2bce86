//! A kubelet device plugin for SR-IOV virtual functions, subfunctions and accelerators.
//!
//! At its heart is one pure function, `plan::plan`, from the config, the node's devices and the
//! pods that hold them to what each pool offers. `daemon` calls it whenever `events` reports that
//! an input may have changed, and the endpoints in `kubelet` pass on the differences.

mod allocation;
mod config;
mod context;
mod daemon;
mod device;
mod dry_run;
mod flags;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod kubelet;
mod node;
mod plan;
mod status;

use std::ffi::OsString;
use std::process::ExitCode;

pub use config::migration_notes;
use context::Context;
use flags::Flags;

/// Runs `sriovdp` with these arguments, the first of which is the program's name.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let flags = Flags::from_go_style(args).unwrap_or_else(|error| error.exit());
    let context = Context::new(flags);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = match context.flags.dry_run {
            Some(format) => runtime.block_on(dry_run::run(&context, format)),
            None => runtime.block_on(daemon::run(&context)),
        };
        // A scan may be stuck behind a driver's lock; it has nothing to finish.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            context.log.error(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
