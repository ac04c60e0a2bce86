//! Makes the requests of the kubelet's plugin watcher acceptable to `h2`.
//!
//! The watcher sends the socket's path as `:authority`. That is no host name, so `h2` resets the
//! stream before any service sees it, and offers no way to allow it. A [`Connection`] therefore
//! replaces the value in each `HEADERS` frame on its way in (RFC 9113 section 6.2, RFC 7541).

use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tonic::transport::server::Connected;

const PREFACE: usize = 24;
const FRAME_HEADER: usize = 9;
/// Four times what the server lets a client send.
const MAX_FRAME: usize = 64 << 10;
const HEADERS: u8 = 0x01;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;
/// The place of `:authority` in HPACK's static table.
const AUTHORITY: usize = 1;
/// A string of one letter. Being no longer than what it replaces, it cannot make the server evict
/// an entry from its HPACK table that the client still refers to.
const REPLACEMENT: [u8; 2] = [1, b'k'];

pub(crate) struct Connection {
    stream: UnixStream,
    inbound: Inbound,
}

/// What the client has sent and the server has not read yet.
struct Inbound {
    bytes: Vec<u8>,
    /// How many more bytes, present or to come, may pass before the next frame begins.
    cleared: usize,
}

impl Connection {
    pub(crate) fn new(stream: UnixStream) -> Self {
        Self { stream, inbound: Inbound { bytes: Vec::new(), cleared: PREFACE } }
    }
}

impl Inbound {
    /// Moves bytes to `out`. False if more must arrive first.
    fn pass(&mut self, out: &mut ReadBuf<'_>) -> io::Result<bool> {
        if self.cleared == 0 {
            let Some(&[a, b, c, kind, flags, ..]) = self.bytes.first_chunk::<FRAME_HEADER>() else {
                return Ok(false);
            };
            let mut end = FRAME_HEADER + u32::from_be_bytes([0, a, b, c]) as usize;
            if end > MAX_FRAME {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "oversized HTTP/2 frame"));
            }
            if kind == HEADERS {
                let Some(frame) = self.bytes.get(..end) else { return Ok(false) };
                if let Some(value) =
                    authority(frame, flags).filter(|value| value.len() >= REPLACEMENT.len())
                {
                    end -= value.len() - REPLACEMENT.len();
                    self.bytes.splice(value, REPLACEMENT);
                    let length = (end - FRAME_HEADER).to_be_bytes();
                    self.bytes[..3].copy_from_slice(&length[length.len() - 3..]);
                }
            }
            self.cleared = end;
        }
        let count = self.cleared.min(self.bytes.len()).min(out.remaining());
        out.put_slice(self.bytes.drain(..count).as_slice());
        self.cleared -= count;
        Ok(count > 0 || out.remaining() == 0)
    }
}

/// Where a `HEADERS` frame spells out a value for `:authority`. Later requests only refer to it.
pub(crate) fn authority(frame: &[u8], flags: u8) -> Option<Range<usize>> {
    let (mut at, mut block) = (FRAME_HEADER, frame);
    if flags & PADDED != 0 {
        block = &frame[..frame.len().checked_sub(usize::from(*frame.get(at)?))?];
        at += 1;
    }
    if flags & PRIORITY != 0 {
        at += 5;
    }
    loop {
        let (bits, has_value) = match block.get(at)? {
            0x80.. => (7, false), // An indexed field.
            0x40.. => (6, true),  // A literal that enters the table.
            0x20.. => (5, false), // A new size for the table.
            _ => (4, true),       // A literal that does not.
        };
        let name = integer(block, &mut at, bits)?;
        if has_value {
            if name == 0 {
                string(block, &mut at)?;
            }
            let value = string(block, &mut at)?;
            if name == AUTHORITY {
                return Some(value);
            }
        }
    }
}

/// Reads an integer that starts in the low `bits` of a byte.
fn integer(block: &[u8], at: &mut usize, bits: u32) -> Option<usize> {
    let mut next = || block.get(*at).map(|&byte| usize::from(byte)).inspect(|_| *at += 1);
    let mask = (1 << bits) - 1;
    let mut value = next()? & mask;
    if value < mask {
        return Some(value);
    }
    for shift in [0, 7, 14] {
        let byte = next()?;
        value += (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// Skips a string, and says where it was, its length included.
fn string(block: &[u8], at: &mut usize) -> Option<Range<usize>> {
    let start = *at;
    let length = integer(block, at, 7)?;
    *at += length;
    (*at <= block.len()).then_some(start..*at)
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while !self.inbound.pass(out)? {
            let mut space = [0; 4096];
            let mut chunk = ReadBuf::new(&mut space);
            ready!(Pin::new(&mut self.stream).poll_read(cx, &mut chunk))?;
            if chunk.filled().is_empty() {
                break;
            }
            self.inbound.bytes.extend(chunk.filled());
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl Connected for Connection {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
        [&length[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
    }

    /// How many bytes the server asks for, and how many arrive if it must wait.
    fn paces() -> impl Strategy<Value = Vec<(usize, usize)>> {
        vec((1..40_usize, prop_oneof![1..12_usize, 1..400_usize]), 1..20)
    }

    /// Passes frames through in pieces of these sizes, over and over.
    fn filter(paces: &[(usize, usize)], mut sent: &[u8]) -> Vec<u8> {
        let (mut inbound, mut received) = (Inbound { bytes: Vec::new(), cleared: 0 }, Vec::new());
        for &(asked, arriving) in paces.iter().cycle() {
            let mut space = vec![0; asked];
            let mut out = ReadBuf::new(&mut space);
            match inbound.pass(&mut out) {
                Ok(true) => received.extend(out.filled()),
                Ok(false) if !sent.is_empty() => {
                    inbound.bytes.extend(sent.split_off(..arriving.min(sent.len())).unwrap())
                }
                _ => break,
            }
        }
        received
    }

    /// Mostly bytes that start a field, a long integer or a short string.
    fn header_byte() -> impl Strategy<Value = u8> {
        (0..5_usize, any::<u8>()).prop_map(|(kind, byte)| [0x41, 0x7f, 0xff, byte % 6, byte][kind])
    }

    fn requests(authority: &[u8]) -> Vec<u8> {
        // A new table size, :method, :path, a field with a new name, :authority, and one more.
        let block =
            [b"\x3f\xe1\x1f\x83\x44\x02/a\x00\x01\x41\x01\x41\x41", authority, b"\x40\x02te\x01x"]
                .concat();
        let padded = [b"\x02\0\0\0\0\x10", &block[..], b"\0\0"].concat();
        [
            frame(HEADERS, 4, &block),
            frame(0, 0, b"\x41\x03a/b"),
            frame(HEADERS, 4, b"\x83\xbf"),
            frame(HEADERS, PADDED | PRIORITY, &padded),
        ]
        .concat()
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(200))]

        #[test]
        fn only_the_authority_changes_however_the_bytes_arrive(paces in paces()) {
            let path = [&[0xff, 3][..], &[0xaa; 130]].concat();
            prop_assert_eq!(filter(&paces, &requests(&path)), requests(&REPLACEMENT));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(20_000))]

        #[test]
        fn any_header_block_comes_out_as_one_frame_that_is_no_longer(
            block in vec(header_byte(), 0..16),
            flags: u8,
            pace in (1..40_usize, 1..30_usize),
        ) {
            let sent = frame(HEADERS, flags, &block);
            let received = filter(&[pace], &sent);
            prop_assert!(received.len() <= sent.len());
            prop_assert_eq!(&received, &frame(HEADERS, flags, &received[FRAME_HEADER..]));
        }
    }
}
