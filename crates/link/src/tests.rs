//! Requests and replies, byte for byte, as linux/if_link.h lays them out.
//!
//! No virtual link has VFs, so a script stands in for the kernel. The numbers are written out, so
//! that a wrong constant in this crate or in its libraries shows here.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fuzz::{self, attribute};
use crate::transport::{EthtoolCommand, Transport};
use crate::{
    Error, Link, LinkChange, Netlink, Result, Vf, VfLinkState, VfSetting, VfStats, VfVlan,
    VlanLink, VlanProtocol, wire,
};

const ERROR: u16 = 2;
const DONE: u16 = 3;
const NEWLINK: u16 = 16;
const GETLINK: u16 = 18;
const SETLINK: u16 = 19;

const REQUEST: u16 = 0x1;
const MULTI: u16 = 0x2;
const ACK: u16 = 0x4;
const DUMP_INTR: u16 = 0x10;
const CAPPED: u16 = 0x100;
const ACK_TLVS: u16 = 0x200;
const CREATE_NEW: u16 = 0x600;

const PF: u32 = 9;

/// Keeps what it is sent, and answers with the next of its datagrams.
#[derive(Debug)]
struct Script {
    sent: Arc<Mutex<Vec<u8>>>,
    datagrams: Mutex<VecDeque<Vec<u8>>>,
}

impl Transport for Script {
    fn send(&self, request: &[u8]) -> Result<()> {
        self.sent.lock().unwrap().extend(request);
        Ok(())
    }

    fn receive(&self, datagram: &mut Vec<u8>) -> Result<()> {
        *datagram = self.datagrams.lock().unwrap().pop_front().ok_or(Error::Reply("no more"))?;
        Ok(())
    }

    fn ethtool(&self, _: &str, _: &mut EthtoolCommand) -> Result<()> {
        Err(crate::Errno::OPNOTSUPP.into())
    }
}

/// What `call` returns when the kernel answers with `datagrams`, and the bytes that it sent.
fn play<T>(datagrams: &[Vec<u8>], call: impl FnOnce(&Netlink) -> Result<T>) -> (T, Vec<u8>) {
    let sent = Arc::default();
    let netlink = Netlink::over(Script {
        sent: Arc::clone(&sent),
        datagrams: Mutex::new(datagrams.to_vec().into()),
    });
    let returned = call(&netlink).unwrap();
    (returned, sent.lock().unwrap().clone())
}

fn sent_by(change: impl FnOnce(&Netlink) -> Result<()>) -> Vec<u8> {
    play(&[message(ERROR, 0, 1, &[0; 20])], change).1
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

fn nest(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind, &attributes.concat())
}

fn message(kind: u16, flags: u16, sequence: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(16 + payload.len()).unwrap().to_ne_bytes();
    [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &words(&[sequence, 0]), payload]
        .concat()
}

/// An `ifinfomsg` with no type and no flags, and then the attributes.
fn ifinfo(index: u32, attributes: &[Vec<u8>]) -> Vec<u8> {
    [words(&[0, index, 0, 0]), attributes.concat()].concat()
}

fn reply(attributes: &[Vec<u8>]) -> [Vec<u8>; 1] {
    [message(NEWLINK, 0, 1, &ifinfo(PF, attributes))]
}

fn vf_mac(vf: u32, mac: [u8; 6]) -> Vec<u8> {
    nest(1, &[words(&[vf]), mac.into(), vec![0; 26]])
}

fn vf_vlan_list(vf: u32, id: u32, qos: u32, protocol: [u8; 2]) -> Vec<u8> {
    attribute(12, &nest(1, &[words(&[vf, id, qos]), protocol.into(), vec![0; 2]]))
}

