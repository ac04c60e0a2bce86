//! What wakes the installer: a change in a folder, a slow timer, or a signal to stop.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use inotify::{EventStream, Inotify, WatchMask};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Catches what no event reports, such as a change to the target of a symbolic link.
const RESCAN: Duration = Duration::from_secs(2);

pub(super) struct Changes(Option<EventStream<[u8; 4096]>>);

impl Changes {
    /// Busy nodes run out of inotify instances, and then the timer alone serves.
    pub(super) fn watch(dirs: &[&Path]) -> Self {
        let watch = || {
            let inotify = Inotify::init()?;
            let mask =
                WatchMask::CLOSE_WRITE | WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
            for dir in dirs {
                inotify.watches().add(dir, mask)?;
            }
            inotify.into_event_stream([0; 4096])
        };
        let events = watch()
            .inspect_err(|error| eprintln!("no file events ({error}); looking every {RESCAN:?}"));
        Self(events.ok())
    }

    pub(super) async fn next(&mut self) {
        let Some(events) = &mut self.0 else { return tokio::time::sleep(RESCAN).await };
        if let Ok(None | Some(Err(_))) = tokio::time::timeout(RESCAN, events.next()).await {
            self.0 = None;
        }
    }
}

/// SIGTERM and SIGINT, which a container's first process gets only if it asks for them.
pub(crate) struct Stop([Signal; 2]);

impl Stop {
    pub(crate) fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        Ok(Self([listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?]))
    }

    pub(crate) async fn asked(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
