//! Samples, and the table made of them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The subject that the others are compared with.
pub(super) const OURS: &str = "Ferrule";

/// Samples by work and subject, in the order first seen.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Table(Vec<Series>);

#[derive(Serialize, Deserialize)]
struct Series {
    work: String,
    subject: String,
    samples: Vec<f64>,
}

impl Table {
    /// Adds a sample; `work` ends with the unit.
    pub(super) fn add(&mut self, work: &str, subject: &str, sample: f64) {
        match self.0.iter_mut().find(|series| series.work == work && series.subject == subject) {
            Some(series) => series.samples.push(sample),
            None => {
                let samples = vec![sample];
                self.0.push(Series { work: work.into(), subject: subject.into(), samples });
            }
        }
    }

    pub(super) fn add_time(&mut self, work: &str, subject: &str, time: Duration) {
        self.add(&format!("{work}, ms"), subject, time.as_secs_f64() * 1e3);
    }

    pub(super) fn add_memory(&mut self, work: &str, subject: &str, kibibytes: f64) {
        self.add(&format!("{work}, MiB"), subject, kibibytes / 1024.0);
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

impl Series {
    /// By the nearest-rank method, so it is always a value that was seen.
    fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.samples.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            out,
            "| Work | Of | Runs | Median | p99 | Ferrule ÷ this |\n|---|---|--:|--:|--:|--:|"
        )?;
        for ours in self.0.iter().filter(|series| series.subject == OURS) {
            let others = self.0.iter().filter(|it| it.work == ours.work && it.subject != OURS);
            for series in std::iter::once(ours).chain(others) {
                let (median, p99) = (series.percentile(50), series.percentile(99));
                let (work, ratio) = match series.subject.as_str() {
                    OURS => (series.work.as_str(), String::new()),
                    _ if median == 0.0 => ("", String::new()),
                    _ => ("", format!("{:.3}", ours.percentile(50) / median)),
                };
                let (subject, runs) = (&series.subject, series.samples.len());
                writeln!(
                    out,
                    "| {work} | {subject} | {runs} | {median:.1} | {p99:.1} | {ratio} |"
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_have_median_p99_and_ratio() {
        let mut table = Table::default();
        for sample in (1..=200).rev() {
            table.add("work, ms", "Go", f64::from(sample) * 4.0);
            table.add("work, ms", OURS, f64::from(sample));
        }
        let text = table.to_string();
        let rows: Vec<_> = text.lines().skip(2).collect();
        let ours = "| work, ms | Ferrule | 200 | 100.0 | 198.0 |  |";
        assert_eq!(rows, [ours, "|  | Go | 200 | 400.0 | 792.0 | 0.250 |"]);
    }
}
