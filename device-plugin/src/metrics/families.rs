//! The families of one scrape.
//!
//! They are made anew each time. So a pool that leaves the config leaves no series behind, and a
//! daemon that no one scrapes keeps none in memory.

use prometheus::core::{AtomicU64, Collector, GenericGaugeVec};
use prometheus::{IntCounterVec, Opts, Registry, Result, TextEncoder};

#[derive(Default)]
pub(super) struct Families(Registry);

impl Families {
    pub(super) fn render(&self) -> Result<String> {
        TextEncoder.encode_to_string(&self.0.gather())
    }

    pub(super) fn gauge(
        &self,
        name: &str,
        labels: &[&str],
        help: &str,
    ) -> Result<GenericGaugeVec<AtomicU64>> {
        self.register(GenericGaugeVec::new(Opts::new(name, help), labels)?)
    }

    pub(super) fn counter(&self, name: &str, labels: &[&str], help: &str) -> Result<IntCounterVec> {
        self.register(IntCounterVec::new(Opts::new(name, help), labels)?)
    }

    pub(super) fn register<F: Collector + Clone + 'static>(&self, family: F) -> Result<F> {
        self.0.register(Box::new(family.clone()))?;
        Ok(family)
    }
}
