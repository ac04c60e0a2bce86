//! The lines of a file that a person wrote.

use anyhow::{Result, ensure};

pub(crate) fn split(text: &str) -> Result<Vec<String>> {
    ensure!(!text.contains('\0'), "it is not UTF-8 text; save it as that");
    // Files that were joined with `cat` have a byte-order mark in the middle.
    let text = text.replace("\r\n", "\n").replace('\u{feff}', " ");
    Ok(text.split(['\n', '\r']).map(|line| line.trim().to_owned()).collect())
}
