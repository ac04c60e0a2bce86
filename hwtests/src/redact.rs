//! Removes what identifies a lab's machines from a report and its captures.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use anyhow::Result;
use ferrule_cni::Mac;
use serde_json::Value;

use crate::report::{CheckResult, Finding, Report};
use crate::wire::pcap::Captures;
use crate::wire::{is_own_mac, own_mac};

const REMOVED: &str = "[redacted]";
/// Above the numbers of the addresses that the checks use.
const FIRST_ALIAS: u32 = 0xff_0001;
/// The keys whose values the suite chooses. A host may well be named `link` or `hardware`.
const FIXED: [&str; 12] = [
    "id",
    "group",
    "proves",
    "verdict",
    "stage",
    "outcome",
    "platform",
    "captures",
    "claims",
    "not_selected",
    "check",
    "options",
];

/// A report's result depends on the texts that start with these.
const MARKERS: [&str; 5] = [
    Finding::LEFT_OUT,
    Finding::CUT_OFF,
    Finding::REST,
    Finding::GOES_ON,
    CheckResult::CLAIMED_BUT,
];

/// Gives each real MAC one alias in all files, so that the evidence can still be followed.
#[derive(Default)]
pub(crate) struct Redactor {
    aliases: HashMap<Mac, Mac>,
    /// In lower case, the longest first.
    secrets: Vec<String>,
}

impl Redactor {
    pub(crate) fn captures(&mut self, captures: &mut Captures) {
        for packet in captures.values_mut().flatten() {
            packet.disguise(|mac| self.alias(mac));
        }
    }

    pub(crate) fn report(&mut self, mut report: Report) -> Result<Report> {
        let rig = &mut report.rig;
        let hosts = [&rig.host, &rig.peer_host].into_iter().flatten();
        let names = hosts.flat_map(|host| [host.as_str(), host.split('.').next().unwrap_or(host)]);
        let secrets = names.chain(rig.serial_number.as_deref()).chain([&*rig.kernel_command_line]);
        self.secrets = secrets.filter(|it| !it.is_empty()).map(str::to_ascii_lowercase).collect();
        self.secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        report.redacted = true;

        let mut value = serde_json::to_value(&report)?;
        // The first pass learns the MACs, so that the second knows them also as bare digits.
        self.walk(&mut value.clone());
        self.walk(&mut value);
        let mut clean: Report = serde_json::from_value(value)?;
        clean.waive_as(&report);
        Ok(clean)
    }

    fn walk(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(item)),
            Value::Object(fields) => {
                for (key, mut field) in std::mem::take(fields) {
                    if !FIXED.contains(&&*key) {
                        self.walk(&mut field);
                    }
                    // The programs are listed by their paths.
                    fields.insert(if key.contains('/') { self.text(&key) } else { key }, field);
                }
            }
            _ => {}
        }
    }

    fn text(&mut self, text: &str) -> String {
        let lower = text.to_ascii_lowercase();
        let marker = MARKERS.into_iter().find(|it| text.starts_with(it)).unwrap_or_default();
        let (mut clean, mut at, mut in_word) = (marker.to_owned(), marker.len(), false);
        while let Some(next) = text[at..].chars().next() {
            let found = if in_word { None } else { self.replacement(&lower[at..]) };
            in_word = found.is_none() && next.is_ascii_alphanumeric();
            let (length, new) = found.unwrap_or((next.len_utf8(), next.into()));
            clean += &new;
            at += length;
        }
        clean
    }

    /// How much of the start of `text` must go, and what takes its place.
    fn replacement(&mut self, text: &str) -> Option<(usize, String)> {
        let ends_word = |at: usize| !text[at..].starts_with(|c: char| c.is_ascii_alphanumeric());
        let run = |from: usize, also: &str| {
            let rest = &text[from..];
            let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !also.contains(c));
            from + rest[..end.unwrap_or(rest.len())].trim_end_matches(['.', '-', ':']).len()
        };
        if let Some(secret) =
            self.secrets.iter().find(|it| text.starts_with(*it) && ends_word(it.len()))
        {
            // A host name takes its domain with it.
            let has_domain = text[secret.len()..].starts_with('.');
            let end = if has_domain { run(secret.len(), ".-") } else { secret.len() };
            return Some((end, REMOVED.into()));
        }
        // An IPv6 address that is made from a MAC.
        let address = &text[..run(0, ":")];
        if address.starts_with("fe80::") && address.contains("ff:fe") {
            return Some((address.len(), format!("fe80::{REMOVED}")));
        }
        if address.contains("ff:fe") && address.parse::<Ipv6Addr>().is_ok() {
            return Some((address.len(), REMOVED.into()));
        }
        // The kernel's dump of a frame, and a GUID as RDMA's tools print it.
        for (separator, width, least) in [(" ", 2, 6), (":", 4, 4)] {
            let length = groups(text, separator, width);
            if length + 1 >= least * (width + 1) {
                return Some((length, REMOVED.into()));
            }
        }
        let word = &text[..run(0, "")];
        // udev names a link after its MAC.
        if let Some(mac) = word.strip_prefix("enx").and_then(|digits| digits.parse().ok()) {
            return Some((word.len(), format!("enx{}", self.alias(mac)).replace(':', "")));
        }
        if let Some(alias) = word.parse().ok().and_then(|mac: Mac| self.aliases.get(&mac)) {
            return Some((word.len(), alias.to_string()));
        }
        // A switch prints a MAC in fours, with dots between.
        let spellings = [(":", 2), ("-", 2), (".", 4)].into_iter();
        let length = spellings.map(|(separator, width)| groups(text, separator, width)).max()?;
        match text[..length].parse::<Mac>() {
            Ok(mac) if self.alias(mac) != mac => Some((length, self.alias(mac).to_string())),
            Ok(mac) => Some((length, mac.to_string())),
            // A GUID or a device serial number has a MAC inside.
            Err(_) => (length >= "00:00:00:00:00:00:00".len()).then(|| (length, REMOVED.into())),
        }
    }

    fn alias(&mut self, mac: Mac) -> Mac {
        if mac.is_zero() || mac.is_multicast() || is_own_mac(mac) {
            return mac;
        }
        let number = FIRST_ALIAS + u32::try_from(self.aliases.len()).unwrap_or(0);
        *self.aliases.entry(mac).or_insert(own_mac(number))
    }
}