#[test]
fn each_vf_setting_is_one_request() {
    let mac = [2, 0, 0, 0xab, 0xcd, 0xef];
    let vlan = |protocol| VfSetting::Vlan(VfVlan { id: 100, qos: 5, protocol });
    for (setting, expected) in [
        (VfSetting::Mac(mac), vf_mac(3, mac)),
        (vlan(VlanProtocol::Dot1Q), attribute(2, &words(&[3, 100, 5]))),
        (vlan(VlanProtocol::Dot1Ad), vf_vlan_list(3, 100, 5, [0x88, 0xa8])),
        (VfSetting::Vlan(VfVlan::default()), attribute(2, &words(&[3, 0, 0]))),
        (VfSetting::Rate { min: 10, max: 20 }, attribute(6, &words(&[3, 10, 20]))),
        (VfSetting::SpoofCheck(true), attribute(4, &words(&[3, 1]))),
        (VfSetting::SpoofCheck(false), attribute(4, &words(&[3, 0]))),
        (VfSetting::Trust(true), attribute(9, &words(&[3, 1]))),
        (VfSetting::Trust(false), attribute(9, &words(&[3, 0]))),
        (VfSetting::LinkState(VfLinkState::Auto), attribute(5, &words(&[3, 0]))),
        (VfSetting::LinkState(VfLinkState::Enable), attribute(5, &words(&[3, 1]))),
        (VfSetting::LinkState(VfLinkState::Disable), attribute(5, &words(&[3, 2]))),
    ] {
        let list = attribute(22, &attribute(1, &expected));
        let expected = message(SETLINK, REQUEST | ACK, 1, &ifinfo(PF, &[list]));
        assert_eq!(sent_by(|netlink| netlink.set_vf(PF, 3, setting)), expected, "{setting:?}");
    }
}

/// One entry as `rtnl_fill_vfinfo` lays it out, for a driver that does not report trust.
fn entry(vf: u32, stats: bool) -> Vec<u8> {
    let [.., high, low] = vf.to_be_bytes();
    let counter = |kind| attribute(kind, &(u64::from(kind) + (1 << 40)).to_ne_bytes());
    let parts = [
        vf_mac(vf, [2, 0, 0, 0, high, low]),
        attribute(13, &[0xff; 32]),
        attribute(2, &words(&[vf, vf + 1, 3])),
        attribute(6, &words(&[vf, 10, 20])),
        attribute(3, &words(&[vf, 20])),
        attribute(4, &words(&[vf, 1])),
        attribute(5, &words(&[vf, 2])),
        attribute(7, &words(&[vf, u32::MAX])),
        attribute(9, &words(&[vf, u32::MAX])),
        vf_vlan_list(vf, vf + 1, 3, [0x88, 0xa8]),
        if stats { nest(8, &[0, 1, 2, 3, 4, 5, 7, 8].map(counter)) } else { Vec::new() },
    ];
    nest(1, &parts)
}

/// What [`entry`] says.
fn vf(index: u32, stats: bool) -> Vf {
    const BASE: u64 = 1 << 40;
    let [.., high, low] = index.to_be_bytes();
    Vf {
        index,
        mac: [2, 0, 0, 0, high, low],
        vlan: VfVlan { id: index + 1, qos: 3, protocol: VlanProtocol::Dot1Ad },
        min_tx_rate: 10,
        max_tx_rate: 20,
        spoofchk: Some(true),
        trust: None,
        link_state: VfLinkState::Disable,
        stats: stats.then_some(VfStats {
            rx_packets: BASE,
            tx_packets: BASE + 1,
            rx_bytes: BASE + 2,
            tx_bytes: BASE + 3,
            broadcast: BASE + 4,
            multicast: BASE + 5,
            rx_dropped: BASE + 7,
            tx_dropped: BASE + 8,
        }),
    }
}

#[test]
fn a_vf_list_is_read_whole_even_when_its_length_wraps() {
    for (stats, entry_size, mask) in [(false, 196, 0x9), (true, 296, 0x1)] {
        assert_eq!(entry(0, stats).len(), entry_size);
        for count in [0, 1, 221, 222, 256, 334, 335, 1000] {
            let entries: Vec<_> = (0..count).map(|index| entry(index, stats)).collect();
            let reply = reply(&[nest(22, &entries), attribute(56, b"0000:3b:00.0\0")]);

            let ask = if stats { Netlink::vfs_with_stats } else { Netlink::vfs };
            let (vfs, sent) = play(&reply, |netlink| ask(netlink, PF));
            let request = ifinfo(PF, &[attribute(29, &words(&[mask]))]);
            assert_eq!(sent, message(GETLINK, REQUEST, 1, &request));
            assert_eq!(vfs, Vec::from_iter((0..count).map(|index| vf(index, stats))));

            let (link, _) = play(&reply, |netlink| netlink.link(PF));
            assert_eq!(link.device.as_deref(), Some("0000:3b:00.0"));
        }
    }
}

