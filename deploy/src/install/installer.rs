//! The installer: keeps a node's multus config and credential in step with their sources.
//!
//! Each pass computes what should be on disk and writes what differs. So a restart, a change of
//! the primary and a damaged file are all one case.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ferrule_cni::{Network, files};
use ferrule_multus::Config;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::addresses::Addresses;
use super::chain::Chain;
use super::changes::{Changes, Stop};
use super::credentials::Credentials;
use super::notes::Notes;
use super::state::State;
use super::template::ConfigTemplate;
use crate::agent::Agent;
use crate::daemon_config::Overlay;
use crate::node::conf_dir::{self, ConfigFile, GENERATED, RETIRED};
use crate::node::lock::InstallLock;
use crate::node::paths::{KUBECONFIG, NOTES};
use crate::node::place;

/// How long a source may be unreadable. Many installers write their config in place.
const TORN_LIMIT: Duration = Duration::from_secs(5);

/// What to keep in a node's config folder.
#[derive(Debug)]
pub(crate) struct Installer {
    pub conf_dir: PathBuf,
    pub source: Source,
    pub credentials: Credentials,
    /// Where to answer probes.
    pub listen: Option<SocketAddr>,
    pub remove_config_on_exit: bool,
    pub whereabouts: Option<Addresses>,
    pub agent: Option<Agent>,
}

/// Where the multus config comes from.
#[derive(Debug)]
pub(crate) enum Source {
    /// It is generated from the primary's.
    Primary(ConfigTemplate),
    /// The user wrote it. One for Go's daemon needs the overlay.
    File(PathBuf, Option<Arc<Overlay>>),
}

/// What one pass remembers for the next.
#[derive(Default)]
struct Memory {
    lock: Option<InstallLock>,
    has_run: bool,
    /// The config that we wrote.
    installed: Option<PathBuf>,
    unreadable_since: Option<Instant>,
}

impl Installer {
    /// Runs until a signal or an error.
    pub(crate) async fn run(self) -> Result<()> {
        let mut stop = Stop::listen()?;
        let source_dir = match &self.source {
            Source::Primary(template) => &template.primary_dir,
            Source::File(path, _) => path.parent().unwrap_or(&self.conf_dir),
        };
        let mut changes =
            Changes::watch(&[&self.conf_dir, source_dir, &self.credentials.service_account_dir]);
        let (report, reports) = watch::channel(State::Starting);
        let mut agent = None;
        if let Some(wanted) = &self.agent {
            let reports = reports.clone();
            let is_ready = move || matches!(*reports.borrow(), State::Serving(_));
            agent = Some(wanted.start(is_ready).await?);
        }
        if let Some(address) = self.listen {
            let listener = TcpListener::bind(address).await;
            let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
            // The probes share the installer's thread, so a stuck installer fails them.
            let gauges = self.whereabouts.as_ref().map(|it| it.gauges.clone());
            tokio::spawn(ferrule_http::serve(listener, move |path| match &gauges {
                Some(gauges) if path == "/metrics" => gauges.reply(),
                _ => reports.borrow().probe(path),
            }));
        }

        let mut memory = Memory::default();
        loop {
            let state = self.pass(&mut memory)?;
            if report.send_replace(state.clone()) != state {
                eprintln!("{state}");
            }
            tokio::select! {
                () = changes.next() => {}
                () = stop.asked() => break,
            }
        }
        if let Some(agent) = agent {
            agent.drain().await;
        }
        if let Some(path) = memory.installed.filter(|_| self.remove_config_on_exit) {
            let twin = Some(conf_dir::twin(&path)).filter(|twin| is_multus(twin));
            twin.iter().chain([&path]).try_for_each(|path| files::remove(path))?;
        }
        Ok(())
    }

    fn pass(&self, memory: &mut Memory) -> Result<State> {
        if let Some(state) = self.hold_folder(memory)? {
            return Ok(state);
        }
        self.renew_credential()?;

        let displaced = conf_dir::displaced(&self.conf_dir)?;
        for path in displaced.iter().filter(|path| self.owns(&path.with_extension(""))) {
            // Writing again would only be undone. A restart tries once, for the setting may be fixed.
            if memory.has_run {
                return Ok(State::Displaced(path.clone()));
            }
            files::remove(path)?;
        }
        memory.has_run = true;

        let notes = Notes::load(&self.conf_dir);
        let source = match (&self.source, &memory.installed) {
            (Source::Primary(template), Some(path)) if template.once => return self.standing(path),
            (Source::Primary(template), _) => template.find_primary(notes.primary.as_deref()),
            (Source::File(path, _), _) => ConfigFile::read(path).map(Some),
        };
        let source = match source {
            Ok(source) => source,
            Err(error) => {
                let since = memory.unreadable_since.get_or_insert_with(Instant::now);
                if since.elapsed() > TORN_LIMIT {
                    return Err(error);
                }
                return Ok(State::Unreadable(format!("{error:#}")));
            }
        };
        memory.unreadable_since = None;
        // Our config stays meanwhile: without it the runtime would take the primary's when it returns.
        let path = match (&self.source, source) {
            (Source::Primary(template), None) => {
                let dir = template.primary_dir.clone();
                return Ok(match notes.primary.filter(|_| template.primary_name.is_none()) {
                    Some(name) => State::PrimaryGone {
                        file: dir.join(name),
                        notes: self.conf_dir.join(NOTES),
                    },
                    None => State::NoPrimary(dir),
                });
            }
            (Source::Primary(template), Some(primary)) => self.generate(template, &primary)?,
            (Source::File(path, overlay), _) => self.copy(path, overlay.as_deref(), notes)?,
        };
        self.standing(memory.installed.insert(path))
    }