/// The length of the groups of `width` hexadecimal digits that `text` starts with.
fn groups(text: &str, separator: &str, width: usize) -> usize {
    let is_group = |part: &[u8]| {
        part.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count() == width
            && part[..width].iter().all(u8::is_ascii_hexdigit)
    };
    let (mut length, mut rest) = (0, Some(text));
    while let Some(part) = rest.filter(|part| is_group(part.as_bytes())) {
        length = text.len() - part.len() + width;
        rest = part[width..].strip_prefix(separator);
    }
    length
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn redactor() -> Redactor {
        Redactor { secrets: vec!["rack7".into()], ..Redactor::default() }
    }

    #[test]
    fn each_spelling_goes_and_what_identifies_nothing_stays() {
        let mut redactor = redactor();
        for (text, expected) in [
            ("from 3C:FD:FE:A1:B2:C3, untagged", "from 02:68:77:ff:00:01, untagged"),
            ("MAC:3c-fd-fe-a1-b2-c3.", "MAC:02:68:77:ff:00:01."),
            ("3cfd.fea1.b2c3 3cfdfea1b2c3", "02:68:77:ff:00:01 02:68:77:ff:00:01"),
            ("altnames is [enx3cfdfea1b2c4]", "altnames is [enx026877ff0002]"),
            ("fe80::3efd:feff:fea1:b2c3: taken", "fe80::[redacted]: taken"),
            ("GUID 3c:fd:fe:03:00:a1:b2:c3", "GUID [redacted]"),
            ("guid 3cfd:fe03:00a1:b2c3", "guid [redacted]"),
            ("SRC=fe80:0000:0000:0000:3efd:feff:fea1:b2c3 ", "SRC=[redacted] "),
            ("at 2001:db8::3efd:feff:fea1:b2c3", "at [redacted]"),
            ("header: 00000000: ff ff 3c fd fe a1 b2 c3 08 06", "header: 00000000: [redacted]"),
            ("on RACK7. é rack7.lab.example/x rack70", "on [redacted]. é [redacted]/x rack70"),
        ] {
            assert_eq!(redactor.text(text), expected);
        }
        let harmless = "0000:01:10.0 2001:2::402 03:04:05Z 02:68:77:00:00:0a ff:ff:ff:ff:ff:ff";
        assert_eq!(redactor.text(harmless), harmless);
    }

    #[test]
    fn the_result_stays_as_it_was() {
        let mut report: Report =
            serde_json::from_str(include_str!("../tests/report-v1-waived.json")).unwrap();
        report.rig.host = Some("rig.lab.example".into());
        report.waivers[0].only = Some("from 3c:fd:fe".into());
        let evidence = &mut report.checks[1].evidence;
        evidence.iter_mut().for_each(|it| it.observed = "from 3c:fd:fe:a1:b2:c3".into());
        let mut cut_off = report.clone();
        cut_off.checks[1].evidence[0].claim = Finding::CUT_OFF.into();
        for (report, green) in [(report, true), (cut_off, false)] {
            assert_eq!(report.is_green(), green);
            assert_eq!(Redactor::default().report(report).unwrap().is_green(), green);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_mac_goes_from_any_text(before in "[ -~é→]{0,12}", after in "[ -~é→]{0,12}", end: [u8; 3]) {
            let mac = Mac([0x3c, 0xfd, 0xfe, end[0], end[1], end[2]]).to_string();
            let clean = redactor().text(&format!("{before} {mac} {after}"));
            prop_assert!(!clean.contains(&mac), "{}", clean);
        }
    }
}