#[test]
fn what_a_driver_leaves_out_or_garbles_costs_only_itself() {
    let mac = [2, 0, 0, 0, 0, 1];
    let bare = Vf { index: 7, mac, ..Vf::default() };
    for (part, expected) in [
        (attribute(4, &words(&[7, 0])), Vf { spoofchk: Some(false), ..bare.clone() }),
        (attribute(4, &words(&[7, u32::MAX])), bare.clone()),
        (attribute(9, &words(&[7, 0])), Vf { trust: Some(false), ..bare.clone() }),
        (attribute(9, &words(&[7, 1])), Vf { trust: Some(true), ..bare.clone() }),
        (attribute(5, &words(&[7, 1])), Vf { link_state: VfLinkState::Enable, ..bare.clone() }),
        (attribute(5, &words(&[7, 99])), bare.clone()),
        (vf_vlan_list(7, 0, 0, [0, 0]), bare.clone()),
        (attribute(6, &[1]), bare.clone()),
        (attribute(99, b"newer"), bare.clone()),
    ] {
        let nameless = nest(1, std::slice::from_ref(&part));
        let list = nest(22, &[nameless, nest(1, &[part, vf_mac(7, mac)])]);
        assert_eq!(play(&reply(&[list]), |netlink| netlink.vfs(PF)).0, [expected]);
    }
}

#[test]
fn a_link_survives_names_that_are_not_utf8_and_data_that_makes_no_sense() {
    let bond = [attribute(1, b"bond\0"), attribute(2, &attribute(1, b"")), attribute(5, b"?")];
    let attributes = [
        attribute(3, b"eth\xff\0"),
        attribute(20, b"caf\xe9\0"),
        nest(52 | 0x8000, &[attribute(53, b"\xfe\0"), attribute(53, b"alt\0")]),
        attribute(26, b"?"),
        nest(18, &bond),
        attribute(1, &[1; 20]),
        attribute(54, &[2; 6]),
        attribute(4, &words(&[9000])),
        attribute(51, &words(&[0])),
        attribute(10, &words(&[4])),
        attribute(37, &words(&[0])),
        attribute(5, &words(&[6])),
    ];
    let mut payload = ifinfo(PF, &attributes);
    payload[2..4].copy_from_slice(&0x1234u16.to_ne_bytes());
    let expected = Link {
        index: PF,
        link_type: 0x1234,
        name: "eth\u{fffd}".into(),
        alias: "caf\u{fffd}".into(),
        altnames: vec!["\u{fffd}".into(), "alt".into()],
        kind: Some("bond".into()),
        permanent_mac: Some([2; 6]),
        mtu: 9000,
        master: Some(4),
        foreign_parent: Some(6),
        ..Link::default()
    };
    assert_eq!(play(&[message(NEWLINK, 0, 1, &payload)], |netlink| netlink.link(PF)).0, expected);
}

#[test]
fn a_link_change_masks_only_the_flags_that_it_names() {
    let change = LinkChange::new().alias("").name("net1").mtu(1400).mac([2; 6]);
    let attributes = [
        attribute(1, &[2; 6]),
        attribute(4, &words(&[1400])),
        attribute(3, b"net1\0"),
        attribute(20, b"\0"),
    ];
    for (change, flags, mask) in [
        (change, 0, 0),
        (change.up(true).promiscuous(false), 0x1, 0x101),
        (change.up(false).promiscuous(true).all_multicast(true), 0x300, 0x301),
    ] {
        let payload = [words(&[0, PF, flags, mask]), attributes.concat()].concat();
        let expected = message(SETLINK, REQUEST | ACK, 1, &payload);
        assert_eq!(sent_by(|netlink| netlink.set_link(PF, change)), expected);
    }
}

#[test]
fn a_vlan_link_is_read_as_it_is_written() {
    let vlan = VlanLink {
        id: 100,
        protocol: VlanProtocol::Dot1Ad,
        flags: Some(0x4),
        ingress_qos: vec![(1, 2)],
        egress_qos: vec![(3, 4), (5, 6)],
    };
    let data = [
        attribute(1, &100u16.to_ne_bytes()),
        attribute(5, &[0x88, 0xa8]),
        nest(4, &[attribute(1, &words(&[1, 2]))]),
        nest(3, &[attribute(1, &words(&[3, 4])), attribute(1, &words(&[5, 6]))]),
        attribute(2, &words(&[0x4, 0x5])),
    ];
    let attributes = [
        attribute(3, b"v\0"),
        attribute(5, &words(&[PF])),
        nest(18, &[attribute(1, b"vlan\0"), nest(2, &data)]),
    ];
    let expected = message(NEWLINK, REQUEST | ACK | CREATE_NEW, 1, &ifinfo(0, &attributes));
    assert_eq!(sent_by(|netlink| netlink.add_vlan_link("v", PF, &vlan)), expected);
    let (link, _) = play(&reply(&attributes), |netlink| netlink.link(PF));
    assert_eq!((link.parent, link.vlan), (Some(PF), Some(vlan)));
}

