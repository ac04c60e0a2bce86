//! The command line of `ferrule`.

pub(crate) mod entrypoints;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;

use crate::block_on;
use crate::doctor::Doctor;
use crate::install::Install;
use crate::status::Status;
use crate::uninstall::Uninstall;

/// Installs, inspects and removes Ferrule on a Kubernetes node
///
/// Run it as root on the node, or in the node's pod:
///
///   kubectl -n kube-system exec POD -- ferrule doctor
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
    /// Install multus and sriov, and keep their config and credential current until stopped
    Install(Install),
    /// Hand this node back to its primary CNI
    ///
    /// Afterwards nothing would free a pod's secondary networks, so it refuses while pods have any.
    Uninstall(Uninstall),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

pub(crate) fn run(arguments: &[OsString]) -> Result<ExitCode> {
    match Cli::parse_from(arguments).command {
        Command::Status(status) => status.run()?,
        Command::Doctor(doctor) => return doctor.run(),
        Command::Install(install) => block_on(install.run())?,
        Command::Uninstall(uninstall) => uninstall.run()?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ferrule", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a result. A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Keeps other people's text, such as an annotation, from steering the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
