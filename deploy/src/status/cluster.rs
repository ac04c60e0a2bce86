//! All nodes' answers as one.

use std::collections::{BTreeMap, HashSet};
use std::process::ExitCode;

use anyhow::Result;
use ferrule_cni::printable;
use serde::Serialize;
use serde_json::json;

use super::row::{HEADER, Row};
use crate::all_nodes::{Answers, Silent};
use crate::output::{Format, print, print_json, table};

#[derive(Serialize)]
struct Device<'a> {
    node: &'a str,
    #[serde(flatten)]
    row: &'a Row,
}

#[derive(Serialize)]
struct Pool<'a> {
    node: &'a str,
    pool: &'a str,
    free: usize,
    allocated: usize,
}

/// Fails if a node is missing from the picture.
pub(super) fn show(
    Answers { answered, silent }: Answers<Vec<Row>>,
    format: Format,
) -> Result<ExitCode> {
    let devices: Vec<_> = answered
        .iter()
        .flat_map(|(node, rows)| rows.iter().map(move |row| Device { node, row }))
        .collect();
    let pools = pools(&devices);
    if format == Format::Json {
        print_json(&json!({"devices": devices, "pools": pools, "unanswered": silent}))?;
    } else {
        let used = devices.iter().filter(|it| it.row.pod.is_some() || it.row.container.is_some());
        let used = used.map(|Device { node, row }| format!("{node}\t{}", row.line()));
        let counts = pools.iter().map(|Pool { node, pool, free, allocated }| {
            format!("{node}\t{}\t{free}\t{allocated}", printable(pool))
        });
        print(&table(&format!("NODE\t{HEADER}"), used)?)?;
        print(&format!("\n{}", table("NODE\tPOOL\tFREE\tALLOCATED", counts)?))?;
        for Silent { node, error } in &silent {
            eprintln!("{node} is left out: {}", printable(error));
        }
    }
    Ok(if silent.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn pools<'a>(devices: &[Device<'a>]) -> Vec<Pool<'a>> {
    let mut pools = BTreeMap::new();
    // A former owner's record is a second row for its VF.
    let mut seen = HashSet::new();
    for &Device { node, row } in devices.iter().filter(|it| seen.insert((it.node, it.row.device))) {
        let Some(pool) = row.pool.as_deref() else { continue };
        let counts =
            pools.entry((node, pool)).or_insert(Pool { node, pool, free: 0, allocated: 0 });
        *(if row.free { &mut counts.free } else { &mut counts.allocated }) += 1;
    }
    pools.into_values().collect()
}
