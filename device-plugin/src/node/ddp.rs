//! The Dynamic Device Personalization profile that an Intel card runs.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ferrule_cni::log::Log;
use ferrule_pci::PciAddress;
use serde_json::Value;
use tokio::process::Command;

use crate::device::{Device, Fact};
use crate::log_once::LogOnce;

const INTEL: u16 = 0x8086;
/// Asking wakes the card's firmware, and the answer seldom changes.
const MAX_AGE: Duration = Duration::from_secs(20);
const TOOL_DEADLINE: Duration = Duration::from_secs(5);
/// ddptool's exit status for a card that runs no profile.
const NO_PROFILE: i32 = 8;

#[derive(Default)]
pub(super) struct Profiles {
    by_pf: HashMap<PciAddress, (Instant, Fact<String>, LogOnce)>,
}

impl Profiles {
    pub(super) async fn of(&mut self, device: &Device, log: &Log) -> Fact<String> {
        if device.vendor != INTEL {
            return Fact::Absent;
        }
        let (pf, now) = (device.pf_address(), Instant::now());
        let (stale_at, profile, failure) =
            self.by_pf.entry(pf).or_insert_with(|| (now, Fact::Hidden, LogOnce::default()));
        if *stale_at <= now {
            let read =
                read(pf).await.with_context(|| format!("cannot read the DDP profile of {pf}"));
            *profile = failure
                .check(log, read)
                .map_or(Fact::Hidden, |name| name.map_or(Fact::Absent, Fact::Is));
            *stale_at = now + MAX_AGE;
        }
        profile.clone()
    }
}

/// The 800 series tells devlink. The 700 series tells only Intel's own tool.
async fn read(pf: PciAddress) -> Result<Option<String>> {
    let address = pf.to_string();
    let devlink = move || ferrule_link::running_firmware(&pf.to_string(), "fw.app.name");
    if let Some(name) = tokio::task::spawn_blocking(devlink).await?? {
        return Ok(Some(name));
    }
    let mut tool = Command::new("ddptool");
    tool.args(["-l", "-a", "-j", "-s", &address]).stdin(Stdio::null()).kill_on_drop(true);
    let output = match tokio::time::timeout(TOOL_DEADLINE, tool.output())
        .await
        .context("ddptool")?
    {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("devlink reports none, and ddptool, which the 700 series needs, is not on PATH")
        }
        output => output.context("ddptool")?,
    };
    match output.status.code() {
        Some(0) => {
            let report = ferrule_json::parse(&output.stdout).context("ddptool's output")?;
            let name = report.pointer("/DDPInventory/DDPpackage/name").and_then(Value::as_str);
            Ok(name.map(|name| name.trim().to_owned()))
        }
        Some(NO_PROFILE) => Ok(None),
        _ => bail!("ddptool ended with {}", output.status),
    }
}
