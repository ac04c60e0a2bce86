//! What the driver's tasks share.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ferrule_cni::log::Log;
use ferrule_cni::{Turn, files};
use ferrule_k8s::Client;
use ferrule_kubelet::{ClaimStore, Offer};
use serde::Serialize;
use tokio::sync::watch;

use crate::config::Pool;
use crate::device::Device;
use crate::kubelet::Registrar;

/// Less than the 45 seconds that the kubelet gives a call.
const TURN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Settings {
    pub node_name: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub cdi_dir: PathBuf,
}

pub(crate) struct Driver {
    pub(super) settings: Settings,
    pub(super) registrar: Arc<Registrar>,
    pub(super) store: ClaimStore,
    pub(super) view: watch::Sender<View>,
    pub(super) was_registered: watch::Sender<bool>,
    /// Whether the ResourceSlices were right when they were last looked at.
    pub is_published: AtomicBool,
    pub prepares: Outcomes,
    pub unprepares: Outcomes,
}

/// Counts of claims.
#[derive(Default)]
pub(crate) struct Outcomes {
    pub ok: AtomicU64,
    pub failed: AtomicU64,
}

/// The node as the last plan saw it.
#[derive(Default)]
pub(super) struct View {
    pub pools: Vec<Arc<Pool>>,
    /// By their names in a slice.
    pub devices: HashMap<String, Arc<Device>>,
    pub changing: BTreeSet<String>,
    pub by_kubelet: HashSet<String>,
}

impl Driver {
    pub(super) fn new(settings: Settings, registrar: Arc<Registrar>) -> Self {
        Self {
            settings,
            store: ClaimStore::new(&registrar.placement.dir),
            registrar,
            view: watch::Sender::default(),
            was_registered: watch::Sender::default(),
            is_published: false.into(),
            prepares: Outcomes::default(),
            unprepares: Outcomes::default(),
        }
    }

    pub(super) fn log(&self) -> &Log {
        &self.registrar.log
    }

    pub(super) fn node(&self) -> Result<&str> {
        self.settings
            .node_name
            .as_deref()
            .context("DRA needs --node-name; in the chart, set dra.enabled")
    }

    /// Requests are rare, so each task connects anew, with the present token.
    pub(super) fn api(&self) -> Result<Client> {
        Ok(Client::for_program("sriovdp", self.settings.kubeconfig.as_deref())?)
    }

    pub(super) fn ask_for_rescan(&self) {
        self.registrar.allocator.rescan.notify_one();
    }

    /// Keeps other calls for the claim out. The kubelet repeats a call that it has given up on.
    pub(super) async fn turn(&self, uid: &str) -> Result<Turn> {
        let is_plain =
            uid.len() <= 64 && uid.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
        ensure!(is_plain && !uid.is_empty(), "{uid:.64?} is no UID");
        let turn = Turn::take(&self.store.records_dir(), uid, TURN_TIMEOUT).await;
        turn.context("an earlier call for this claim has not ended")
    }

    pub(super) fn edit_offers(
        &self,
        edit: impl FnOnce(&mut BTreeMap<String, Offer>),
    ) -> Result<()> {
        let before = self.store.offers()?;
        let mut offers = before.clone();
        edit(&mut offers);
        if offers == before { Ok(()) } else { save(&self.store.offers_path(), &offers) }
    }
}

/// On disk when it returns, since a claim outlives a power cut. It does not await, so no plan comes
/// between a check and the record that follows from it.
pub(super) fn save(path: &Path, content: &impl Serialize) -> Result<()> {
    files::create_dir(&path.with_file_name(""), 0o700)?;
    let fill = |file: &mut std::fs::File| {
        std::io::Write::write_all(file, &serde_json::to_vec(content)?)?;
        file.sync_all()
    };
    ferrule_files::replace(path, 0o600, fill).map_err(files::failed("write", path))?;
    Ok(files::sync(path)?)
}
