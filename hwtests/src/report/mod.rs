//! `report.json`, and the documents that are made from it.

mod caveats;
mod compare;
mod html;
mod junit;
mod markdown;
mod matrix;
mod model;
mod page;
mod plot;
mod summary;
#[cfg(test)]
mod tests;
mod waivers;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
pub(crate) use compare::Comparison;
pub(crate) use matrix::matrix;
pub(crate) use model::*;
pub(crate) use summary::{is_capture, percentile, printable};

/// A full run on 256 VFs writes about 1 MiB.
const MAX_BYTES: usize = 32 << 20;
/// All that [`Report::save`] and [`Report::render`] write.
pub(crate) const FILES: [&str; 5] =
    ["report.json", "report.schema.json", "report.html", "report.md", "junit.xml"];
const SCHEMA: &str = include_str!("../../report.schema.json");

impl Report {
    /// Reads a `report.json`, or the one in a folder.
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { path.join("report.json") } else { path.to_owned() };
        let read = || Self::parse(&ferrule_files::read(&path, MAX_BYTES)?);
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    fn parse(text: &[u8]) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Header {
            format: Option<u32>,
        }
        let value = ferrule_json::parse_up_to(text, MAX_BYTES)?;
        match ferrule_json::from_value::<Header>(&value)?.format {
            Some(FORMAT) => Ok(ferrule_json::from_value(&value)?),
            Some(other) => bail!("it has format {other}, and this hwtests reads format {FORMAT}"),
            None => bail!("it has no \"format\" key, so hwtests did not write it"),
        }
    }

    /// Writes `report.json` and its schema.
    pub(crate) fn save(&self, dir: &Path) -> Result<()> {
        write(dir, "report.json", &(serde_json::to_string_pretty(self)? + "\n"))?;
        write(dir, "report.schema.json", SCHEMA)
    }

    /// Writes the documents for people and for CI.
    pub(crate) fn render(&self, dir: &Path) -> Result<()> {
        write(dir, "report.html", &html::page(self))?;
        write(dir, "report.md", &markdown::summary(self))?;
        write(dir, "junit.xml", &junit::document(self))
    }
}

pub(crate) fn write(dir: &Path, name: &str, text: &str) -> Result<()> {
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(ferrule_cni::files::replace(&dir.join(name), text.as_bytes(), 0o644)?)
}
