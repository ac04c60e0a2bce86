//! `hwtests run`: borrow the ports, try each check, give them back, report.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::checks;
use crate::options::Options;
use crate::plugin::Programs;
use crate::report::{CheckResult, FORMAT, Platform, Report, printable};
use crate::rig::{Rig, inventory};
use crate::terminal;
use crate::trial::{Bench, Check};

#[derive(Debug, clap::Args)]
pub(crate) struct Arguments {
    /// The port to test: the interface of a physical function
    #[arg(long, value_name = "NAME")]
    pf: String,
    /// A port of this machine that is cabled to it. Without one, the wire checks are skipped
    #[arg(long, value_name = "NAME")]
    peer: Option<String>,
    /// The folder that has `sriov` and `sriovdp`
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
}

/// Says whether the run passed.
pub(crate) fn run(arguments: &Arguments) -> Result<bool> {
    let Arguments { pf, peer, out, options, .. } = arguments;
    let selected = checks::select(&arguments.only, &arguments.skip)?;
    let claimed = arguments.claims.as_deref().map(checks::claimed).transpose()?.unwrap_or_default();
    let programs = Programs::find(&arguments.bin_dir)?;
    fs::create_dir_all(out.join("pcap"))
        .with_context(|| format!("cannot create {}", out.display()))?;

    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    let (started, clock) = (jiff::Timestamp::now(), Instant::now());
    let rig = Rig::borrow(pf, peer.as_deref(), options.settle())?;
    let inventory =
        inventory(&rig.card, rig.peer.as_ref(), arguments.platform, programs.checksums()?)?;
    terminal::status(&printable(&format!("Testing {}: {}", inventory.port, inventory.card)));
    forget_earlier_run(out)?;

    let provoking: Vec<_> =
        selected.iter().filter(|check| check.provokes).map(|check| check.id).collect();
    let bench = Bench {
        rig: &rig,
        programs: &programs,
        options,
        disruptive: arguments.disruptive,
        provoking: &provoking,
        interrupted: &interrupted,
        out,
    };
    let (checks, broken) = try_each(bench, &selected, &claimed);
    let unrestored = rig.give_back().err().map(|error| format!("{error:#}"));
    let stopped = interrupted.load(Ordering::Relaxed).then(|| "interrupted".to_owned());
    let report = Report {
        format: FORMAT,
        suite: env!("CARGO_PKG_VERSION").into(),
        started: format!("{started:.0}"),
        seconds: clock.elapsed().as_secs_f64().round(),
        incomplete: unrestored.or(broken).or(stopped),
        rig: inventory,
        options: options.listed(),
        checks,
    };
    terminal::print(&format!("\n{}", terminal::results(&report)));
    report.save(out)?;
    report.render(out)?;
    terminal::print(&format!("Report: {}", out.join("report.html").display()));
    Ok(report.is_green())
}

/// Gives a result for every check, and why the rig became unusable if it did.
fn try_each(
    bench: Bench,
    selected: &[&Check],
    claimed: &[&Check],
) -> (Vec<CheckResult>, Option<String>) {
    let (mut results, mut broken) = (Vec::new(), None);
    for (index, &check) in selected.iter().enumerate() {
        terminal::started(index + 1, selected.len(), check.id);
        let is_claimed = claimed.iter().any(|other| other.id == check.id);
        let result = match &broken {
            Some(_) => check.abandon(bench, is_claimed),
            None => {
                let (result, reset) = check.conduct(bench, &results, is_claimed);
                broken = reset.err().map(|error| format!("after {}: {error:#}", check.id));
                result
            }
        };
        terminal::finished(&result);
        results.push(result);
    }
    (results, broken)
}

/// Removes what would pass for this run's evidence, and nothing that hwtests did not write.
fn forget_earlier_run(out: &Path) -> Result<()> {
    let documents = ["report.json", "report.html", "report.md", "junit.xml"];
    let mut stale = documents.map(|name| out.join(name)).to_vec();
    if let Ok(earlier) = Report::load(out) {
        let captures = earlier.checks.iter().flat_map(|check| &check.captures);
        let names = captures.filter_map(|path| Path::new(path).file_name());
        stale.extend(names.map(|name| out.join("pcap").join(name)));
    }
    Ok(stale.iter().try_for_each(|path| ferrule_cni::files::remove(path))?)
}
