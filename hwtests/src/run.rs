//! `hwtests run`: borrow the ports, try each check, give them back, report.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::checks::{self, CHECKS};
use crate::folder;
use crate::handover::{self, Handover};
use crate::options::Options;
use crate::plugin::Programs;
use crate::process::catch_signals;
use crate::report::{CheckResult, FORMAT, Platform, Report, printable};
use crate::rig::{FarEnd, Rig, inventory};
use crate::terminal;
use crate::trial::{Bench, Check};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// The port to test: the interface of a physical function
    #[arg(long, value_name = "NAME")]
    pf: String,
    #[command(flatten)]
    far: FarEnd,
    /// A second physical function that reaches the same peer, for the bond check
    #[arg(long, value_name = "NAME")]
    bond_pf: Option<String>,
    /// The folder that has `sriov`, `sriovdp` and `multus`
    #[arg(long, value_name = "DIR")]
    bin_dir: PathBuf,
    /// The folder for the reports and captures
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Run only these checks or groups
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave out these checks or groups
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    skip: Vec<String>,
    /// Allow checks that destroy the VFs or take the PF down
    #[arg(long)]
    disruptive: bool,
    /// A file of the checks or groups that the vendor says the card supports
    #[arg(long, value_name = "FILE")]
    claims: Option<PathBuf>,
    /// What the card is [default: emulated in a virtual machine, else hardware]
    #[arg(long)]
    platform: Option<Platform>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    handover: handover::Arguments,
}

/// Says whether the run passed.
pub(crate) fn run(arguments: &Arguments) -> Result<bool> {
    let Arguments { pf, far, out, options, .. } = arguments;
    let selected = checks::select(&arguments.only, &arguments.skip)?;
    let claimed = arguments.claims.as_deref().map(checks::claimed).transpose()?.unwrap_or_default();
    let mut handover = arguments.handover.read()?;
    if arguments.handover.redact {
        // An earlier run would be moved aside within the folder, with all that it tells.
        folder::ensure_empty(out).context("--redact")?;
    }
    let programs = Programs::find(&arguments.bin_dir)?;
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;

    let interrupted = catch_signals()?;
    let (started, clock) = (jiff::Timestamp::now(), Instant::now());
    let rig = Rig::borrow(pf, arguments.bond_pf.as_deref(), far, options.settle(), &interrupted)?;
    let inventory =
        inventory(&rig.card, rig.peer.as_ref(), arguments.platform, programs.checksums()?)?;
    terminal::status(&printable(&format!("Testing {}: {}", inventory.port, inventory.card)));
    let earlier = folder::set_aside(out)?.map(|it| format!("Earlier results: {}", it.display()));
    earlier.iter().for_each(|line| terminal::status(line));

    let provoking: Vec<_> =
        selected.iter().filter(|check| check.provokes).map(|check| check.id).collect();
    let bench = Bench {
        rig: &rig,
        programs: &programs,
        options,
        disruptive: arguments.disruptive,
        provoking: &provoking,
        interrupted: &interrupted,
        cable: &OnceLock::new(),
    };
    let (checks, broken) = try_each(bench, &selected, &claimed, &mut handover, out);
    let unrestored = rig.give_back().err().map(|error| format!("{error:#}"));
    let stopped = interrupted.load(Ordering::Relaxed).then(|| "interrupted".to_owned());
    let report = handover.apply(Report {
        format: FORMAT,
        suite: env!("CARGO_PKG_VERSION").into(),
        started: format!("{started:.0}"),
        seconds: clock.elapsed().as_secs_f64().round(),
        incomplete: unrestored.or(broken).or(stopped),
        rig: inventory,
        options: options.listed(),
        claims: ids(|check| check.is_among(&claimed)),
        not_selected: ids(|check| !check.is_among(&selected)),
        notes: Vec::new(),
        waivers: Vec::new(),
        redacted: false,
        checks,
    })?;
    terminal::print(&format!("\n{}", terminal::results(&report)));
    report.save(out)?;
    report.render(out)?;
    terminal::print(&format!("Report: {}", out.join("report.html").display()));
    earlier.iter().for_each(|line| terminal::print(line));
    Ok(report.is_green())
}

fn ids(wanted: impl Fn(&Check) -> bool) -> Vec<String> {
    CHECKS.iter().filter(|check| wanted(check)).map(|check| check.id.into()).collect()
}

/// Gives a result for every check, and why the rig became unusable if it did.
fn try_each(
    bench: Bench,
    selected: &[&Check],
    claimed: &[&Check],
    handover: &mut Handover,
    out: &Path,
) -> (Vec<CheckResult>, Option<String>) {
    let (mut results, mut broken) = (Vec::new(), None);
    for (index, &check) in selected.iter().enumerate() {
        terminal::started(index + 1, selected.len(), check.id);
        let is_claimed = check.is_among(claimed);
        let result = match &broken {
            Some(_) => check.abandon(bench, is_claimed),
            None => {
                let (result, captures, reset) = check.conduct(bench, &results, is_claimed);
                let written = handover.write_captures(out, captures);
                broken =
                    reset.and(written).err().map(|error| format!("after {}: {error:#}", check.id));
                result
            }
        };
        terminal::finished(&result);
        results.push(result);
    }
    (results, broken)
}
