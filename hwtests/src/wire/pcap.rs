//! The classic pcap format, which Wireshark and tcpdump read.

use std::collections::BTreeMap;

use super::frame::Packet;

/// Frames by the path of their file, from a report's folder.
pub(crate) type Captures = BTreeMap<String, Vec<Packet>>;

const MICROSECOND_MAGIC: u32 = 0xa1b2_c3d4;
/// Major 2 and minor 4, as two little-endian halves.
const VERSION: u32 = 0x0004_0002;
const SNAP_LENGTH: u32 = 65535;
const ETHERNET: u32 = 1;

/// A file of these packets, in order of time.
pub(crate) fn encode(mut packets: Vec<Packet>) -> Vec<u8> {
    packets.sort_by_key(|packet| packet.time);
    let header = [MICROSECOND_MAGIC, VERSION, 0, 0, SNAP_LENGTH, ETHERNET];
    let mut file = header.map(u32::to_le_bytes).concat();
    for Packet { time, bytes, length } in packets {
        let record =
            [time.as_secs(), time.subsec_micros().into(), bytes.len() as u64, length as u64];
        file.extend(
            record.map(|word| u32::try_from(word).unwrap_or(u32::MAX).to_le_bytes()).concat(),
        );
        file.extend(bytes);
    }
    file
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_cut_frame_keeps_its_length() {
        let packet = Packet { time: Duration::new(3, 4000), bytes: vec![9, 9], length: 1514 };
        let file = encode(vec![packet]);
        assert_eq!(file[..8], [0xd4, 0xc3, 0xb2, 0xa1, 2, 0, 4, 0]);
        assert_eq!(file[24..], [3, 0, 0, 0, 4, 0, 0, 0, 2, 0, 0, 0, 0xea, 5, 0, 0, 9, 9]);
    }
}
