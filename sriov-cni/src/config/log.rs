//! The keys `logLevel` and `logFile`.

use std::path::PathBuf;

use ferrule_cni::log::{Level, Log};
use ferrule_cni::{Attachment, Request};
use ferrule_json::empty_as_none;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Keys {
    log_level: String,
    #[serde(deserialize_with = "empty_as_none")]
    log_file: Option<PathBuf>,
}

/// The log that the config asks for. A fault in its keys costs only their effect.
pub(crate) fn open(request: &Request, attachment: Option<&Attachment>) -> Log {
    let Keys { log_level, log_file } =
        ferrule_json::from_value(&request.config).unwrap_or_default();
    let mut subject = "cniName=sriov-cni".to_owned();
    if let Some(Attachment { container_id, ifname, netns }) = attachment {
        let netns = netns.clone().unwrap_or_default();
        subject +=
            &format!(" containerID={container_id} netns={} ifname={ifname}", netns.display());
    }
    let level = Level::from_name(&log_level).unwrap_or(Level::Info);
    Log::new(level, subject, log_file.as_deref(), log_file.is_none())
}
