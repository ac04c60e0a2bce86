//! `ferrule validate`: the mistakes in files, before any cluster sees them.

mod documents;
mod inventory;
mod links;
mod objects;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use ferrule_cni::printable;

use self::inventory::{Inventory, Row};
use crate::finding::exit_code;
use crate::output::{Format, print, print_json};

#[derive(Debug, Args)]
pub(crate) struct Validate {
    /// YAML or JSON files. Give them together, so that each can be checked against the others
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The namespace of the objects that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// The device plugin's --resource-prefix, for a pool config outside chart values
    #[arg(long, default_value = "intel.com", value_name = "DOMAIN")]
    resource_prefix: String,
    /// Exit with 1 for a warning too
    #[arg(long)]
    strict: bool,
    /// How to print the findings
    #[arg(short, long, default_value = "table")]
    output: Format,
}

impl Validate {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let mut inventory = Inventory::new(self.namespace, self.resource_prefix);
        self.files.iter().for_each(|file| documents::read(file, &mut inventory));
        links::check(&mut inventory);
        let rows = &inventory.rows;
        match self.output {
            Format::Json => print_json(rows)?,
            Format::Table if rows.is_empty() => {
                print(&format!("No mistake in {}.", inventory.census()))?
            }
            Format::Table => rows.iter().try_for_each(print_row)?,
        }
        if self.strict && !rows.is_empty() {
            return Ok(ExitCode::FAILURE);
        }
        Ok(exit_code(rows.iter().map(|row| &row.finding)))
    }
}

fn print_row(Row { at, finding }: &Row) -> std::io::Result<()> {
    print(&printable(&format!("{at}: {}: {}", finding.word(), finding.message)))?;
    print(&format!("    fix: {}", printable(&finding.fix)))
}
