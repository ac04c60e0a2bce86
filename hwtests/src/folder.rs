//! The folder that a run's results go to.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::report::{FILES, Report, is_capture};
use crate::wire::pcap::{self, Captures};

const CAPTURES: &str = "pcap";
/// A run's own are under 2 MiB.
const MAX_CAPTURE_BYTES: usize = 16 << 20;

/// Moves what an earlier run left to a new folder inside `out`, and gives that folder.
pub(crate) fn set_aside(out: &Path) -> Result<Option<PathBuf>> {
    // A run that was killed has left captures and no report.
    let has_captures = has_entries(&out.join(CAPTURES));
    let documents = FILES.into_iter().filter(|name| out.join(name).exists());
    let names: Vec<_> = documents.chain(has_captures.then_some(CAPTURES)).collect();
    if names.is_empty() {
        return Ok(None);
    }
    let mut number = 1;
    let aside = loop {
        let aside = out.join(format!("earlier-{number}"));
        match fs::create_dir(&aside) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            made => break made.map(|()| aside),
        }
    };
    let aside = aside.with_context(|| format!("cannot make a folder in {}", out.display()))?;
    for name in names {
        fs::rename(out.join(name), aside.join(name))
            .with_context(|| format!("cannot move {name} to {}", aside.display()))?;
    }
    Ok(Some(aside))
}

/// A name for each run: the last parts of its path, as few as tell the runs apart.
pub(crate) fn names(runs: &[PathBuf]) -> Vec<String> {
    let parts = |path: &PathBuf| {
        let path = std::path::absolute(path).unwrap_or(path.clone());
        let run =
            if path.ends_with("report.json") { path.parent().unwrap_or(&path) } else { &path };
        run.iter().skip(1).map(|part| part.to_string_lossy().into_owned()).collect::<Vec<_>>()
    };
    let runs: Vec<_> = runs.iter().map(parts).collect();
    let name = |run: &Vec<String>| {
        let is_own = |end: &&[String]| runs.iter().all(|it| it == run || !it.ends_with(end));
        (0..run.len()).rev().map(|start| &run[start..]).find(is_own).unwrap_or(run).join("/")
    };
    runs.iter().map(name).collect()
}

/// A folder that is to be handed over must hold nothing else.
pub(crate) fn ensure_empty(out: &Path) -> Result<()> {
    ensure!(!has_entries(out), "{} is not empty; give --out a new folder", out.display());
    Ok(())
}

fn has_entries(dir: &Path) -> bool {
    fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some())
}

/// A report's captures, and the names of those that are not in `dir`.
pub(crate) fn read_captures(dir: &Path, report: &Report) -> Result<(Captures, Vec<String>)> {
    let (mut captures, mut absent) = (Captures::new(), Vec::new());
    for file in report.checks.iter().flat_map(|check| check.captures.clone()) {
        let path = dir.join(&file);
        if is_capture(&file) && path.is_file() {
            let read = || pcap::decode(&ferrule_files::read(&path, MAX_CAPTURE_BYTES)?);
            captures
                .insert(file, read().with_context(|| format!("cannot read {}", path.display()))?);
        } else {
            absent.push(file);
        }
    }
    Ok((captures, absent))
}

pub(crate) fn write_captures(out: &Path, captures: Captures) -> Result<()> {
    for (file, packets) in captures {
        fs::create_dir_all(out.join(CAPTURES))
            .and_then(|()| fs::write(out.join(&file), pcap::encode(packets)))
            .with_context(|| format!("cannot write {file}"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_named_by_as_little_of_their_paths_as_will_do() {
        let runs = ["/lab/a/out", "/lab/b/out/report.json", "/lab/fw-2/", "/lab/old.json"];
        assert_eq!(names(&runs.map(PathBuf::from)), ["a/out", "b/out", "fw-2", "old.json"]);
    }

    #[test]
    fn each_earlier_run_is_kept_and_other_files_stay_where_they_are() {
        let out = tempfile::tempdir().unwrap();
        let at = |path: &str| out.path().join(path);
        fs::create_dir(at("pcap")).unwrap();
        fs::write(at("mine.txt"), "mine").unwrap();
        assert_eq!(set_aside(out.path()).unwrap(), None);

        fs::write(at("report.json"), "first").unwrap();
        fs::write(at("pcap/vlan.peer.pcap"), "its frames").unwrap();
        assert_eq!(set_aside(out.path()).unwrap(), Some(at("earlier-1")));
        write_captures(out.path(), [("pcap/mac.peer.pcap".into(), Vec::new())].into()).unwrap();
        assert_eq!(set_aside(out.path()).unwrap(), Some(at("earlier-2")));

        let read = |path| fs::read_to_string(at(path)).unwrap();
        let kept = ["earlier-1/report.json", "earlier-1/pcap/vlan.peer.pcap", "mine.txt"];
        assert_eq!(kept.map(read), ["first", "its frames", "mine"]);
        assert!(at("earlier-2/pcap/mac.peer.pcap").exists() && !at("report.json").exists());
    }
}
