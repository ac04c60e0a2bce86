//! Fuzz targets for the private parsers. Each returns `Some` if its input was accepted.

use rtnetlink::packet_core::NLA_HEADER_SIZE;

use crate::uevent::subsystem;
use crate::vf::parse_table;
use crate::{Link, wire};

// From linux/rtnetlink.h and linux/if_link.h.
const IFINFOMSG: [u8; 16] = [0; 16];
const IFLA_IFNAME: u16 = 3;
const IFLA_VFINFO_LIST: u16 = 22;
const IFLA_VF_INFO: u16 = 1;

/// Encodes as the kernel does, which lets the length wrap.
pub(crate) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = u16::try_from((NLA_HEADER_SIZE + value.len()) % 0x1_0000).unwrap();
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// A negative code is always an error, and the kernel's reason stays on one line.
pub fn extended_ack(datagram: &[u8]) -> Option<()> {
    let mut explained = None;
    for message in wire::messages(datagram) {
        let code = message.payload().first_chunk().copied().map_or(0, i32::from_ne_bytes);
        let status = wire::status(&message);
        assert_eq!(status.is_err(), code < 0);
        let Err(error) = status else { continue };
        assert!(error.errno().is_none_or(|errno| errno.raw_os_error() == -code));
        assert!(!error.to_string().contains(char::is_control));
        if let crate::Error::Kernel { reason: Some(_), .. } = error {
            explained = Some(());
        }
    }
    explained
}

/// A link is read whatever its attributes hold, and one from a newer kernel changes nothing.
pub fn link_reply(payload: &[u8]) -> Option<()> {
    let (link, vfs) = (Link::parse(payload), parse_table(payload));
    assert_eq!([link.is_some(), vfs.is_some()], [payload.len() >= IFINFOMSG.len(); 2]);
    let (header, attributes) = payload.split_at_checked(IFINFOMSG.len())?;
    let newer = [header, &attribute(0x3fff, attributes), attributes].concat();
    assert_eq!((&Link::parse(&newer), &parse_table(&newer)), (&link, &vfs));
    let link = link?;
    assert!(link.altnames.iter().chain([&link.name]).all(|name| !name.contains('\0')));
    assert!(link.parent.is_none() || link.foreign_parent.is_none());
    Some(())
}

/// A list of one VF's entry, repeated until its length wraps, loses no VF and nothing after it.
pub fn vf_list(entry: &[u8]) -> Option<()> {
    let entry = attribute(IFLA_VF_INFO, entry);
    let reply = |count| {
        let list = attribute(IFLA_VFINFO_LIST, &entry.repeat(count));
        [&IFINFOMSG[..], &list, &attribute(IFLA_IFNAME, b"pf\0")].concat()
    };
    let vf = parse_table(&reply(1)).unwrap()?.pop()?;
    let count = usize::from(u16::MAX) / entry.len() + 1;
    let long = reply(count);
    assert_eq!(parse_table(&long), Some(Some(vec![vf; count])));
    assert_eq!(Link::parse(&long).unwrap().name, "pf");
    Some(())
}

/// Neither a device's path nor a later pair can pass for the subsystem.
pub fn uevent(event: &[u8]) -> Option<()> {
    let path = event.split(|&byte| byte == 0).next()?;
    let framed = [b"add@/", path, b"\0SUBSYSTEM=pci\0", event].concat();
    assert_eq!(subsystem(&framed).as_deref(), Some("pci"));
    let name = subsystem(event)?;
    assert!(String::from_utf8_lossy(event).contains(&format!("SUBSYSTEM={name}")));
    Some(())
}

#[test]
#[cfg_attr(target_endian = "big", ignore = "the seeds are little-endian")]
fn the_seeds_are_accepted() {
    extended_ack(include_bytes!("../../../fuzz/seeds/extended-ack/capped")).unwrap();
    link_reply(include_bytes!("../../../fuzz/seeds/link-reply/vlan")).unwrap();
    vf_list(include_bytes!("../../../fuzz/seeds/vf-list/entry")).unwrap();
    uevent(include_bytes!("../../../fuzz/seeds/uevent/bind")).unwrap();
}
