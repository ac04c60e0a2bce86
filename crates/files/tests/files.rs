//! Reading, decoding and replacing, on real files.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{PermissionsExt, symlink};

use ferrule_files::{draft_of, read, read_up_to, replace, strict_text, text};

#[test]
fn the_limit_is_exact_and_ends_an_endless_input() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "12345").unwrap();
    assert_eq!(read(file.path(), 5).unwrap(), b"12345");
    assert_eq!(read(file.path(), usize::MAX).unwrap(), b"12345");
    assert_eq!(read(file.path(), 4).unwrap_err().to_string(), "larger than the limit of 4 bytes");
    assert_eq!(read_up_to(io::repeat(0), 10).unwrap_err().kind(), ErrorKind::FileTooLarge);
}

#[test]
fn text_is_the_same_however_an_editor_saved_it() {
    const PLAIN: &str = "né\r\n🦀";
    let marked = format!("\u{feff}{PLAIN}");
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
    let saved: [Vec<u8>; 4] =
        [PLAIN.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
    for bytes in saved {
        assert_eq!(text(&bytes), PLAIN);
        assert_eq!(strict_text(&bytes).unwrap(), PLAIN);
    }
}

#[test]
fn malformed_bytes_are_replaced_or_refused_with_their_line() {
    for (bytes, replaced, fault) in [
        (&b"a\nn\xe9e"[..], "a\nn\u{fffd}e", "UTF-8 at line 2"),
        (b"\xff\xfea\0b", "a\u{fffd}", "UTF-16LE at line 1"),
    ] {
        assert_eq!(text(bytes), replaced);
        let message = format!("the text is damaged {fault}; save it as UTF-8");
        assert_eq!(strict_text(bytes).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_stale_draft_is_cleared_and_not_followed() {
    let dir = tempfile::tempdir().unwrap();
    let [path, other] = ["file", "other"].map(|name| dir.path().join(name));
    fs::write(&other, "theirs").unwrap();
    symlink(&other, draft_of(&path)).unwrap();

    replace(&path, 0o400, |file| file.write_all(b"ours")).unwrap();

    assert_eq!(fs::read(&path).unwrap(), b"ours");
    assert_eq!(fs::read(&other).unwrap(), b"theirs");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o400);
    assert_eq!(dir.path().read_dir().unwrap().count(), 2);
}

#[test]
fn a_failed_write_leaves_the_old_file_and_no_draft() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("file");
    fs::write(&path, "old").unwrap();

    let failed = replace(&path, 0o600, |file| {
        file.write_all(b"half")?;
        assert_eq!(fs::read(dir.path().join(".file.new"))?, b"half");
        Err(ErrorKind::StorageFull.into())
    });

    assert_eq!(failed.unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
}
