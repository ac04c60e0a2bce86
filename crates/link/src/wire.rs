//! Netlink framing. Nothing here panics or fails on malformed bytes: it stops.
//!
//! An extended acknowledgement is read by hand, because netlink-packet-core does not decode it.

use std::num::NonZero;

use rtnetlink::packet_core::{
    ErrorBuffer, NLM_F_ACK_TLVS, NLM_F_CAPPED, NLMSG_ERROR, NetlinkBuffer, NlaBuffer, NlasIterator,
};
use rustix::io::Errno;

use crate::{Error, Result};

// From linux/netlink.h and linux/err.h.
const MESSAGE_HEADER: usize = 16;
const NLMSGERR_ATTR_MSG: u16 = 1;
const LOWEST_ERROR: i32 = -4095;

pub(crate) type Message<'a> = NetlinkBuffer<&'a [u8]>;
pub(crate) type Attribute<'a> = NlaBuffer<&'a [u8]>;

pub(crate) fn messages(mut datagram: &[u8]) -> impl Iterator<Item = Message<'_>> {
    std::iter::from_fn(move || {
        let message = Message::new_checked(datagram).ok()?;
        datagram = after(datagram, message.length() as usize);
        Some(message)
    })
}

pub(crate) fn attributes(bytes: &[u8]) -> impl Iterator<Item = Attribute<'_>> {
    NlasIterator::new(bytes).flatten()
}

/// The attributes of one kind.
pub(crate) fn each(bytes: &[u8], kind: u16) -> impl Iterator<Item = Attribute<'_>> {
    attributes(bytes).filter(move |attribute| attribute.kind() == kind)
}

/// The text of the first attribute of this kind.
pub(crate) fn text_of(bytes: &[u8], kind: u16) -> Option<String> {
    each(bytes, kind).next().map(|attribute| text(attribute.value()))
}

/// A C string. Link names are bytes to the kernel, so they need not be UTF-8.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// What follows the first `length` bytes and their padding.
pub(crate) fn after(bytes: &[u8], length: usize) -> &[u8] {
    bytes.get(length.next_multiple_of(4)..).unwrap_or_default()
}

/// The outcome that an `NLMSG_ERROR` or `NLMSG_DONE` carries.
pub(crate) fn status(message: &Message) -> Result<()> {
    let Ok(outcome) = ErrorBuffer::new_checked(message.payload()) else { return Ok(()) };
    match outcome.code().map_or(0, NonZero::get) {
        0.. => Ok(()),
        code @ LOWEST_ERROR..0 => Err(Error::Kernel {
            errno: Errno::from_raw_os_error(-code),
            reason: reason(message, outcome.payload()),
        }),
        _ => Err(Error::Reply("an error number is out of range")),
    }
}

/// The kernel's words, from what follows the error number in `message`.
fn reason(message: &Message, rest: &[u8]) -> Option<String> {
    if message.flags() & NLM_F_ACK_TLVS == 0 {
        return None;
    }
    // An error echoes the request, or only its header when capped, before its attributes.
    let echoed = match (message.message_type(), message.flags() & NLM_F_CAPPED) {
        (NLMSG_ERROR, 0) => Message::new_checked(rest).ok()?.length() as usize,
        (NLMSG_ERROR, _) => MESSAGE_HEADER,
        _ => 0,
    };
    let text = text_of(after(rest, echoed), NLMSGERR_ATTR_MSG)?;
    Some(text.trim().replace(char::is_control, " "))
}
