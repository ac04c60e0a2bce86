//! What the records and the cached results have in common as files.

use std::io::ErrorKind;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ferrule_cni::{Network, files};
use serde_json::Value;

use crate::error::Result;

pub(super) const MAX_FILE_BYTES: usize = 16 << 20;
pub(super) const DIR_MODE: u32 = 0o700;
pub(super) const FILE_MODE: u32 = 0o600;

/// The regular files in a directory, which may be missing, without drafts.
pub(super) fn file_names(dir: &Path) -> Result<impl Iterator<Item = String>> {
    let entries = match dir.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect),
    };
    let entries: Vec<std::fs::DirEntry> = entries.map_err(files::failed("list", dir))?;
    let files =
        entries.into_iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    Ok(files
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| !name.starts_with('.')))
}

pub(super) fn parse(text: &[u8]) -> Option<Value> {
    ferrule_json::parse_up_to(text, MAX_FILE_BYTES).ok()
}

/// In base64, which is how Go writes a slice of bytes.
pub(super) fn encode_config(network: &Network) -> String {
    BASE64_STANDARD.encode(network.to_json().to_string())
}

pub(super) fn decode_config(text: &str) -> Option<Network> {
    Network::from_json(&parse(&BASE64_STANDARD.decode(text).ok()?)?).ok()
}
