//! The small languages inside a selector's strings.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

use crate::text::excerpt;

/// A vendor, device or partition key: up to four hex digits, with or without `0x`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct HexId(pub u16);

impl FromStr for HexId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}

impl TryFrom<String> for HexId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let lower = text.trim().to_ascii_lowercase();
        let digits = lower.strip_prefix("0x").unwrap_or(&lower);
        let id = u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'));
        id.map(Self)
            .ok_or_else(|| format!("{:?} is not four hex digits, such as 8086", excerpt(&text)))
    }
}

/// A PF and some or all of its functions: `eth0`, or `eth0#0,2-7`.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Slice<T> {
    pub pf: T,
    indexes: Option<Vec<RangeInclusive<u32>>>,
}

impl<T> Slice<T> {
    pub(super) fn of(pf: T, indexes: &BTreeSet<u32>) -> Self {
        Self { pf, indexes: Some(indexes.iter().map(|&index| index..=index).collect()) }
    }

    /// The highest index that it names.
    pub(super) fn last(&self) -> Option<u32> {
        self.indexes.iter().flatten().map(|range| *range.end()).max()
    }

    pub(super) fn has(&self, index: Option<u32>) -> bool {
        let Some(ranges) = &self.indexes else { return true };
        index.is_some_and(|index| ranges.iter().any(|range| range.contains(&index)))
    }
}

impl<T: FromStr<Err: Display>> FromStr for Slice<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pf, indexes) =
            text.split_once('#').map_or((text, None), |(pf, list)| (pf, Some(list)));
        let pf = pf.trim();
        // No link has such a name; it is a list that lacks its quotes, or a template's blank.
        if pf.is_empty() || pf.contains([' ', ',']) {
            return Err(format!("{:?} is not one PF", excerpt(text)));
        }
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
                .filter(|range| !range.is_empty())
        };
        let indexes = indexes.map(|list| {
            let ranges = list.split(',').map(range).collect::<Option<_>>();
            ranges.ok_or_else(|| {
                format!(
                    "{:?} needs indexes or rising ranges after #, such as #0,2-7",
                    excerpt(text)
                )
            })
        });
        Ok(Self {
            pf: pf.parse().map_err(|error: T::Err| error.to_string())?,
            indexes: indexes.transpose()?,
        })
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Slice<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
