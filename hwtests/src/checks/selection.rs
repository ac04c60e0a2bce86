//! Checks by id or group, from the command line or a vendor's list.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::catalogue::CHECKS;
use crate::lines;
use crate::trial::Check;

const MAX_CLAIMS_BYTES: usize = 64 << 10;

/// In the order that they run. An empty `only` is all.
pub(crate) fn select(only: &[String], skip: &[String]) -> Result<Vec<&'static Check>> {
    let resolve = |names: &[String]| -> Result<Vec<_>> {
        Ok(names.iter().map(|name| named(name)).collect::<Result<Vec<_>>>()?.concat())
    };
    let (wanted, unwanted) = (resolve(only)?, resolve(skip)?);
    let chosen =
        |check: &&Check| (only.is_empty() || check.is_among(&wanted)) && !check.is_among(&unwanted);
    let selected: Vec<_> = CHECKS.iter().filter(chosen).collect();
    ensure!(!selected.is_empty(), "--skip leaves no check to run");
    Ok(selected)
}

/// Reads a vendor's list: names set apart by spaces, commas or lines, and `#` comments.
pub(crate) fn claimed(path: &Path) -> Result<Vec<&'static Check>> {
    let read = || parse_claims(&ferrule_files::read(path, MAX_CLAIMS_BYTES)?);
    read().with_context(|| format!("--claims {}", path.display()))
}

fn parse_claims(bytes: &[u8]) -> Result<Vec<&'static Check>> {
    let mut claims = Vec::new();
    for (line, number) in lines::split(&ferrule_files::text(bytes))?.iter().zip(1..) {
        let names = line.split('#').next().unwrap_or_default();
        let names = names.split(|c: char| c.is_whitespace() || ",;\"".contains(c));
        for name in names.filter(|name| !name.is_empty()) {
            claims.extend(named(name).with_context(|| format!("line {number}"))?);
        }
    }
    ensure!(!claims.is_empty(), "it names no check");
    Ok(claims)
}

pub(super) fn named(name: &str) -> Result<Vec<&'static Check>> {
    let wanted = name.trim().to_lowercase().replace('_', "-");
    let found: Vec<_> = CHECKS.iter().filter(|c| c.id == wanted || c.group == wanted).collect();
    if found.is_empty() {
        let names = CHECKS.iter().flat_map(|check| [check.id, check.group]);
        let near = names.map(|known| (strsim::damerau_levenshtein(known, &wanted), known)).min();
        match near {
            Some((..=2, known)) => bail!("there is no check {name:?}; did you mean {known:?}?"),
            _ => bail!("there is no check or group {name:?}; see `hwtests list`"),
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(checks: Result<Vec<&Check>>) -> String {
        match checks {
            Ok(checks) => checks.iter().map(|check| check.id).collect::<Vec<_>>().join(" "),
            Err(error) => format!("{error:#}"),
        }
    }

    #[test]
    fn ids_and_groups_select_in_running_order() {
        let names = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let run = |only, skip| ids(select(&names(only), &names(skip)));
        assert_eq!(run("link MAC mac", "max_rate"), "mac link-state mtu");
        assert_eq!(run("vlna", ""), r#"there is no check "vlna"; did you mean "vlan"?"#);
        assert_eq!(run("mac", "filtering"), "--skip leaves no check to run");
        assert_eq!(select(&[], &[]).unwrap().len(), CHECKS.len());
    }

    #[test]
    fn each_id_names_one_check_and_the_manual_has_it() {
        let manual = include_str!("../../../docs/hwtests.md");
        for check in CHECKS {
            assert_eq!(ids(named(check.id)), check.id);
            assert!(manual.contains(&format!("| `{}` |", check.id)), "{}", check.id);
        }
    }

    /// Labs keep these in claims files and compare reports by them.
    #[test]
    fn no_released_id_goes_away() {
        let released = "preflight vf-create vf-table discovery allocate basic-traffic vf-to-vf mac
            mac-zero-swap vlan vlan-isolation vlan-qos qinq guest-vlan spoofchk trust-mac
            promiscuous multicast link-state max-rate mtu announce counters restore rollback
            crash-cleanup parallel-add bystander churn-soak pf-flap-reset kernel-log vfio-settings";
        for id in released.split_whitespace() {
            assert_eq!(ids(named(id)), id);
        }
    }

    #[test]
    fn claims_are_read_as_people_save_them() {
        let read = |text: &str| ids(parse_claims(text.as_bytes()));
        assert_eq!(
            read("\u{feff}# E810\r\n\"QinQ\", mac # new\rlink"),
            "qinq mac link-state max-rate mtu"
        );
        assert!(read("mac\r\nteleport").starts_with("line 2: there is no check or group"));
        assert_eq!(read("# none"), "it names no check");
        assert!(read("m\0a\0c\0").contains("UTF-8"));
        assert_eq!(ids(parse_claims(b"\xff\xfem\0a\0c\0")), "mac");
    }
}
