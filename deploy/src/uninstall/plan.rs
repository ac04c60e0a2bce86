//! Which files an uninstall removes, and which it puts back.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ferrule_cni::files;
use ferrule_files::draft_of;
use ferrule_multus::SHIM;

use crate::node::conf_dir::{self, ConfigFile, GENERATED, RETIRED};
use crate::node::paths::{KUBECONFIG, NODE_NAME, NOTES, Paths};
use crate::node::place;

/// In the banner of each of our plugins, and in no one else's.
const BRAND: &[u8] = b"Ferrule";
/// Several times the size of our binaries.
const MAX_BINARY: usize = 32 << 20;

pub(super) struct Plan<'a> {
    paths: &'a Paths,
    /// Our configs, with their bytes.
    configs: Vec<(PathBuf, Vec<u8>)>,
    /// The primary's config, if the runtime cannot see it where it is.
    hidden_primary: Option<PathBuf>,
}

impl<'a> Plan<'a> {
    /// Fails if the node would be left unable to start pods.
    pub(super) fn make(paths: &'a Paths) -> Result<Self> {
        let mut configs = Vec::new();
        for path in conf_dir::list(&paths.cni_conf_dir)? {
            if is_ours(&path)? {
                let bytes = files::read(&path, ferrule_json::MAX_BYTES)?.unwrap_or_default();
                configs.push((path, bytes));
            }
        }
        let mut hidden_primary = None;
        if !configs.is_empty() {
            let dir = paths.primary_conf_dir();
            // `*.old` is also what people call a backup, so it counts only if it is what we wrap.
            let mut candidates = conf_dir::retired(dir)?;
            candidates.retain(|retired| configs.iter().any(|(ours, _)| wraps(ours, retired)));
            candidates.extend(conf_dir::list(dir)?);
            candidates.sort();
            let primary = conf_dir::primary(&candidates)?.with_context(|| {
                format!(
                    "no primary CNI config in {} could take over; put one there, or give \
                     --primary-conf-dir",
                    dir.display()
                )
            })?;
            hidden_primary = Some(primary.path).filter(|path| *path != in_sight(paths, path));
        }
        Ok(Self { paths, configs, hidden_primary })
    }

    /// Before ours go, so that the runtime is never without a config.
    pub(super) fn restore_primary(&self) -> Result<()> {
        let Some(hidden) = &self.hidden_primary else { return Ok(()) };
        let visible = in_sight(self.paths, hidden);
        if hidden.parent() == visible.parent() {
            fs::rename(hidden, &visible).map_err(files::failed("rename", hidden))?;
        } else {
            place::private(&visible, &fs::read(hidden).map_err(files::failed("read", hidden))?)?;
        }
        eprintln!("restored {}", visible.display());
        Ok(())
    }

    pub(super) fn remove_configs(&self) -> Result<()> {
        self.configs.iter().try_for_each(|(path, _)| remove(path))
    }

    pub(super) fn put_configs_back(&self) -> Result<()> {
        self.configs.iter().try_for_each(|(path, bytes)| place::private(path, bytes).map(drop))
    }

    pub(super) fn remove_the_rest(&self, crio_socket: &Path) -> Result<()> {
        let paths = self.paths;
        for displaced in conf_dir::displaced(&paths.cni_conf_dir)? {
            if conf_dir::is_generated(&displaced.with_extension("")) {
                remove(&displaced)?;
            }
        }
        let kubeconfig = paths.kubeconfig();
        remove(&kubeconfig)?;
        files::remove(&paths.cni_conf_dir.join(NOTES))?;
        GENERATED.iter().try_for_each(|name| remove(&paths.cni_conf_dir.join(name)))?;
        // It stays if anyone else has a file there.
        let _ = fs::remove_dir(kubeconfig.with_file_name(""));
        remove(&paths.sriov_state_dir.join(NODE_NAME))?;
        for name in ["sriov", "multus", SHIM] {
            files::remove(&draft_of(&paths.cni_bin_dir.join(name)))?;
        }
        let mut names = vec!["sriov"];
        // containerd sends DEL by the present config, but CRI-O by the one that it cached at ADD.
        // That names multus, which with no record passes the DEL on to the primary.
        if crio_socket.exists() {
            eprintln!(
                "the multus binary stays, since CRI-O deletes the pods that run now through it"
            );
        } else {
            names.extend(["multus", SHIM]);
        }
        for binary in names.into_iter().map(|name| paths.cni_bin_dir.join(name)) {
            let program = files::read(&binary, MAX_BINARY).ok().flatten().unwrap_or_default();
            if program.windows(BRAND.len()).any(|window| window == BRAND) {
                remove(&binary)?;
            }
        }
        Ok(())
    }
}

/// Whether the installer wrote the config. Someone else's multus config is an error, since the
/// runtime would go on to use it with the binary gone.
fn is_ours(path: &Path) -> Result<bool> {
    if conf_dir::is_generated(path) {
        return Ok(true);
    }
    let Some(config) = ConfigFile::read(path).ok().filter(ConfigFile::is_multus) else {
        return Ok(false);
    };
    ensure!(
        config.multus_config().kubeconfig.is_some_and(|file| file.ends_with(KUBECONFIG)),
        "{} is a multus config that the installer did not write; remove it first",
        path.display()
    );
    Ok(true)
}

fn wraps(ours: &Path, primary: &Path) -> bool {
    let same_name = || -> Result<bool> {
        let name = ConfigFile::read(primary)?.network.name;
        let delegates = ConfigFile::read(ours)?.multus_config().delegates;
        let wrapped = ferrule_cni::Network::from_json(delegates.first().context("no delegate")?)?;
        Ok(wrapped.name == name)
    };
    same_name().unwrap_or(false)
}

/// The path at which the runtime would see this primary config.
fn in_sight(paths: &Paths, primary: &Path) -> PathBuf {
    let is_retired = primary.extension().is_some_and(|end| end == RETIRED);
    let name = if is_retired { primary.file_stem() } else { primary.file_name() };
    paths.cni_conf_dir.join(name.unwrap_or_default())
}

/// Also removes the draft of an installer that was killed, which may hold the token.
pub(super) fn remove(path: &Path) -> Result<()> {
    let existed = path.exists();
    files::remove(path)?;
    if existed {
        eprintln!("removed {}", path.display());
    }
    Ok(())
}
