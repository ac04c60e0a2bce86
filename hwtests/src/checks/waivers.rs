//! The waivers file. Each line is `CHECK: reason` or `CHECK [text of the fault]: reason`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::selection::named;
use crate::lines;
use crate::report::Waiver;

const MAX_BYTES: usize = 64 << 10;

pub(crate) fn waivers(path: &Path) -> Result<Vec<Waiver>> {
    let read = || parse(&ferrule_files::read(path, MAX_BYTES)?);
    read().with_context(|| format!("--waivers {}", path.display()))
}

fn parse(bytes: &[u8]) -> Result<Vec<Waiver>> {
    let mut waivers = Vec::new();
    for (line, number) in lines::split(&ferrule_files::strict_text(bytes)?)?.iter().zip(1..) {
        // Elsewhere a `#` belongs to the reason, which may well name a bug.
        if !line.is_empty() && !line.starts_with('#') {
            let waiver = parse_line(line).with_context(|| format!("line {number}"))?;
            waivers.extend((!waivers.contains(&waiver)).then_some(waiver));
        }
    }
    Ok(waivers)
}

fn parse_line(line: &str) -> Result<Waiver> {
    const FORM: &str = "write `CHECK: reason` or `CHECK [text of the fault]: reason`";
    let (name, rest) = line.split_at(line.find([':', '[']).context(FORM)?);
    let check = match named(name.trim())?[..] {
        [check] => check.id.into(),
        _ => bail!("{:?} is a group; waive each check by itself", name.trim()),
    };
    let (only, reason) = match rest.strip_prefix('[') {
        None => (None, &rest[1..]),
        Some(rest) => {
            // A kernel's message may have brackets and colons of its own.
            let end = |(at, _)| Some((&rest[..at], rest[at + 1..].trim_start().strip_prefix(':')?));
            let (text, reason) = rest.match_indices(']').find_map(end).context(FORM)?;
            ensure!(!text.trim().is_empty(), "the brackets are empty; {FORM}");
            (Some(text.trim().into()), reason)
        }
    };
    ensure!(!reason.trim().is_empty(), "the waiver of {check} gives no reason");
    Ok(Waiver { check, only, reason: reason.trim().into() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: impl AsRef<[u8]>) -> String {
        match parse(text.as_ref()) {
            Ok(all) => all.iter().map(|it| format!("{it}={};", it.reason)).collect(),
            Err(error) => format!("{error:#}"),
        }
    }

    #[test]
    fn waivers_are_read_as_people_save_them() {
        let expected = "max-rate=bug #7: no limiter;kernel-log [DMAR: [a] b]=café;";
        let clean = "max-rate: bug #7: no limiter\nkernel-log [DMAR: [a] b]: café\n";
        let saved = "\u{feff}# ours\r\n\r\n Max_Rate :\tbug #7: no limiter \rkernel-log[DMAR: [a] b] : café";
        let wide: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!([read(clean), read(saved), read(wide), read(clean.repeat(2))], [expected; 4]);
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            (&b"\nspoofchk"[..], "line 2: write `CHECK: reason`"),
            (b"spoofchk: ", "line 1: the waiver of spoofchk gives no reason"),
            (b"spofchk: old", "did you mean \"spoofchk\"?"),
            (b"tagging: all of it", "is a group"),
            (b"mac [ ]: why", "the brackets are empty"),
            (b"mac [open: why", "write `CHECK: reason`"),
            (b"mac: caf\xe9", "at line 1; save it as UTF-8"),
        ] {
            assert!(read(text).contains(expected), "{}", read(text));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn any_line_gives_an_error_or_a_waiver_that_reads_back(rest in "[\\[\\]: a#é]{0,12}") {
            if let Ok(waiver) = parse_line(&format!("mac{rest}")) {
                prop_assert!(!waiver.reason.is_empty());
                prop_assert_eq!(parse_line(&format!("{waiver}: {}", waiver.reason)).unwrap(), waiver);
            }
        }
    }
}
