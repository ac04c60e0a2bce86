//! A link's error counters. They come from sysfs, since `ferrule_link` keeps only the totals.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, read_to_string};

use rustix::fs::{Mode, OFlags, openat};

/// `rx_dropped` is not among them: it also rises for a test frame that was captured, because no
/// protocol wants it afterwards.
const NAMES: [&str; 11] = [
    "rx_errors",
    "rx_crc_errors",
    "rx_fifo_errors",
    "rx_frame_errors",
    "rx_length_errors",
    "rx_missed_errors",
    "rx_over_errors",
    "tx_errors",
    "tx_carrier_errors",
    "tx_dropped",
    "tx_fifo_errors",
];

/// A link's folder of statistics. Once open, it follows the link to another namespace.
#[derive(Debug)]
pub(crate) struct Counters(File);

/// Counts by name.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Errors(BTreeMap<String, u64>);

impl Counters {
    /// Those of a link on the host.
    pub(crate) fn open(name: &str) -> io::Result<Self> {
        File::open(format!("/sys/class/net/{name}/statistics")).map(Self)
    }

    pub(crate) fn read(&self) -> io::Result<Errors> {
        let read = |name: &str| {
            let file = openat(&self.0, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
            let count = read_to_string(File::from(file))?.trim().parse();
            Ok((name.to_owned(), count.map_err(io::Error::other)?))
        };
        NAMES.into_iter().map(read).collect::<io::Result<_>>().map(Errors)
    }
}

impl Errors {
    /// Those that rose, and by how much. A driver may start again from zero after a reset.
    pub(crate) fn since(mut self, before: &Self) -> Self {
        self.0.retain(|name, count| {
            *count = count.saturating_sub(before.0.get(name).copied().unwrap_or(0));
            *count > 0
        });
        self
    }

    pub(crate) fn of_direction(mut self, received: bool) -> Self {
        self.0.retain(|name, _| name.starts_with("rx_") == received);
        self
    }

    /// How many frames those of one direction stand for. Drivers differ in which of the others
    /// `rx_errors` and `tx_errors` include, so the larger figure counts.
    pub(crate) fn total(&self) -> u64 {
        let sum = |totals: bool| {
            let counts = self.0.iter().filter(|(name, _)| name.ends_with("x_errors") == totals);
            counts.fold(0, |sum: u64, (_, &count)| sum.saturating_add(count))
        };
        sum(true).max(sum(false))
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rises: Vec<_> = self.0.iter().map(|(name, rise)| format!("{name} +{rise}")).collect();
        f.write_str(&if rises.is_empty() { "none rose".into() } else { rises.join(", ") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_rose_in_the_frames_direction_counts() {
        let errors = |counts: [u64; 3]| {
            let names = ["rx_crc_errors", "rx_length_errors", "tx_dropped"].map(String::from);
            Errors(names.into_iter().zip(counts).collect())
        };
        let rise = errors([0, 104, 9]).since(&errors([7, 4, 6]));
        assert_eq!(rise.to_string(), "rx_length_errors +100, tx_dropped +3");
        assert_eq!([true, false].map(|way| rise.clone().of_direction(way).total()), [100, 3]);
        let twice = [("rx_errors".into(), 5), ("rx_length_errors".into(), 5)];
        assert_eq!(Errors(twice.into()).total(), 5);
        assert_eq!(rise.clone().since(&rise).to_string(), "none rose");
    }
}
