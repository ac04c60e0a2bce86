//! Netlink framing (`linux/netlink.h`). Nothing here panics or fails on malformed bytes: it stops.

use rtnetlink::packet_core::{NLA_TYPE_MASK, NLM_F_ACK_TLVS, NLM_F_CAPPED, NLMSG_ERROR};
use rustix::io::Errno;

use crate::{Error, Result};

const MESSAGE_HEADER: usize = 16;
pub(crate) const ATTRIBUTE_HEADER: usize = 4;
const NLMSGERR_ATTR_MSG: u16 = 1;
const MAX_ERRNO: i32 = 4095;

pub(crate) fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

pub(crate) fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    array(bytes, at).map(u16::from_ne_bytes)
}

pub(crate) fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    array(bytes, at).map(u32::from_ne_bytes)
}

/// A C string. Link names are bytes to the kernel, so they need not be UTF-8.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

fn after(bytes: &[u8], length: usize) -> &[u8] {
    bytes.get(length.next_multiple_of(4)..).unwrap_or_default()
}

/// One message of a datagram.
pub(crate) struct Message<'a> {
    pub kind: u16,
    pub flags: u16,
    pub sequence: u32,
    pub payload: &'a [u8],
}

impl Message<'_> {
    /// The outcome that an `NLMSG_ERROR` or `NLMSG_DONE` carries, with its extended acknowledgement.
    pub(crate) fn status(&self) -> Result<()> {
        let code = array(self.payload, 0).map_or(0, i32::from_ne_bytes);
        if code >= 0 {
            return Ok(());
        }
        if code < -MAX_ERRNO {
            return Err(Error::Reply("an error number is out of range"));
        }
        // An error echoes the request, or only its header when capped, before its attributes.
        let echoed = match (self.kind, self.flags & NLM_F_CAPPED) {
            (NLMSG_ERROR, 0) => {
                u32_at(self.payload, 4).map_or(0, |n| self.payload.len().min(n as usize))
            }
            (NLMSG_ERROR, _) => MESSAGE_HEADER,
            _ => 0,
        };
        let reason = Attributes(after(self.payload, 4 + echoed))
            .find(|&(kind, _)| self.flags & NLM_F_ACK_TLVS != 0 && kind == NLMSGERR_ATTR_MSG)
            .map(|(_, value)| text(value).trim().replace(char::is_control, " "));
        Err(Error::Kernel { errno: Errno::from_raw_os_error(-code), reason })
    }
}

pub(crate) fn messages(mut datagram: &[u8]) -> impl Iterator<Item = Message<'_>> {
    std::iter::from_fn(move || {
        let length = u32_at(datagram, 0)? as usize;
        let message = Message {
            kind: u16_at(datagram, 4)?,
            flags: u16_at(datagram, 6)?,
            sequence: u32_at(datagram, 8)?,
            payload: datagram.get(MESSAGE_HEADER..length)?,
        };
        datagram = after(datagram, length);
        Some(message)
    })
}

/// The attributes in the bytes that are left, as kind and value.
#[derive(Clone)]
pub(crate) struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    pub(crate) fn get(mut self, wanted: u16) -> Option<&'a [u8]> {
        self.find(|&(kind, _)| kind == wanted).map(|(_, value)| value)
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = (u16, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let length = usize::from(u16_at(self.0, 0)?);
        let attribute = (u16_at(self.0, 2)? & NLA_TYPE_MASK, self.0.get(ATTRIBUTE_HEADER..length)?);
        self.0 = after(self.0, length);
        Some(attribute)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::attribute;

    #[test]
    fn the_kernels_reason_follows_a_capped_or_a_whole_request() {
        for (flags, echoed) in [(NLM_F_CAPPED, 16), (0, 40)] {
            let mut payload = [(-22i32).to_ne_bytes(), 40u32.to_ne_bytes()].concat();
            payload.resize(4 + echoed, 0);
            payload.extend(attribute(NLMSGERR_ATTR_MSG, b"mtu too\nlarge\0"));
            let message = Message {
                kind: NLMSG_ERROR,
                flags: flags | NLM_F_ACK_TLVS,
                sequence: 1,
                payload: &payload,
            };
            assert_eq!(
                message.status().unwrap_err().to_string(),
                "Invalid argument (os error 22): mtu too large"
            );
        }
    }

    #[test]
    fn random_bytes_never_yield_more_than_they_hold() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let pick = |rng: &mut fastrand::Rng| [0, 0, 0, 255, rng.u8(..48)][rng.usize(..5)];
            let bytes: Vec<u8> = (0..rng.usize(..96)).map(|_| pick(&mut rng)).collect();
            assert!(
                Attributes(&bytes).map(|(_, value)| 4 + value.len()).sum::<usize>() <= bytes.len()
            );
            assert!(messages(&bytes).map(|m| 16 + m.payload.len()).sum::<usize>() <= bytes.len());
            let message =
                Message { kind: NLMSG_ERROR, flags: rng.u16(..), sequence: 0, payload: &bytes };
            assert!(message.status().err().is_none_or(|error| !error.to_string().contains('\n')));
            assert_eq!(crate::Link::parse(&bytes).is_some(), bytes.len() >= 16);
        }
    }
}
