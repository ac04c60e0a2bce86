//! How each policy stands, for the log, the metrics, the dry run and `ferrule doctor`.

use std::fmt;
use std::path::Path;

use ferrule_cni::files;
use serde::{Deserialize, Serialize};

/// In the device-info folder, while some policy is not in force.
const FILE: &str = ".sriovdp-policies";
/// How many VFs one line names.
const NAMED: usize = 8;

/// One policy on one PF.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    /// Its place in `policies`.
    pub policy: usize,
    pub resource: String,
    pub pf: Option<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What is left to do.
    pub changes: Vec<String>,
    pub waits_for: Vec<Wait>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Verdict {
    pub state: State,
    pub reason: String,
    pub fix: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    Applied,
    Changing,
    Waiting,
    Failed,
    /// A stronger policy has its VFs.
    Overridden,
    /// It is for this node, but selects none of its PFs.
    Unmatched,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Wait {
    pub device: String,
    /// A pod, or the host with its use of the device.
    pub holder: String,
}

/// A policy that the node's device plugin has not been able to put in force.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Unapplied {
    /// It will not come into force by itself.
    pub has_failed: bool,
    /// Which policy, on which PF, and why.
    pub message: String,
    /// What would help.
    pub fix: String,
}

/// What the device plugin last noted in its device-info folder.
pub fn unapplied_policies(device_info_dir: &Path) -> Result<Vec<Unapplied>, ferrule_cni::Error> {
    let bytes = files::read(&device_info_dir.join(FILE), ferrule_json::MAX_BYTES)?;
    Ok(bytes.map(|bytes| ferrule_json::from_slice(&bytes)).transpose()?.unwrap_or_default())
}

pub(super) fn save(reports: &[Report], dir: &Path) -> anyhow::Result<()> {
    let open = reports.iter().filter(|it| !it.verdict.fix.is_empty()).map(|report| Unapplied {
        has_failed: report.verdict.state == State::Failed,
        message: report.to_string(),
        fix: report.verdict.fix.clone(),
    });
    match &open.collect::<Vec<_>>()[..] {
        [] => files::remove(&dir.join(FILE))?,
        open => {
            files::create_dir(dir, 0o755)?;
            files::replace(&dir.join(FILE), &serde_json::to_vec(open)?, 0o600)?;
        }
    }
    Ok(())
}

impl Verdict {
    pub(super) fn of(state: State, reason: impl Into<String>) -> Self {
        Self { state, reason: reason.into(), fix: String::new() }
    }

    pub(super) fn failed(reason: impl Into<String>, fix: &str) -> Self {
        Self::of(State::Failed, reason).with_fix(fix)
    }

    pub(super) fn with_fix(self, fix: &str) -> Self {
        Self { fix: fix.into(), ..self }
    }
}

impl Report {
    pub(super) fn new(policy: usize, resource: &str, pf: Option<String>, verdict: Verdict) -> Self {
        let (changes, waits_for) = Default::default();
        Self { policy, resource: resource.into(), pf, verdict, changes, waits_for }
    }

    /// Why it is in its state, or what comes next.
    pub(crate) fn detail(&self) -> String {
        let named =
            self.waits_for.iter().take(NAMED).map(|it| format!("{}, for {}", it.holder, it.device));
        let mut waits: Vec<_> = named.collect();
        let more = self.waits_for.len().saturating_sub(NAMED);
        waits.extend((more > 0).then(|| format!("and {more} more")));
        match (&*self.verdict.reason, self.changes.join(", "), waits.join("; ")) {
            ("", changes, waits) if waits.is_empty() => changes,
            ("", changes, waits) => format!("it will {changes}, and waits on {waits}"),
            (reason, ..) => reason.into(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "policies[{}] ({})", self.policy, self.resource)?;
        self.pf.iter().try_for_each(|pf| write!(f, " on {pf}"))?;
        write!(f, ": {}", self.verdict.state)?;
        Some(self.detail()).filter(|it| !it.is_empty()).map_or(Ok(()), |it| write!(f, ": {it}"))
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