#[test]
fn devlink_is_asked_under_the_id_that_its_name_resolves_to() {
    let generic = |family, flags, sequence, command: [u8; 2], attributes: &[Vec<u8>]| {
        message(family, flags, sequence, &[&command[..], &[0; 2], &attributes.concat()].concat())
    };
    let (name, driver) = (attribute(2, b"devlink\0"), attribute(98, b"ice\0"));
    let replies = [
        generic(16, 0, 1, [1, 2], &[name.clone(), attribute(1, &33u16.to_ne_bytes())]),
        generic(33, 0, 2, [51, 1], std::slice::from_ref(&driver)),
    ];
    let requests = [
        generic(16, REQUEST, 1, [3, 2], &[name]),
        generic(
            33,
            REQUEST,
            2,
            [51, 1],
            &[attribute(1, b"pci\0"), attribute(2, b"0000:3b:00.0\0")],
        ),
    ];
    let asked = play(&replies, |netlink| {
        crate::devlink::get(netlink, crate::devlink::DEVLINK_CMD_INFO_GET, "0000:3b:00.0")
    });
    assert_eq!(asked, (driver, requests.concat()));
}

#[test]
fn an_interrupted_dump_is_repeated_and_a_late_reply_is_ignored() {
    let row =
        |flags, sequence, index| message(NEWLINK, MULTI | flags, sequence, &ifinfo(index, &[]));
    let done = |sequence| message(DONE, MULTI, sequence, &[0; 4]);
    let datagrams = [
        [row(DUMP_INTR, 1, 1), done(1)].concat(),
        [row(0, 1, 2), row(0, 2, 3), row(0, 2, 4)].concat(),
        [row(0, 2, 5), done(2)].concat(),
    ];
    let (links, _) = play(&datagrams, Netlink::links);
    assert_eq!(Vec::from_iter(links.iter().map(|link| link.index)), [3, 4, 5]);
}

#[test]
fn the_kernels_reason_follows_a_capped_or_a_whole_request() {
    let request = message(SETLINK, REQUEST, 1, &[0; 24]);
    for (flags, echoed) in [(CAPPED, &request[..16]), (0, &request[..])] {
        let payload = [&(-22i32).to_ne_bytes(), echoed, &attribute(1, b"mtu too\nlarge\0")];
        let datagram = message(ERROR, flags | ACK_TLVS, 1, &payload.concat());
        let error = wire::status(&wire::messages(&datagram).next().unwrap()).unwrap_err();
        assert_eq!(error.to_string(), "Invalid argument (os error 22): mtu too large");
    }
}

/// Bytes that are mostly small, so that they often pass for lengths and kinds.
fn noise() -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![3 => Just(0), 1 => Just(255), 1 => 0..48u8], 0..96)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn noise_never_yields_more_than_it_holds(bytes in noise()) {
        let attributes: usize = wire::attributes(&bytes).map(|a| 4 + a.value().len()).sum();
        let messages: usize = wire::messages(&bytes).map(|m| 16 + m.payload().len()).sum();
        prop_assert!(attributes <= bytes.len() && messages <= bytes.len());
        prop_assert_eq!(Link::parse(&bytes).is_some(), bytes.len() >= 16);
    }

    #[test]
    fn a_refusal_is_one_line_whatever_follows_it(code in -5000..2i32, flags: u16, rest in noise()) {
        let payload = [&i32::to_ne_bytes(code), &rest[..]].concat();
        let explained = fuzz::extended_ack(&message(ERROR, flags, 1, &payload)).is_some();
        prop_assert!(!explained || flags & ACK_TLVS != 0);
    }

    #[test]
    fn noise_in_one_attribute_does_not_reach_the_next(kind in 0..70u16, value in noise()) {
        let payload = ifinfo(PF, &[attribute(kind, &value), attribute(4, &words(&[1400]))]);
        prop_assert_eq!(Link::parse(&payload).unwrap().mtu, 1400);

        let entry = nest(1, &[attribute(kind % 16, &value), vf_mac(7, [2; 6])]);
        let (vfs, _) = play(&reply(&[attribute(22, &entry)]), |netlink| netlink.vfs(PF));
        prop_assert_eq!(Vec::from_iter(vfs.iter().map(|vf| (vf.index, vf.mac))), [(7, [2; 6])]);
    }
}
