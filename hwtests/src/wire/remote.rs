//! The conversation with `hwtests peer`: its greeting, and then one answer to each request.
//!
//! No message carries a time of day, so the two servers' clocks need not agree.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use ferrule_cni::Mac;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::channel::Channel;
use super::frame::Packet;

/// The version of these messages.
pub(crate) const PROTOCOL: u32 = 1;
/// After this long with no word, each side takes the other for lost.
pub(crate) const SILENCE: Duration = Duration::from_secs(30);
const HEARTBEAT: Duration = Duration::from_secs(2);
/// For logging in, and for taking the port or putting it back.
const SLOW_STEP: Duration = Duration::from_secs(90);
/// The longest that a wait for frames keeps other threads from their requests.
const MAX_WAIT: Duration = Duration::from_millis(50);

/// The served port.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Greeting {
    /// Its [`PROTOCOL`].
    pub hwtests_peer: u32,
    pub host: String,
    pub description: String,
    pub mac: Mac,
}

/// A program that a port can be asked to run.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Server {
    Iperf3,
    Rping,
}

/// Most are the methods of a port.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Heartbeat,
    State,
    SetUp(bool),
    Errors,
    Send(Vec<u8>),
    /// The `time` of each frame in the answer is its age.
    Receive(Duration),
    TakeCounts,
    Clear,
    Bind(IpAddr),
    Post(IpAddr, SocketAddr, Vec<Vec<u8>>),
    Collect(IpAddr),
    /// Starts a server, or with none ends the last.
    Serve(Option<Server>),
    /// Answered when the port has been put back.
    Finish,
}

/// The channel, or why it was given up.
pub(crate) struct Remote(Mutex<Result<Channel, String>>);

impl Remote {
    pub(crate) fn connect(
        channel: Channel,
        interrupted: &AtomicBool,
    ) -> Result<(Arc<Self>, Greeting)> {
        let deadline = Instant::now() + SLOW_STEP;
        let greeting = loop {
            ensure!(!interrupted.load(Ordering::Relaxed), "interrupted");
            let hint = "it cannot ask for a password or about a host key";
            ensure!(Instant::now() < deadline, "it served no port in {SLOW_STEP:?}; {hint}");
            let line = channel.line(MAX_WAIT).context("it ended before it served a port")?;
            let Some(line) = line else { continue };
            // A login may print a banner first.
            if let Some(greeting) = parse_greeting(&line)? {
                break greeting;
            }
        };
        let remote = Arc::new(Self(Mutex::new(Ok(channel))));
        let weak = Arc::downgrade(&remote);
        thread::spawn(move || {
            while weak.upgrade().is_some_and(|it| it.ask::<()>(&Request::Heartbeat).is_ok()) {
                thread::sleep(HEARTBEAT);
            }
        });
        Ok((remote, greeting))
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let limit = if matches!(request, Request::Finish) { SLOW_STEP } else { SILENCE };
        let exchange = |channel: &Channel| -> Result<Result<T, String>> {
            channel.send(request)?;
            let line = channel.line(limit)?.with_context(|| format!("no answer in {limit:?}"))?;
            serde_json::from_slice(&line).context("its answer makes no sense")
        };
        match state.as_ref().map_err(String::clone).and_then(|channel| {
            exchange(channel).map_err(|error| format!("the peer is lost: {error:#}"))
        }) {
            Ok(answer) => answer.map_err(|error| anyhow!("the peer says: {error}")),
            Err(lost) => {
                // A late answer must not be taken for the next request's.
                *state = Err(lost.clone());
                Err(anyhow!(lost))
            }
        }
    }

    pub(super) fn receive(&self, limit: Duration) -> Result<Vec<Packet>> {
        self.ask(&Request::Receive(limit.min(MAX_WAIT))).map(Packet::swap_times_and_ages)
    }
}

/// None for a line that is no greeting.
fn parse_greeting(line: &[u8]) -> Result<Option<Greeting>> {
    let value: Value = serde_json::from_slice(line).unwrap_or_default();
    let Some(version) = value.get("hwtests_peer") else { return Ok(None) };
    ensure!(
        *version == PROTOCOL,
        "it speaks protocol {version}, not {PROTOCOL}; use the same hwtests on both servers"
    );
    serde_json::from_value(value).map(Some).context("its greeting makes no sense")
}

#[cfg(test)]
mod tests {
    use std::io::{Write, pipe};

    use proptest::prelude::*;

    use super::*;

    const GREETING: &str =
        r#"{"hwtests_peer":1,"host":"b","description":"eth1","mac":"02:00:00:00:00:01"}"#;

    /// The outcome with a far side that says this and ends.
    fn connect(says: &str) -> Result<Greeting> {
        let (input, mut far) = pipe()?;
        far.write_all(says.as_bytes())?;
        drop(far);
        Ok(Remote::connect(Channel::new(input, std::io::sink()), &AtomicBool::new(false))?.1)
    }

    #[test]
    fn a_banner_is_passed_over_and_another_version_is_named() {
        assert_eq!(connect(&format!("Welcome\r\n7\n{GREETING}\r\n")).unwrap().host, "b");
        for (says, expected) in
            [("Welcome\n", "ended before it served"), ("{\"hwtests_peer\":2}\n", "protocol 2")]
        {
            assert!(connect(says).unwrap_err().to_string().contains(expected), "{says}");
        }
    }

    #[test]
    fn a_signal_ends_the_wait_for_a_command_that_says_nothing() {
        let (input, _far) = pipe().unwrap();
        let end = Remote::connect(Channel::new(input, std::io::sink()), &AtomicBool::new(true));
        assert_eq!(end.err().unwrap().to_string(), "interrupted");
    }

    proptest! {
        #![proptest_config(crate::seeded::config())]

        #[test]
        fn a_damaged_greeting_is_never_taken_for_another_version(at in 0..GREETING.len(), byte: u8) {
            let mut line = GREETING.as_bytes().to_vec();
            line[at] = byte;
            if let Ok(Some(greeting)) = parse_greeting(&line) {
                prop_assert_eq!(greeting.hwtests_peer, PROTOCOL);
            }
        }
    }
}
