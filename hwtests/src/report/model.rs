//! What `report.json` holds. These comments become the descriptions in `report.schema.json`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The value of [`Report::format`].
pub(crate) const FORMAT: u32 = 1;

/// One run of hwtests on one port.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Report {
    /// The version of this format. It changes when a key is removed or takes a new meaning.
    #[cfg_attr(test, schemars(extend("const" = FORMAT)))]
    pub format: u32,
    /// The version of hwtests.
    pub suite: String,
    /// When the run began, in RFC 3339 form.
    pub started: String,
    /// How long it took.
    pub seconds: f64,
    /// Why the run ended early or left the ports changed, if it did.
    pub incomplete: Option<String>,
    pub rig: Inventory,
    /// The counts and time limits that it ran with.
    pub options: BTreeMap<String, String>,
    /// The checks that the vendor's list of features names, whether or not they ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    /// The checks that --only or --skip left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_selected: Vec<String>,
    /// What the lab has to say about the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The failures that the lab knows of. A waived check keeps the verdict "fail".
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waivers: Vec<Waiver>,
    /// Whether host names, serial numbers, real MACs and the kernel's command line were removed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// The checks, in the order that they ran.
    pub checks: Vec<CheckResult>,
}

/// What was tested, and in what.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Inventory {
    pub platform: Platform,
    /// How the platform is known.
    pub platform_basis: String,
    /// The card's name in the PCI ID database.
    pub card: String,
    /// From the card's vital product data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_number: Option<String>,
    /// From the same, or else its PCI Express device serial number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial_number: Option<String>,
    /// Vendor and device of the PF.
    pub pf_id: String,
    /// Vendor and device of the board.
    pub subsystem_id: String,
    /// Vendor and device of the VFs.
    pub vf_id: String,
    /// The PF's name and PCI address.
    pub port: String,
    /// The PF's driver and its version.
    pub driver: String,
    pub vf_driver: String,
    pub firmware: String,
    /// How many VFs were enabled.
    pub vfs: u32,
    /// How many the PF offers.
    pub total_vfs: u32,
    /// Link speed in Mbit/s, if the driver knows it.
    pub speed: Option<u32>,
    /// The far end of the cable, and its driver.
    pub peer: Option<String>,
    /// The host name of the peer's server, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer_host: Option<String>,
    /// The server's host name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub server: String,
    pub bios: String,
    pub cpu: String,
    pub kernel: String,
    pub kernel_command_line: String,
    /// The SHA-256 of each program under test, by path.
    pub binaries: BTreeMap<String, String>,
}

/// A failure that is known, and accepted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Waiver {
    pub check: String,
    /// If present, only the faults whose evidence has this text are waived.
    pub only: Option<String>,
    pub reason: String,
}

/// Whether the card is real.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Platform {
    Hardware,
    Emulated,
}

/// One check and all that it saw.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct CheckResult {
    /// The check's stable name.
    pub id: String,
    pub group: String,
    /// What a pass means.
    pub proves: String,
    pub verdict: Verdict,
    /// Why it did not pass; empty if it did.
    pub reason: String,
    /// Whether the vendor's list of features names it.
    pub claimed: bool,
    /// Present if the check is about a setting.
    pub facts: Option<Facts>,
    pub seconds: f64,
    pub evidence: Vec<Finding>,
    /// The first calls of the CNI plugin, and the first that failed.
    pub calls: Vec<Call>,
    /// Milliseconds taken by each ADD that succeeded.
    pub attach_ms: Vec<f64>,
    /// What a traffic generator measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub throughput: Vec<Throughput>,
    /// What the kernel logged meanwhile.
    pub kernel_log: Vec<LogLine>,
    /// Paths of pcap files, from the report's folder.
    pub captures: Vec<String>,
}

/// How a check ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    /// All that it expected was seen.
    Pass,
    /// The card, its driver or a plugin did something wrong.
    Fail,
    /// The driver refused the feature.
    Unsupported,
    /// The rig lacks something that the check needs.
    Skipped,
    /// The rig broke, so nothing is known.
    Error,
}

/// The three facts about a setting. Null is not tested.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Facts {
    pub accepted: Option<bool>,
    pub read_back: Option<bool>,
    pub enforced: Option<bool>,
}

/// One expectation, and what was seen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Finding {
    pub stage: Stage,
    pub outcome: Outcome,
    pub claim: String,
    pub observed: String,
}

/// Which fact a finding bears on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    /// The request succeeded.
    Accepted,
    /// The kernel reports the value.
    ReadBack,
    /// Frames obey it.
    Enforced,
    /// None of the three.
    Observed,
}

/// Whether a claim was true.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    /// It was.
    Held,
    /// It was not, which fails the check.
    Broken,
    /// The driver said no.
    Refused,
    /// A measurement, or a part that was left out. It decides nothing.
    Note,
}

/// One run of the CNI plugin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Call {
    pub verb: String,
    /// Its standard input.
    pub config: Value,
    /// Why it failed, if it did.
    pub error: Option<String>,
    pub ms: f64,
}

/// The rate at which frames of one size arrived.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Throughput {
    /// From the pod to the peer.
    pub outward: bool,
    /// With the Ethernet header and checksum.
    pub frame_bytes: u32,
    pub frames_per_second: f64,
    pub lost_percent: f64,
}

/// One message of the kernel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct LogLine {
    /// The syslog level: 3 is an error, 4 a warning.
    pub level: u8,
    pub text: String,
}

impl CheckResult {
    /// How the reason begins when a claim has made a failure of the driver's refusal.
    pub(crate) const CLAIMED_BUT: &str = "claimed, but ";
}

impl Finding {
    /// How the note about a part that was left out begins.
    pub(crate) const LEFT_OUT: &str = "not tested: ";
    /// The part that is left out when the rig breaks under a check that has already failed.
    pub(crate) const CUT_OFF: &str = "what came after the rig's error";
    /// The part that is left out when such a check is skipped or refused further on.
    pub(crate) const REST: &str = "the rest";
    /// What is broken when a further fault ends such a check.
    pub(crate) const GOES_ON: &str = "the check can go on";
}

impl Verdict {
    pub(crate) const ALL: [Self; 5] =
        [Self::Pass, Self::Fail, Self::Unsupported, Self::Skipped, Self::Error];
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Unsupported => "unsupported",
            Self::Skipped => "skipped",
            Self::Error => "error",
        })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Hardware => "hardware",
            Self::Emulated => "emulated",
        })
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Accepted => "accepted",
            Self::ReadBack => "read back",
            Self::Enforced => "enforced",
            Self::Observed => "observed",
        })
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Held => "held",
            Self::Broken => "broken",
            Self::Refused => "refused",
            Self::Note => "note",
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}, {}] {}: {}", self.stage, self.outcome, self.claim, self.observed)
    }
}
