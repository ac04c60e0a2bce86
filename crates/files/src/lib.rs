//! Bounded reads, bytes to text, and atomic replacement.
//!
//! An error here names no path: each caller words its own.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use tempfile::TempPath;

/// Reads a file, or fails with [`ErrorKind::FileTooLarge`] after `limit` bytes.
pub fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    read_up_to(File::open(path)?, limit)
}

/// Reads to the end, or fails with [`ErrorKind::FileTooLarge`] after `limit` bytes.
pub fn read_up_to(reader: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit.min(4096));
    reader.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        let message = format!("larger than the limit of {limit} bytes");
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or UTF-16 if a byte-order mark says so, and drops the mark.
/// Malformed bytes become U+FFFD.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    UTF_8.decode(bytes).0
}

/// Decodes as [`text`] does, but malformed bytes are an error that gives their place.
pub fn strict_text(bytes: &[u8]) -> io::Result<Cow<'_, str>> {
    let (text, encoding, malformed) = UTF_8.decode(bytes);
    if !malformed {
        return Ok(text);
    }
    let before = text.chars().take_while(|&c| c != char::REPLACEMENT_CHARACTER);
    let line = 1 + before.filter(|&c| c == '\n').count();
    let message =
        format!("the text is damaged {} at line {line}; save it as UTF-8", encoding.name());
    Err(io::Error::new(ErrorKind::InvalidData, message))
}

/// Replaces `path` by rename with what `fill` writes, so that a reader sees the old bytes or the
/// new. The file is made with `mode`, less the umask. Nothing is synced unless `fill` does it.
///
/// A path must have one writer at a time, because its [draft](draft_of) has a fixed name.
pub fn replace(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let draft = TempPath::try_from_path(draft_of(path))?;
    // The file is closed before the rename: Linux refuses to run one that is open for writing.
    fill(&mut create_anew(&draft, mode)?)?;
    Ok(draft.persist(path)?)
}

/// Where [`replace`] writes first: `.<name>.new`. The name is fixed so that the next writer clears
/// what a killed one left. It is beside `path` because containerd does not notice a config that
/// is moved in from another folder.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.new", path.file_name().unwrap_or_default().display()))
}

/// Whether `path` has the name of a [draft](draft_of).
pub fn is_draft(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(b".") && name.ends_with(b".new")
}

/// A stale draft is removed and not reused, since it may be read-only or a symbolic link.
/// tempfile's builder fails where the name is taken.
fn create_anew(path: &Path, mode: u32) -> io::Result<File> {
    let create = || File::options().write(true).create_new(true).mode(mode).open(path);
    match create() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            fs::remove_file(path)?;
            create()
        }
        created => created,
    }
}
