//! Listens for signs that the node, the config or a socket has changed. No event is trusted for
//! more than that: whoever is woken looks for itself. If a source fails, the slow rescan remains.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use ferrule_cni::log::Log;
use ferrule_kubelet::KubeletDir;
use ferrule_link::{Event, Topic, Uevents};
use futures_util::{FutureExt, TryFutureExt, TryStreamExt};
use inotify::{EventStream, Inotify, WatchMask, Watches};
use tokio::sync::{Notify, watch};

/// Netdevs are followed through rtnetlink, which also tells of carrier and bonds.
const SUBSYSTEMS: [&str; 8] =
    ["pci", "auxiliary", "vdpa", "infiniband", "infiniband_mad", "infiniband_verbs", "uio", "misc"];

pub(crate) struct Events {
    /// Asks for the node to be looked at again.
    pub rescan: Arc<Notify>,
    /// Marks a change beside the config or in the kubelet's folders.
    pub files_changed: watch::Sender<()>,
    watches: Option<Watches>,
    /// The config, and the node's labels.
    inputs: Vec<PathBuf>,
    kubelet: KubeletDir,
}

impl Events {
    /// Subscribes before it returns, so that nothing is missed that happens after the first scan.
    pub(crate) fn listen(
        inputs: Vec<PathBuf>,
        kubelet: &KubeletDir,
        rescan_seconds: u32,
        log: &Arc<Log>,
    ) -> Self {
        let (rescan, files_changed) = (Arc::new(Notify::new()), watch::Sender::new(()));
        let inotify = Inotify::init().and_then(|inotify| inotify.into_event_stream([0; 1024]));
        let watches = inotify.as_ref().ok().map(|events| events.watches());
        let links = ferrule_link::Events::open(&[Topic::Links, Topic::Routes]);
        let sources = [
            ("devices", follow_devices(Uevents::open(), rescan.clone()).boxed()),
            ("links", follow_links(links, rescan.clone()).boxed()),
            ("files", follow_files(inotify, files_changed.clone()).boxed()),
        ];
        for (what, source) in sources {
            let log = log.clone();
            tokio::spawn(source.map_err(move |error| {
                log.error(format_args!(
                    "cannot follow {what}, so changes may take {rescan_seconds} s to show: {error}"
                ));
            }));
        }
        let kubelet = kubelet.clone();
        let mut events = Self { rescan, files_changed, watches, inputs, kubelet };
        events.renew_watches();
        events
    }

    /// Watches what is there now: a ConfigMap's update moves the file to a new folder, and the
    /// kubelet makes its folders when it first starts. What is missing is left for the next call.
    pub(crate) fn renew_watches(&mut self) {
        let Some(watches) = &mut self.watches else { return };
        let folder = |file: &Path| Path::new(".").join(file.parent().unwrap_or(file));
        let inputs = self.inputs.iter().flat_map(|file| {
            let target = file.canonicalize().unwrap_or_else(|_| file.clone());
            // The file itself too, since a bind mount of it reports nothing to its folder.
            [folder(file), folder(&target), target]
        });
        for path in inputs.chain([self.kubelet.plugins_registry(), self.kubelet.device_plugins()]) {
            let entries = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
            let _ = watches.add(path, entries | WatchMask::CLOSE_WRITE);
        }
    }
}

async fn follow_devices(source: ferrule_link::Result<Uevents>, rescan: Arc<Notify>) -> Result<()> {
    let mut uevents = source?;
    loop {
        uevents.changed(&SUBSYSTEMS).await?;
        rescan.notify_one();
    }
}

async fn follow_links(
    source: ferrule_link::Result<ferrule_link::Events>,
    rescan: Arc<Notify>,
) -> Result<()> {
    let mut events = source?;
    loop {
        if matters(&events.next().await?) {
            rescan.notify_one();
        }
    }
}

async fn follow_files(
    source: io::Result<EventStream<[u8; 1024]>>,
    changed: watch::Sender<()>,
) -> Result<()> {
    let mut events = source?;
    while events.try_next().await?.is_some() {
        changed.send_replace(());
    }
    Ok(())
}

fn matters(event: &Event) -> bool {
    match event {
        // Every pod brings a veth.
        Event::Link(link) | Event::LinkGone(link) => link.kind.as_deref() != Some("veth"),
        Event::Route(route) => route.is_default(),
        _ => true,
    }
}
