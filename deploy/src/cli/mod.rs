//! The command line of `ferrule`.

mod entrypoints;
mod thick;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use self::entrypoints::Entrypoint;
use crate::doctor::Doctor;
use crate::install::Install;
use crate::job::RunJob;
use crate::output::print;
use crate::retry::Retry;
use crate::status::Status;
use crate::uninstall::Uninstall;
use crate::validate::Validate;

/// Installs, inspects and removes Ferrule on a Kubernetes node
///
/// Run it as root on the node, or in the node's pod:
///
///   kubectl -n kube-system exec POD -- ferrule doctor
///
/// From a workstation, `status` and `doctor` take --all-nodes.
#[derive(Parser)]
#[command(name = "ferrule", version, verbatim_doc_comment)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show each VF with its PF, driver, pod, network, VLAN, MAC and addresses
    Status(Status),
    /// Look for what is wrong on this node, and name each fix
    ///
    /// Exits with 1 if it finds a problem; warnings alone give 0.
    Doctor(Doctor),
    /// Check pool configs, chart values, network definitions and pods, with no cluster
    ///
    /// Exits with 1 if it finds a problem; warnings alone give 0.
    Validate(Validate),
    /// Install multus and sriov, and keep their config and credential current until stopped
    Install(Install),
    /// Hand this node back to its primary CNI
    ///
    /// Afterwards nothing would free a pod's secondary networks, so it refuses while pods have any.
    Uninstall(Uninstall),
    /// Finish the DELs that failed. The installer runs this
    #[command(hide = true)]
    RetryDels(Retry),
    /// Do one piece of the agent's work. The installer runs this
    #[command(hide = true)]
    Job(RunJob),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: Shell,
    },
}

pub(crate) async fn run(arguments: &[OsString]) -> Result<ExitCode> {
    if let Some(entrypoint) = Entrypoint::called_as(arguments) {
        return entrypoint.run(arguments).await.map(|()| ExitCode::SUCCESS);
    }
    match Cli::parse_from(arguments).command {
        Command::Status(status) => return status.run().await,
        Command::Doctor(doctor) => return doctor.run().await,
        Command::Validate(validate) => return validate.run(),
        Command::RetryDels(retry) => return retry.run().await,
        Command::Job(job) => job.run().await?,
        Command::Install(install) => install.run().await?,
        Command::Uninstall(uninstall) => uninstall.run().await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ferrule", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
