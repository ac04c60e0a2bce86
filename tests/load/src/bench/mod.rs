//! The benchmark. Subjects take turns within each round, so that a noisy moment hits them alike.

mod api_floor;
mod doctor;
mod lease;
mod multus;
mod programs;
mod scrape;
mod slices;
mod sriov;
mod sriovdp;
mod table;
mod vfs;
mod whereabouts;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use ferrule_lab::{Lab, binaries, quote};

pub(crate) use programs::Programs;
use table::Table;

const PROBE_LIMIT: Duration = Duration::from_secs(900);

/// A group of measurements.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Work {
    /// Natively, against the real API server
    Multus,
    /// Natively, beside many pods and definitions on the real API server
    Doctor,
    /// Natively
    Lease,
    /// Natively, against the real API server
    Whereabouts,
    /// Natively, on 256 modelled VFs
    Scrape,
    /// Natively, on 1,024 modelled VFs, against the real API server
    Slices,
    /// In a guest
    Sriov,
    /// In a guest
    Sriovdp,
    /// In a guest
    Vfs,
}

/// Measures `work`, or everything, and prints the table.
pub(crate) fn run(work: &[Work], peers: Option<&Path>) -> Result<()> {
    let mut table = Table::default();
    let work = if work.is_empty() { Work::value_variants() } else { work };
    let outcome =
        work.iter().try_for_each(|work| work.dispatch(peers).map(|new| table.extend(new)));
    // A group that fails does not cost the figures of those before it.
    print!("{table}");
    outcome
}

impl Work {
    /// Sets the lab up and runs this program's `probe` in it.
    fn dispatch(self, peers: Option<&Path>) -> Result<Table> {
        let value = self.to_possible_value().context("every kind of work has a name")?;
        let name = value.get_name();
        eprintln!("bench: {name}");
        let word = |path: &Path| quote(&path.to_string_lossy());
        let load = binaries().join("load");
        let (lab, host, command) = match self {
            Self::Multus
            | Self::Doctor
            | Self::Lease
            | Self::Whereabouts
            | Self::Scrape
            | Self::Slices => {
                let lab = Lab::api();
                lab.admit_multus();
                matches!(self, Self::Whereabouts).then(|| lab.admit_whereabouts());
                let ours = word(&binaries());
                let peers = peers.map(|peers| format!("--peers {}", word(peers)));
                let command = format!(
                    "{} probe {name} --ours {ours} {}",
                    word(&load),
                    peers.unwrap_or_default()
                );
                let host = lab.control().clone();
                (lab, host, command)
            }
            Self::Sriov | Self::Sriovdp | Self::Vfs => {
                let lab = Lab::vm();
                let host = (**lab.node()).clone();
                host.sh(&format!("mkdir /tmp/peers; cp {} /tmp/", lab.send(&load)));
                let names = match self {
                    Self::Vfs => vec!["multus", "sriov", "host-local"],
                    _ => vec![name, "host-local"],
                };
                for program in peers.iter().flat_map(|dir| names.iter().map(|name| dir.join(name)))
                {
                    if program.exists() {
                        host.sh(&format!("cp {} /tmp/peers/", lab.send(&program)));
                    }
                }
                let peers = if peers.is_some() { "--peers /tmp/peers" } else { "" };
                (lab, host, format!("/tmp/load probe {name} --ours /usr/local/bin {peers}"))
            }
        };
        let output = host.within(PROBE_LIMIT).run(&command);
        drop(lab);
        eprint!("{}", output.stderr);
        ensure!(output.ok(), "measuring {name} failed");
        Ok(serde_json::from_str(&output.stdout)?)
    }

    /// Takes the measurements, here.
    pub(crate) fn probe(self, programs: &Programs) -> Result<Table> {
        let mut table = Table::default();
        match self {
            Self::Multus => multus::measure(programs, &mut table),
            Self::Doctor => doctor::measure(programs, &mut table),
            Self::Lease => lease::measure(programs, &mut table),
            Self::Scrape => scrape::measure(programs, &mut table),
            Self::Slices => slices::measure(programs, &mut table),
            Self::Whereabouts => whereabouts::measure(programs, &mut table),
            Self::Sriov => sriov::measure(programs, &mut table),
            Self::Sriovdp => sriovdp::measure(programs, &mut table),
            Self::Vfs => vfs::measure(programs, &mut table),
        }?;
        Ok(table)
    }
}
