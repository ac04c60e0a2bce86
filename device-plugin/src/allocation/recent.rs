//! Allocations that the kubelet may not have recorded yet.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::plan::Holders;

/// Far longer than the kubelet takes to record an allocation.
const RECENT: Duration = Duration::from_secs(10);

/// By device id: the resource that it was allocated through, and when.
#[derive(Default)]
pub(crate) struct RecentAllocations(Mutex<HashMap<String, (String, Instant)>>);

impl RecentAllocations {
    pub(super) fn note(&self, id: &str, resource: &str) {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.insert(id.to_owned(), (resource.to_owned(), Instant::now()));
    }

    pub(crate) fn add_to(&self, holders: &mut Holders) {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|_, (_, at)| at.elapsed() < RECENT);
        recent.iter().for_each(|(id, (resource, _))| holders.add(id, resource));
    }
}
