//! `hwtests peer`: lends a port to a run in another server, over standard input and output.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ferrule_link::Netlink;
use serde_json::{Value, json};

use super::inventory::host_name;
use super::journal::Journal;
use super::peer::Peer;
use super::state::Netdev;
use super::{card, guard};
use crate::wire::remote::{Greeting, PROTOCOL, Request, SILENCE};
use crate::wire::{Channel, Packet};

/// How soon a signal is noticed.
const GLANCE: Duration = Duration::from_millis(200);
/// For the last answer to leave.
const FAREWELL: Duration = Duration::from_secs(5);

/// The port is put back however the conversation ends.
pub(crate) fn serve(name: &str, interrupted: &AtomicBool) -> Result<()> {
    ensure!(
        !io::stdin().is_terminal(),
        "`hwtests run --peer-command` starts this, with no terminal between (for ssh, no -t)"
    );
    // A login's banner may have left its last line open.
    writeln!(io::stdout())?;
    let journal = Journal::lock()?;
    journal.recover()?;
    let host = Netlink::open()?;
    let link = card::find(&host, name)?;
    guard::admit_peer(&host, &link)?;
    let found = Netdev::from(&link);
    journal.write_served(&found)?;

    let channel = Channel::new(io::stdin(), io::stdout());
    let served =
        Peer::isolate(&host, &link).and_then(|peer| converse(&peer, &channel, interrupted));
    let restored = journal.undo_served(&found);
    if served.is_ok() {
        let _ = channel.send(&restored.as_ref().map_err(|error| format!("{error:#}")));
    }
    channel.close(FAREWELL);
    restored?;
    served.with_context(|| format!("the peer {name} is put back"))
}

/// Answers until the run says that it has finished.
fn converse(peer: &Peer, channel: &Channel, interrupted: &AtomicBool) -> Result<()> {
    let (description, mac) = (peer.description.clone(), peer.port().mac);
    channel.send(&Greeting { hwtests_peer: PROTOCOL, host: host_name(), description, mac })?;
    let mut heard = Instant::now();
    while !interrupted.load(Ordering::Relaxed) {
        let Some(line) = channel.line(GLANCE)? else {
            // ssh may never notice that the network between is gone.
            ensure!(heard.elapsed() < SILENCE, "the run has been silent for {SILENCE:?}");
            continue;
        };
        match serde_json::from_slice(&line).context("a request makes no sense")? {
            Request::Finish => return Ok(()),
            request => {
                channel.send(&answer(peer, request).map_err(|error| format!("{error:#}")))?
            }
        }
        heard = Instant::now();
    }
    bail!("interrupted")
}

fn answer(peer: &Peer, request: Request) -> Result<Value> {
    let port = peer.port();
    let done = |()| Value::Null;
    Ok(match request {
        Request::Heartbeat | Request::Finish => Value::Null,
        Request::State => json!(port.state()?),
        Request::SetUp(true) => peer.raise().map(done)?,
        Request::SetUp(false) => port.set_up(false).map(done)?,
        Request::Serve(server) => json!(peer.serve(server)?),
        Request::Errors => json!(port.errors()?),
        Request::Send(frame) => json!(port.send(&frame)?),
        Request::Receive(limit) => {
            json!(Packet::swap_times_and_ages(port.receive(limit.min(GLANCE))?))
        }
        Request::TakeCounts => json!(port.take_counts()?),
        Request::Clear => port.clear().map(done)?,
        Request::Bind(address) => json!(port.bind(address)?),
        Request::Post(from, to, datagrams) => port.post(from, to, datagrams).map(done)?,
        Request::Collect(address) => json!(port.collect(address)?),
    })
}
