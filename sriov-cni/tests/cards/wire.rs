//! rtnetlink's bytes, from the kernel's side. The numbers are those of linux/if_link.h.

use ferrule_link::{Errno, Vf, VfSetting, VfVlan, VlanProtocol};

use crate::card::Mac;

pub(crate) const ADDRESS: u16 = 1;
pub(crate) const NAME: u16 = 3;
pub(crate) const MTU: u16 = 4;
pub(crate) const TXQUEUELEN: u16 = 13;
pub(crate) const VF_LIST: u16 = 22;
pub(crate) const NETNS_FD: u16 = 28;
pub(crate) const EXT_MASK: u16 = 29;
pub(crate) const PERMANENT_ADDRESS: u16 = 54;
pub(crate) const DEVICE: u16 = 56;

const VF_INFO: u16 = 1;
const VF_MAC: u16 = 1;
const VF_VLAN: u16 = 2;
const VF_SPOOFCHK: u16 = 4;
const VF_LINK_STATE: u16 = 5;
const VF_RATE: u16 = 6;
const VF_TRUST: u16 = 9;
const VF_VLAN_LIST: u16 = 12;

/// The 32-bit word number `index`.
pub(crate) fn word(bytes: &[u8], index: usize) -> u32 {
    u32::from_ne_bytes(bytes[4 * index..][..4].try_into().unwrap())
}

pub(crate) fn half(bytes: &[u8], index: usize) -> u16 {
    u16::from_ne_bytes([bytes[2 * index], bytes[2 * index + 1]])
}

pub(crate) fn mac(bytes: &[u8]) -> Mac {
    bytes[..6].try_into().unwrap()
}

pub(crate) fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap().trim_end_matches('\0')
}

pub(crate) fn attributes(mut bytes: &[u8]) -> Vec<(u16, &[u8])> {
    let mut all = Vec::new();
    while !bytes.is_empty() {
        let length = usize::from(half(bytes, 0));
        all.push((half(bytes, 1) & 0x3fff, &bytes[4..length]));
        bytes = &bytes[length.next_multiple_of(4)..];
    }
    all
}

pub(crate) fn put(bytes: &mut Vec<u8>, kind: u16, value: &[u8]) {
    bytes.extend_from_slice(&u16::try_from(value.len() + 4).unwrap().to_ne_bytes());
    bytes.extend_from_slice(&kind.to_ne_bytes());
    bytes.extend_from_slice(value);
    bytes.extend_from_slice(&[0; 3][..value.len().wrapping_neg() % 4]);
}

pub(crate) fn words(words: &[u32]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    words.iter().for_each(|word| bytes.extend_from_slice(&word.to_ne_bytes()));
    bytes
}

/// The datagram that answers `request` with these messages of one kind, or with an error.
pub(crate) fn reply(request: &[u8], outcome: Result<(u16, Vec<Vec<u8>>), Errno>) -> Vec<u8> {
    const ERROR: u16 = 2;
    const DONE: u16 = 3;
    const MULTI: u16 = 2;
    const DUMP: u16 = 0x300;
    const GET: u16 = 2;
    let is_dump = half(request, 2) % 4 == GET && half(request, 3) & DUMP == DUMP;
    let mut datagram = Vec::new();
    let mut add = |kind: u16, payload: &[u8]| {
        datagram.extend_from_slice(&u32::try_from(16 + payload.len()).unwrap().to_ne_bytes());
        datagram.extend_from_slice(&kind.to_ne_bytes());
        datagram.extend_from_slice(&if is_dump { MULTI } else { 0 }.to_ne_bytes());
        datagram.extend_from_slice(&request[8..16]);
        datagram.extend_from_slice(payload);
    };
    let code = outcome.as_ref().map_or_else(|errno| -errno.raw_os_error(), |_| 0);
    outcome.iter().for_each(|(kind, all)| all.iter().for_each(|payload| add(*kind, payload)));
    add(if is_dump { DONE } else { ERROR }, &code.to_ne_bytes());
    datagram
}

/// The value of a VF list. `rtnl_fill_vfinfo` gives -1 for what the driver does not say.
pub(crate) fn vf_list(vf: Option<Vf>) -> Vec<u8> {
    let (mut list, mut entry, mut tags) = (Vec::new(), Vec::new(), Vec::new());
    let Some(vf) = vf else { return list };
    let switch = |value: Option<bool>| words(&[0, value.map_or(u32::MAX, u32::from)]);
    let tag = words(&[0, vf.vlan.id, vf.vlan.qos]);
    put(&mut tags, 1, &[&tag[..], &vf.vlan.protocol.ether_type().to_be_bytes(), &[0; 2]].concat());
    put(&mut entry, VF_MAC, &[&[0; 4][..], &vf.mac, &[0; 26]].concat());
    put(&mut entry, VF_VLAN, &tag);
    put(&mut entry, VF_VLAN_LIST, &tags);
    put(&mut entry, VF_RATE, &words(&[0, vf.min_tx_rate, vf.max_tx_rate]));
    put(&mut entry, VF_SPOOFCHK, &switch(vf.spoofchk));
    put(&mut entry, VF_TRUST, &switch(vf.trust));
    put(&mut entry, VF_LINK_STATE, &words(&[0, vf.link_state as u32]));
    put(&mut list, VF_INFO, &entry);
    list
}

/// The one setting in a request's VF list.
pub(crate) fn vf_setting(list: &[u8]) -> VfSetting {
    let (kind, value) = attributes(attributes(list)[0].1)[0];
    let vlan =
        |tag, protocol| VfSetting::Vlan(VfVlan { id: word(tag, 1), qos: word(tag, 2), protocol });
    match kind {
        VF_MAC => VfSetting::Mac(mac(&value[4..])),
        VF_VLAN => vlan(value, VlanProtocol::Dot1Q),
        VF_VLAN_LIST => vlan(attributes(value)[0].1, VlanProtocol::Dot1Ad),
        VF_RATE => VfSetting::Rate { min: word(value, 1), max: word(value, 2) },
        VF_SPOOFCHK => VfSetting::SpoofCheck(word(value, 1) != 0),
        VF_TRUST => VfSetting::Trust(word(value, 1) != 0),
        VF_LINK_STATE => VfSetting::LinkState(word(value, 1).into()),
        _ => panic!("the model has no VF setting {kind}"),
    }
}
