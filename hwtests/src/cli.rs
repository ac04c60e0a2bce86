//! The command line.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::checks::CHECKS;
use crate::report::{Comparison, Report, printable};
use crate::{rig, run, terminal};

const NOT_PASSED: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

/// Proves on the wire what an SR-IOV NIC does
#[derive(Parser)]
#[command(name = "hwtests", version)]
#[command(after_help = "Exit status: 0 passed, 1 not passed or a regression, 2 could not run.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run checks on a port and write the reports
    Run(Box<run::Arguments>),
    /// List the checks
    List,
    /// Make the HTML, Markdown and JUnit files from a report.json again
    Report {
        /// A report.json, or its folder
        report: PathBuf,
        /// Where to write them [default: beside the report]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Show what changed between two runs, and fail on a regression
    Compare {
        /// The earlier report.json, or its folder
        old: PathBuf,
        /// The later one
        new: PathBuf,
    },
    /// Put back the ports of a run that was killed, as the next run would
    Restore,
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => NOT_PASSED.into(),
        Err(error) => {
            terminal::status(&format!("hwtests: {}", printable(&format!("{error:#}"))));
            COULD_NOT_RUN.into()
        }
    }
}

fn execute(command: Command) -> Result<bool> {
    match command {
        Command::Run(arguments) => return run::run(&arguments),
        Command::List => terminal::print(&catalogue()),
        Command::Report { report: path, out } => {
            let report = Report::load(&path)?;
            let beside = if path.is_dir() { path } else { path.with_file_name("") };
            report.render(&out.unwrap_or(beside))?;
            terminal::print(&terminal::results(&report));
        }
        Command::Compare { old, new } => {
            let changes = Comparison::new(&Report::load(&old)?, &Report::load(&new)?);
            terminal::print(&changes.to_string());
            return Ok(changes.regressions.is_empty());
        }
        Command::Restore => {
            if !rig::Journal::lock()?.recover()? {
                terminal::status("Nothing to restore.");
            }
        }
    }
    Ok(true)
}

fn catalogue() -> String {
    let row = |id: &str, group: &str, needs: &str, proves: &str| {
        format!("{id:<16}{group:<11}{needs:<28}{proves}")
    };
    let rows = CHECKS.iter().map(|check| {
        let needs: Vec<_> = check.needs.iter().map(ToString::to_string).collect();
        row(check.id, check.group, &needs.join(", "), check.proves)
    });
    [row("CHECK", "GROUP", "NEEDS", "PROVES")]
        .into_iter()
        .chain(rows)
        .collect::<Vec<_>>()
        .join("\n")
}
