//! The ranges of whereabouts, and who has which address. Every node has the same answer.

use std::path::Path;

use anyhow::Result;
use ferrule_cni::printable;
use ferrule_whereabouts::{Holder, RangeUse, Survey};
use serde::{Deserialize, Serialize};

use crate::output::table;

#[derive(Serialize, Deserialize)]
pub(super) struct Addresses {
    ranges: Vec<RangeUse>,
    addresses: Vec<Holder>,
}

impl Addresses {
    pub(super) async fn read(kubeconfig: &Path) -> Result<Self> {
        let survey = Survey::take(kubeconfig).await?;
        Ok(Self { ranges: survey.ranges(), addresses: survey.holders() })
    }

    pub(super) fn ranges(&self) -> Result<String> {
        let line = |RangeUse { pool, range, used, size, .. }: &RangeUse| {
            format!("{}\t{range}\t{used}\t{size}\t{}%", printable(pool), 100 * used / size.max(&1))
        };
        table("IPPOOL\tRANGE\tUSED\tSIZE\tFULL", self.ranges.iter().map(line))
    }

    pub(super) fn holders(&self) -> Result<String> {
        let line = |Holder { pool, address, pod, interface, container, node, .. }: &Holder| {
            let node = if container.is_none() { "(kept)" } else { node.as_deref().unwrap_or("-") };
            [&address.to_string(), pool, pod, interface, node].map(printable).join("\t")
        };
        table("ADDRESS\tIPPOOL\tPOD\tINTERFACE\tNODE", self.addresses.iter().map(line))
    }
}
