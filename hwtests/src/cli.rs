//! The command line.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};

use crate::checks::CHECKS;
use crate::report::{self, Comparison, FILES, Report, printable};
use crate::{folder, handover, process, rig, run, terminal};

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
    /// Lend a port to a run in another server, which starts this with --peer-command
    Peer {
        /// The port that is cabled to the one under test
        port: String,
    },
    /// List the checks
    List,
    /// Make the HTML, Markdown and JUnit files from a report.json again
    Report {
        /// A report.json, or its folder
        report: PathBuf,
        /// Where to write them [default: beside the report]. With notes, waivers or --redact, a new
        /// folder for a changed copy of the whole run
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        #[command(flatten)]
        handover: handover::Arguments,
    },
    /// Make one page of checks against runs
    Matrix {
        /// The folder or the report.json of each run
        #[arg(required = true, value_name = "DIR")]
        runs: Vec<PathBuf>,
        /// The page to write
        #[arg(long, value_name = "FILE", default_value = "matrix.html")]
        out: PathBuf,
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
        Command::Peer { port } => rig::serve(&port, &*process::catch_signals()?)?,
        Command::List => terminal::print(&catalogue()),
        Command::Report { report: path, out, handover } => {
            let mut report = Report::load(&path)?;
            let beside = if path.is_dir() { path } else { path.with_file_name("") };
            if !handover.is_empty() {
                let out = out.as_ref().context("a changed report needs a new folder in --out")?;
                report = handover.read()?.copy(report, &beside, out)?;
            }
            report.render(&out.unwrap_or(beside))?;
            terminal::print(&terminal::results(&report));
        }
        Command::Matrix { runs, out } => write_matrix(&runs, &out)?,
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

fn write_matrix(paths: &[PathBuf], out: &Path) -> Result<()> {
    let name = out.file_name().unwrap_or_default().to_string_lossy();
    let is_free = name.ends_with(".html") && !FILES.contains(&&*name);
    ensure!(is_free, "--out {} must be an .html file, and no run's own", out.display());
    let mut runs = Vec::new();
    for (path, name) in paths.iter().zip(folder::names(paths)) {
        runs.push((name, Report::load(path)?));
    }
    report::write(out.parent().unwrap_or(out), &name, &report::matrix(&runs))?;
    for (name, report) in &runs {
        terminal::print(&printable(&format!("{name}: {}", report.headline())));
    }
    terminal::print(&format!("Matrix: {}", out.display()));
    Ok(())
}

fn catalogue() -> String {
    let row = |id: &str, group: &str, needs: &str, proves: &str| {
        format!("{id:<16}{group:<11}{needs:<28} {proves}")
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
