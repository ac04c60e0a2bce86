//! The kernel's messages, from `/dev/kmsg`.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use rustix::fs::{Mode, OFlags};

use crate::report::LogLine;

/// How many messages are read at once, and how many of those that are only information are kept.
const MAX_RECORDS: usize = 20_000;
const MAX_CHATTER: usize = 100;
const MAX_LINES: usize = 1000;
const WARNING: u8 = 4;

/// A place in the log.
pub(crate) struct KernelLog(File);

impl KernelLog {
    /// The line that stands for messages which were lost before they could be read.
    pub(crate) const GAP: &str = "(messages were overwritten)";

    /// Starts after the newest message.
    pub(crate) fn open() -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::open("/dev/kmsg", flags, Mode::empty())?);
        file.seek(SeekFrom::End(0))?;
        Ok(Self(file))
    }

    /// What was logged since, with no repeats.
    pub(crate) fn read(mut self) -> Vec<LogLine> {
        let (mut lines, mut record) = (Vec::new(), [0; 8192]);
        for _ in 0..MAX_RECORDS {
            let line = match self.0.read(&mut record) {
                Ok(length) => parse(&String::from_utf8_lossy(&record[..length])),
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                    Some(LogLine { level: WARNING, text: Self::GAP.into() })
                }
                Err(_) => break,
            };
            let room = |line: &LogLine| if line.level <= WARNING { MAX_LINES } else { MAX_CHATTER };
            let kept = line.filter(|line| lines.len() < room(line) && !lines.contains(line));
            lines.extend(kept);
        }
        lines
    }
}

/// A record is `priority,sequence,time,flags;text`. A priority over 7 is a program's, not the kernel's.
fn parse(record: &str) -> Option<LogLine> {
    let (header, text) = record.lines().next()?.split_once(';')?;
    let level = header.split(',').next()?.parse().ok().filter(|&priority| priority < 8)?;
    Some(LogLine { level, text: text.replace(r"\x0a", " ") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kernels_own_records_are_read() {
        let line = parse("4,912,5123,-;igb 0000:01:00.0: a; b\n SUBSYSTEM=pci\n").unwrap();
        assert_eq!((line.level, &*line.text), (4, "igb 0000:01:00.0: a; b"));
        for other in ["30,913,5124,-;systemd[1]: Started", "", ";", "x,1;text"] {
            assert_eq!(parse(other), None);
        }
    }
}
