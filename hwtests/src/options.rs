//! How much a run does, and how long it waits.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches, value_parser};

/// Counts and time limits. `--quick` changes the defaults.
#[derive(Debug, Clone, Args)]
#[command(next_help_heading = "Counts and time limits")]
pub(crate) struct Options {
    /// Use small counts and short waits: a smoke test, not a validation
    #[arg(long)]
    quick: bool,
    /// Frames in each series
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=200))]
    #[arg(default_value = "100", default_value_if("quick", "true", "10"))]
    pub frames: u32,
    /// Attach and detach cycles in churn-soak; bystander does a twentieth
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    #[arg(default_value = "1000", default_value_if("quick", "true", "7"))]
    pub cycles: u32,
    /// Moments at which crash-cleanup kills an ADD
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
    #[arg(default_value = "20", default_value_if("quick", "true", "3"))]
    pub kills: u32,
    /// VLANs that guest-vlan adds at most, in search of the filter limit
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1000))]
    #[arg(default_value = "64", default_value_if("quick", "true", "2"))]
    pub guest_vlans: u16,
    /// Frames a second in a stream that must lose nothing
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    #[arg(default_value = "1000", default_value_if("quick", "true", "50"))]
    pub stream_rate: u32,
    /// Length of each rate measurement
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(100..=60_000))]
    #[arg(default_value = "3000", default_value_if("quick", "true", "300"))]
    rate_ms: u64,
    /// Time that the card gets to act on a change, such as a new filter
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(10..=60_000))]
    #[arg(default_value = "5000", default_value_if("quick", "true", "300"))]
    reaction_ms: u64,
    /// Time that a link or a VF gets to come up or come back
    #[arg(long, value_name = "MS", value_parser = value_parser!(u64).range(100..=600_000))]
    #[arg(default_value = "30000")]
    settle_ms: u64,
}

impl Options {
    /// What a run has when no flag changes it.
    pub(crate) fn full() -> Self {
        let matches = Self::augment_args(Command::new("full")).get_matches_from([""]);
        Self::from_arg_matches(&matches).expect("each option has a default")
    }

    pub(crate) fn rate_window(&self) -> Duration {
        Duration::from_millis(self.rate_ms)
    }

    pub(crate) fn reaction(&self) -> Duration {
        Duration::from_millis(self.reaction_ms)
    }

    pub(crate) fn settle(&self) -> Duration {
        Duration::from_millis(self.settle_ms)
    }

    /// The values by flag, for the report.
    pub(crate) fn listed(&self) -> BTreeMap<String, String> {
        let values = [
            ("frames", self.frames.into()),
            ("cycles", self.cycles.into()),
            ("kills", self.kills.into()),
            ("guest-vlans", self.guest_vlans.into()),
            ("stream-rate", self.stream_rate.into()),
            ("rate-ms", self.rate_ms),
            ("reaction-ms", self.reaction_ms),
            ("settle-ms", self.settle_ms),
        ];
        values.into_iter().map(|(flag, value)| (flag.into(), value.to_string())).collect()
    }
}
