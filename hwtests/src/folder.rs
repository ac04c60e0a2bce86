//! The folder that a run's results go to.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::report::FILES;
use crate::wire::pcap::{self, Captures};

const CAPTURES: &str = "pcap";

/// Moves what an earlier run left to a new folder inside `out`, and gives that folder.
pub(crate) fn set_aside(out: &Path) -> Result<Option<PathBuf>> {
    // A run that was killed has left captures and no report.
    let has_captures = fs::read_dir(out.join(CAPTURES)).is_ok_and(|mut it| it.next().is_some());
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
