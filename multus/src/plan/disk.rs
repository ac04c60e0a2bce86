//! Network configs that are files on the node.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ferrule_cni::{AddResult, Error, Network, NetworkName, Version, files};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Config;
use crate::error::{Result, invalid};

const EXTENSIONS: &[&str] = &["conf", "conflist", "json"];

/// The config in `dir` that has this `name`.
pub(super) fn by_name(dir: &Path, name: &str) -> Result<Network> {
    let mut unreadable = None;
    for path in listing(dir, EXTENSIONS)? {
        match read(&path).and_then(|config| Network::from_json(&config).map_err(in_file(&path))) {
            Ok(network) if network.name.as_ref().is_some_and(|own| own.as_str() == name) => {
                return Ok(network);
            }
            Ok(_) => {}
            // Another network's broken file must not stop this one.
            Err(error) => unreadable = unreadable.or(Some(error)),
        }
    }
    let error = invalid(format_args!("no config in {} has the name {name:?}", dir.display()));
    Err(unreadable.into_iter().fold(error, Error::and))
}

/// The config in a file, or the first in a directory that is not multus's own.
pub(super) fn at_path(path: &Path) -> Result<Network> {
    if !path.is_dir() {
        return with_drop_ins(path);
    }
    for file in listing(path, EXTENSIONS)? {
        let network = Network::from_json(&read(&file)?).map_err(in_file(&file))?;
        if !Config::is_multus(&network) {
            return Ok(network);
        }
    }
    Err(invalid(format_args!("{} holds no network config", path.display())))
}

/// A list goes on with the plugins in the directory of its name beside it.
fn with_drop_ins(path: &Path) -> Result<Network> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct List {
        name: Option<NetworkName>,
        load_only_inlined_plugins: bool,
        plugins: Vec<Value>,
    }
    let mut config = read(path)?;
    if path.extension().is_some_and(|extension| extension == "conflist") {
        let mut list: List =
            ferrule_json::from_value(&config).map_err(Error::from).map_err(in_file(path))?;
        if let (Some(name), Some(config), false) =
            (&list.name, config.as_object_mut(), list.load_only_inlined_plugins)
        {
            list.plugins.extend(drop_ins(path, name)?);
            ferrule_json::set(config, "plugins", list.plugins);
        }
    }
    Network::from_json(&config).map_err(in_file(path))
}

/// The plugins in the directory `name` beside `path`, if there are any.
pub(super) fn auxiliary_chain(
    path: &Path,
    name: &NetworkName,
    version: Version,
) -> Result<Option<Network>> {
    let mut plugins = drop_ins(path, name)?;
    let Some(first) = plugins.first_mut() else { return Ok(None) };
    if let Some(first) = first.as_object_mut() {
        // Chained plugins need a result to pass on. Upstream runs a binary, `passthru`, to get this one.
        ferrule_json::set(first, "prevResult", AddResult::default().to_json(version));
    }
    let chain =
        Network::from_json(&json!({"cniVersion": version, "name": name, "plugins": plugins}));
    chain.map(Some).map_err(in_file(&path.with_file_name(name.as_str())))
}

fn drop_ins(beside: &Path, name: &NetworkName) -> Result<Vec<Value>> {
    listing(&beside.with_file_name(name.as_str()), &["conf"])?
        .iter()
        .map(|path| read(path))
        .collect()
}

/// Sorted by name. A missing directory is an empty one.
fn listing(dir: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let entries = match dir.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(files::failed("list", dir))?,
    };
    let is_config = |path: &PathBuf| {
        path.extension().is_some_and(|own| extensions.iter().any(|one| own == *one))
    };
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_config).collect();
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

fn read(path: &Path) -> Result<Value> {
    let text = files::read(path, ferrule_json::MAX_BYTES)?.ok_or_else(|| invalid("no such file"));
    text.and_then(|text| Ok(ferrule_json::parse(&text)?)).map_err(in_file(path))
}

fn in_file(path: &Path) -> impl FnOnce(Error) -> Error {
    move |error| error.context(path.display())
}