    /// Takes, keeps or gives up the folder. Gives the reason if it is not ours to write.
    fn hold_folder(&self, memory: &mut Memory) -> Result<Option<State>> {
        if InstallLock::is_wanted(&self.conf_dir) {
            memory.lock = None;
            return Ok(Some(State::Excluded));
        }
        if memory.lock.is_none() {
            let Some(lock) = InstallLock::try_take(&self.conf_dir)? else {
                return Ok(Some(State::Excluded));
            };
            // An uninstall had the folder. It removes the credential only if it goes through.
            if memory.has_run && !self.conf_dir.join(KUBECONFIG).exists() {
                return Ok(Some(State::Uninstalled));
            }
            memory.lock = Some(lock);
        }
        Ok(None)
    }

    fn renew_credential(&self) -> Result<()> {
        let kubeconfig = self.credentials.kubeconfig(None)?;
        let path = self.conf_dir.join(KUBECONFIG);
        files::create_dir(path.parent().unwrap_or(&self.conf_dir), 0o755)?;
        if place::private(&path, kubeconfig.as_bytes())? {
            eprintln!("{} has the present token and CA", path.display());
        }
        if let Some(whereabouts) = &self.whereabouts {
            whereabouts.renew(&self.credentials)?;
        }
        Ok(())
    }

    fn generate(&self, template: &ConfigTemplate, primary: &ConfigFile) -> Result<PathBuf> {
        let chain = Chain::find(&self.conf_dir.join(GENERATED[0]), &[]);
        // Linkerd joins every config in the folder, and must not run twice for a pod.
        let (name, config) =
            template.wrap(primary, |plugin| chain.as_ref().is_some_and(|it| it.has(plugin)))?;
        let path = self.conf_dir.join(name);
        let (path, changed) = match chain {
            Some(chain) => chain.update(&Network::from_json(&config)?)?,
            None => {
                (path.clone(), write_unchained(&path, format!("{config:#}\n").as_bytes(), &[])?)
            }
        };
        if changed {
            eprintln!("{} wraps {}", path.display(), primary.path.display());
        }
        remove_twin(&path)?;
        let name = primary.path.file_name().map(|name| name.to_string_lossy().into());
        Notes { primary: name, ..Notes::default() }.save(&self.conf_dir)?;
        if template.retire_primary && primary.path.extension().is_none_or(|end| end != RETIRED) {
            fs::rename(&primary.path, primary.path.with_added_extension(RETIRED))
                .map_err(files::failed("rename", &primary.path))?;
        }
        Ok(path)
    }

    fn copy(&self, source: &Path, overlay: Option<&Overlay>, notes: Notes) -> Result<PathBuf> {
        let bytes = files::read(source, ferrule_json::MAX_BYTES)?;
        let mut bytes = bytes.with_context(|| format!("{} is gone", source.display()))?;
        let path = self.conf_dir.join(source.file_name().unwrap_or_default());
        let mut network = Network::from_json(&ferrule_json::parse(&bytes)?)?;
        if let Some((overlay, multus)) = overlay.zip(Config::position_in(&network)) {
            overlay.apply(&mut network.plugins[multus]);
            bytes = format!("{:#}\n", network.to_json()).into();
        }
        let plugins: Vec<_> = network.types().map(str::to_owned).collect();
        let own = [notes.plugins, plugins.clone()].concat();
        let (path, changed) = match Chain::find(&path, &own) {
            Some(chain) => chain.update(&network)?,
            None => (path.clone(), write_unchained(&path, &bytes, &own)?),
        };
        if changed {
            eprintln!("{} is a copy of {}", path.display(), source.display());
        }
        remove_twin(&path)?;
        Notes { plugins, ..Notes::default() }.save(&self.conf_dir)?;
        Ok(path)
    }

    fn owns(&self, path: &Path) -> bool {
        match &self.source {
            Source::Primary(_) => conf_dir::is_generated(path),
            Source::File(source, _) => source.file_name() == path.file_name(),
        }
    }

    fn standing(&self, ours: &Path) -> Result<State> {
        Ok(match conf_dir::list(&self.conf_dir)?.into_iter().next() {
            Some(first) if first.as_path() < ours => State::Bypassed(first),
            _ => State::Serving(ours.into()),
        })
    }
}

/// Writes our config, unless it differs because an agent has joined it since this pass began.
/// That agent's write starts the next pass.
fn write_unchained(path: &Path, config: &[u8], own: &[String]) -> Result<bool> {
    if place::is_private(path, config) || Chain::find(path, own).is_some() {
        return Ok(false);
    }
    place::private(path, config)
}

/// Removes our config under its other name, unless an agent has renamed it to that just now.
fn remove_twin(ours: &Path) -> Result<()> {
    let twin = conf_dir::twin(ours);
    // An agent's list may be half written, or about to appear. The runtime takes ours before it.
    if twin.as_path() > ours && ConfigFile::read(&twin).is_err() {
        return Ok(());
    }
    let is_ours = conf_dir::is_generated(&twin) || is_multus(&twin);
    let is_newer_chain = Chain::find(ours, &[]).is_some_and(|chain| chain.is_at(&twin));
    if is_ours && !is_newer_chain {
        files::remove(&twin)?;
    }
    Ok(())
}

fn is_multus(path: &Path) -> bool {
    ConfigFile::read(path).is_ok_and(|config| config.is_multus())
}
