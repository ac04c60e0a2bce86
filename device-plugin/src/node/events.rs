//! Listens for signs that the node, the config or a socket has changed. No event is trusted for
//! more than that: whoever is woken looks for itself. If a source fails, the slow rescan remains.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use ferrule_link::{Event, Events, Topic, Uevents};
use futures_util::StreamExt;
use inotify::{Inotify, WatchMask, Watches};

use crate::context::Context;

/// Netdevs are followed through rtnetlink, which also tells of carrier and bonds.
const SUBSYSTEMS: [&str; 8] =
    ["pci", "auxiliary", "vdpa", "infiniband", "infiniband_mad", "infiniband_verbs", "uio", "misc"];

/// The folders that are watched.
pub(crate) struct Folders(Option<Watches>);

/// Subscribes before it returns, so that nothing is missed that happens after the first scan.
pub(crate) fn listen(context: &Arc<Context>) -> Folders {
    follow(context, "devices", Uevents::open(), async |context, mut uevents| {
        loop {
            uevents.changed(&SUBSYSTEMS).await?;
            context.rescan.notify_one();
        }
    });
    follow(
        context,
        "links",
        Events::open(&[Topic::Links, Topic::Routes]),
        async |context, mut events| {
            loop {
                if matters(&events.next().await?) {
                    context.rescan.notify_one();
                }
            }
        },
    );
    let inotify = Inotify::init().and_then(|inotify| inotify.into_event_stream([0; 1024]));
    let mut folders = Folders(inotify.as_ref().ok().map(|events| events.watches()));
    folders.renew(context);
    follow(context, "files", inotify, async |context, mut events| {
        while events.next().await.transpose()?.is_some() {
            context.files_changed.send_replace(());
        }
        Ok(())
    });
    folders
}

fn follow<S, F>(
    context: &Arc<Context>,
    what: &'static str,
    source: Result<S, impl Into<anyhow::Error>>,
    run: impl FnOnce(Arc<Context>, S) -> F,
) where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let context = context.clone();
    let running = source.map(|source| run(context.clone(), source)).map_err(Into::into);
    tokio::spawn(async move {
        if let Err(error) = async { running?.await }.await {
            let period = context.flags.rescan_seconds;
            context.log.error(format_args!(
                "cannot follow {what}, so changes may take {period} s to show: {error}"
            ));
        }
    });
}

fn matters(event: &Event) -> bool {
    match event {
        // Every pod brings a veth.
        Event::Link(link) | Event::LinkGone(link) => link.kind.as_deref() != Some("veth"),
        Event::Route(route) => route.is_default(),
        _ => true,
    }
}

impl Folders {
    /// Watches what is there now: a ConfigMap's update moves the file to a new folder, and the
    /// kubelet makes its folders when it first starts. What is missing is left for the next call.
    pub(crate) fn renew(&mut self, context: &Context) {
        let Some(watches) = &mut self.0 else { return };
        let config = &context.flags.config_file;
        let target = config.canonicalize().unwrap_or_else(|_| config.clone());
        let folder = |file: &Path| Path::new(".").join(file.parent().unwrap_or(file));
        let (registry, plugins) =
            (context.kubelet.plugins_registry(), context.kubelet.device_plugins());
        // The file itself too, since a bind mount of it reports nothing to its folder.
        for path in [folder(config), folder(&target), target, registry, plugins] {
            let entries = WatchMask::CREATE | WatchMask::DELETE | WatchMask::MOVE;
            let _ = watches.add(path, entries | WatchMask::CLOSE_WRITE);
        }
    }
}
