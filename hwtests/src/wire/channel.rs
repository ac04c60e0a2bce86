//! Lines over a pair of streams. Each has a thread, since a pipe to a dead server blocks for ever.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::Serialize;

/// More than a full socket's frames take.
const MAX_LINE: u64 = 32 << 20;

pub(crate) struct Channel {
    incoming: Receiver<Vec<u8>>,
    outgoing: Sender<Vec<u8>>,
    /// Never sent on. It closes when the writer ends.
    written: Receiver<()>,
}

impl Channel {
    pub(crate) fn new(
        input: impl Read + Send + 'static,
        mut output: impl Write + Send + 'static,
    ) -> Self {
        let (arrived, incoming) = mpsc::sync_channel(1);
        thread::spawn(move || {
            let mut input = BufReader::new(input);
            loop {
                let mut line = Vec::new();
                let read = input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line);
                if read.is_err() || !line.ends_with(b"\n") || arrived.send(line).is_err() {
                    break;
                }
            }
        });
        let ((outgoing, lines), (writing, written)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
        thread::spawn(move || {
            let _ = lines.iter().try_for_each(|it| output.write_all(&it).and(output.flush()));
            drop(writing);
        });
        Self { incoming, outgoing, written }
    }

    /// Sends a message as one line of JSON.
    pub(crate) fn send(&self, message: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.outgoing.send(line).map_err(|_| anyhow!("the connection is closed"))
    }

    /// The next line, if it comes within `limit`.
    pub(crate) fn line(&self, limit: Duration) -> Result<Option<Vec<u8>>> {
        match self.incoming.recv_timeout(limit) {
            Ok(line) => Ok(Some(line)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(anyhow!("the connection is closed")),
        }
    }

    /// Gives what was sent at most `limit` to leave.
    pub(crate) fn close(self, limit: Duration) {
        drop(self.outgoing);
        let _ = self.written.recv_timeout(limit);
    }
}
