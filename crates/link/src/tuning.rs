//! The attributes that ethtool sets. Numbers and layouts are those of linux/ethtool.h, in words
//! after the command's number.

use crate::transport::ETHTOOL_WORDS;
use crate::{Errno, Netlink, Result};

/// The command that reads it, and its length. The next command writes it.
const PLAIN: [(&str, u32, usize); 5] = [
    ("msglvl", 0x07, 1),
    ("coalesce", 0x0e, 22),
    ("rings", 0x10, 8),
    ("priv-flags", 0x27, 1),
    ("channels", 0x3c, 8),
];
const ADAPTIVE_COALESCING: [usize; 2] = [9, 10];

const GET_FEATURES: u32 = 0x3a;
const SET_FEATURES: u32 = 0x3b;
const FEATURE_BLOCKS: u32 = 2;

const COUNT_RULES: u32 = 0x2e;
const LIST_RULES: u32 = 0x30;
const DELETE_RULE: u32 = 0x31;
const RULE_LOCATION: usize = 43;
const RULE_COUNT: usize = 45;

const GET_RSS: u32 = 0x46;
const SET_RSS: u32 = 0x47;
const RSS_HEADER: usize = 5;

/// Leaves out what the driver lacks, which drivers say with many different errors.
pub(crate) fn read(netlink: &Netlink, link: &str) -> impl Iterator<Item = (String, Vec<u32>)> {
    let plain = PLAIN.map(|(name, get, length)| {
        (name, netlink.ethtool(link, get, &[]).map(|it| it[..length].into()))
    });
    // Of each block, the features that can be changed and those that were asked for.
    let features = netlink.ethtool(link, GET_FEATURES, &[FEATURE_BLOCKS]);
    let features = features.map(|it| vec![it[1], it[2] & it[1], it[5], it[6] & it[5]]);
    let others =
        [("features", features), ("rules", rules(netlink, link)), ("rss", rss(netlink, link))];
    plain.into_iter().chain(others).filter_map(|(name, value)| Some((name.into(), value.ok()?)))
}

pub(crate) fn write(netlink: &Netlink, link: &str, name: &str, value: &[u32]) -> Result<()> {
    let send = |command, words: &[u32]| netlink.ethtool(link, command, words).map(drop);
    match (name, value) {
        ("features", _) => send(SET_FEATURES, &[&[FEATURE_BLOCKS], value].concat()),
        ("rules", kept) => {
            let mut added = rules(netlink, link)?.into_iter().filter(|rule| !kept.contains(rule));
            added.try_for_each(|rule| send(DELETE_RULE, &with_word(RULE_LOCATION, rule)))
        }
        ("rss", [entries, key_bytes, saved @ ..])
            if rss_words(*entries, *key_bytes) == Some(saved.len()) =>
        {
            // A table of no length asks for the default one. Only that follows the number of channels.
            send(SET_RSS, &[&[0, 0, *key_bytes, 0, 0], &saved[*entries as usize..]].concat())?;
            if rss(netlink, link)? == value {
                return Ok(());
            }
            send(SET_RSS, &[&[0, *entries, *key_bytes, 0, 0], saved].concat())
        }
        _ => {
            let (_, get, length) =
                PLAIN.into_iter().find(|it| it.0 == name).ok_or(Errno::OPNOTSUPP)?;
            // Intel's drivers change no interval while adaptive mode is on.
            if name == "coalesce" && value.len() == length {
                let mut fixed = value.to_vec();
                ADAPTIVE_COALESCING.into_iter().for_each(|at| fixed[at] = 0);
                let _ = send(get + 1, &fixed);
            }
            send(get + 1, value)
        }
    }
}

/// The locations of the flow steering rules.
fn rules(netlink: &Netlink, link: &str) -> Result<Vec<u32>> {
    let count = netlink.ethtool(link, COUNT_RULES, &[])?[RULE_COUNT];
    if !fits(RULE_COUNT + 1, count) {
        return Err(Errno::MSGSIZE.into());
    }
    let list = netlink.ethtool(link, LIST_RULES, &with_word(RULE_COUNT, count))?;
    Ok(list[RULE_COUNT + 1..][..count.min(list[RULE_COUNT]) as usize].into())
}

/// The table's length, the key's length in bytes, the table and the key.
fn rss(netlink: &Netlink, link: &str) -> Result<Vec<u32>> {
    let sizes = netlink.ethtool(link, GET_RSS, &[])?;
    let (entries, key_bytes) = (sizes[1], sizes[2]);
    let words = rss_words(entries, key_bytes).ok_or(Errno::MSGSIZE)?;
    let answer = netlink.ethtool(link, GET_RSS, &[0, entries, key_bytes])?;
    Ok([&[entries, key_bytes], &answer[RSS_HEADER..][..words]].concat())
}

fn rss_words(entries: u32, key_bytes: u32) -> Option<usize> {
    let words = entries.saturating_add(key_bytes.div_ceil(4));
    fits(RSS_HEADER, words).then_some(words as usize)
}

/// The kernel reads and writes as many words as a command says that it has.
fn fits(header: usize, words: u32) -> bool {
    (words as usize) < ETHTOOL_WORDS - header
}

fn with_word(index: usize, word: u32) -> Vec<u32> {
    [vec![0; index], vec![word]].concat()
}
