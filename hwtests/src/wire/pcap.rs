//! The classic pcap format, which Wireshark and tcpdump read.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};

use super::frame::Packet;

/// Frames by the path of their file, from a report's folder.
pub(crate) type Captures = BTreeMap<String, Vec<Packet>>;

const MICROSECOND_MAGIC: u32 = 0xa1b2_c3d4;
/// Major 2 and minor 4, as two little-endian halves.
const VERSION: u32 = 0x0004_0002;
const SNAP_LENGTH: u32 = 65535;
const ETHERNET: u32 = 1;
const HEADER: [u32; 6] = [MICROSECOND_MAGIC, VERSION, 0, 0, SNAP_LENGTH, ETHERNET];

/// A file of these packets, in order of time.
pub(crate) fn encode(mut packets: Vec<Packet>) -> Vec<u8> {
    packets.sort_by_key(|packet| packet.time);
    let mut file = HEADER.map(u32::to_le_bytes).concat();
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

/// Reads a file that [`encode`] wrote.
pub(crate) fn decode(file: &[u8]) -> Result<Vec<Packet>> {
    let header = HEADER.map(u32::to_le_bytes).concat();
    let mut rest = file.strip_prefix(&*header).context("hwtests did not write it")?;
    let mut packets = Vec::new();
    while !rest.is_empty() {
        let packet;
        (packet, rest) = record(rest).context("its last frame is cut off")?;
        packets.push(packet);
    }
    Ok(packets)
}

fn record(bytes: &[u8]) -> Option<(Packet, &[u8])> {
    let (words, rest) = bytes.split_first_chunk::<16>()?;
    let [seconds, micros, kept, length] =
        std::array::from_fn(|index| u32::from_le_bytes(words.as_chunks().0[index]));
    let (bytes, rest) = rest.split_at_checked(kept as usize)?;
    let time = Duration::from_secs(seconds.into()) + Duration::from_micros(micros.into());
    Some((Packet { time, bytes: bytes.into(), length: length as usize }, rest))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_file_reads_back_and_a_torn_one_never_reads_as_whole(
            frames in vec((any::<u32>(), vec(any::<u8>(), 0..80)), 1..4),
            torn in 1..16_usize,
        ) {
            let packet = |(micros, bytes): (u32, _)| {
                Packet { time: Duration::from_micros(micros.into()), bytes, length: 1514 }
            };
            let file = encode(frames.into_iter().map(packet).collect());
            let mut packets = decode(&file).unwrap();
            prop_assert_eq!(&encode(packets.clone()), &file);
            prop_assert!(decode(&file[..file.len() - torn]).is_err());
            packets.iter_mut().for_each(|packet| packet.disguise(|_| crate::wire::own_mac(1)));
            prop_assert!(packets.iter().all(|packet| packet.bytes.len() <= 14));
        }
    }

    #[test]
    fn a_cut_frame_keeps_its_length() {
        let packet = Packet { time: Duration::new(3, 4000), bytes: vec![9, 9], length: 1514 };
        let file = encode(vec![packet]);
        assert_eq!(file[..8], [0xd4, 0xc3, 0xb2, 0xa1, 2, 0, 4, 0]);
        assert_eq!(file[24..], [3, 0, 0, 0, 4, 0, 0, 0, 2, 0, 0, 0, 0xea, 5, 0, 0, 9, 9]);
    }
}
