//! What a lab adds to a report, or takes out of it, before it hands it over.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::redact::Redactor;
use crate::report::{Report, Waiver, printable};
use crate::wire::pcap::Captures;
use crate::{checks, folder, lines, terminal};

const MAX_NOTES_BYTES: usize = 64 << 10;

#[derive(Debug, clap::Args)]
#[group(id = "handover")]
#[command(next_help_heading = "Handing the report over")]
pub(crate) struct Arguments {
    /// A remark for the head of the report; may be repeated
    #[arg(long, value_name = "TEXT")]
    note: Vec<String>,
    /// A text file of such remarks, with an empty line after each
    #[arg(long, value_name = "FILE")]
    notes: Option<PathBuf>,
    /// A file of known failures, one on each line: `CHECK: reason`
    #[arg(long, value_name = "FILE")]
    waivers: Option<PathBuf>,
    /// Remove host names, serial numbers, real MACs and the kernel's command line from every file
    #[arg(long)]
    pub redact: bool,
}

/// The arguments with their files read, so that a mistake shows before a run and not after it.
pub(crate) struct Handover {
    notes: Vec<String>,
    waivers: Option<Vec<Waiver>>,
    redactor: Option<Redactor>,
}

impl Arguments {
    pub(crate) fn is_empty(&self) -> bool {
        self.note.is_empty() && self.notes.is_none() && self.waivers.is_none() && !self.redact
    }

    pub(crate) fn read(&self) -> Result<Handover> {
        let mut notes = self.notes.as_deref().map(paragraphs).transpose()?.unwrap_or_default();
        notes.extend(self.note.iter().filter(|note| !note.trim().is_empty()).cloned());
        let waivers = self.waivers.as_deref().map(checks::waivers).transpose()?;
        Ok(Handover { notes, waivers, redactor: self.redact.then(Redactor::default) })
    }
}

impl Handover {
    pub(crate) fn write_captures(&mut self, out: &Path, mut captures: Captures) -> Result<()> {
        self.redactor.iter_mut().for_each(|redactor| redactor.captures(&mut captures));
        folder::write_captures(out, captures)
    }

    pub(crate) fn apply(self, mut report: Report) -> Result<Report> {
        report.notes.extend(self.notes);
        report.waivers = self.waivers.unwrap_or(report.waivers);
        match self.redactor {
            Some(mut redactor) => redactor.report(report),
            None => Ok(report),
        }
    }

    /// Writes a changed copy of the run in `from`, which stays as it is.
    pub(crate) fn copy(mut self, report: Report, from: &Path, out: &Path) -> Result<Report> {
        // The names that would have to go from the new text are no longer known.
        let adds_text = !self.notes.is_empty() || self.waivers.is_some();
        ensure!(!(report.redacted && adds_text), "it is redacted; add to the original run instead");
        folder::ensure_empty(out)?;
        let (captures, absent) = folder::read_captures(from, &report)?;
        for file in absent {
            terminal::status(&printable(&format!(
                "{file} is not beside the report, so it is left out."
            )));
        }
        self.write_captures(out, captures)?;
        let report = self.apply(report)?;
        report.save(out)?;
        Ok(report)
    }
}

fn paragraphs(path: &Path) -> Result<Vec<String>> {
    let read = || -> Result<_> {
        let bytes = ferrule_files::read(path, MAX_NOTES_BYTES)?;
        let lines = lines::split(&ferrule_files::strict_text(&bytes)?)?;
        let paragraphs = lines.split(String::is_empty).filter(|lines| !lines.is_empty());
        Ok(paragraphs.map(|lines| lines.join(" ")).collect())
    };
    read().with_context(|| format!("--notes {}", path.display()))
}
