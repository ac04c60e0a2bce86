//! Takes Ferrule's whereabouts off a node. The flat file's other keys stay.

use anyhow::Result;
use ferrule_cni::files;
use ferrule_json::Object;
use ferrule_whereabouts::{FLAT_FILE, NODE_NAME_FILE, TYPE, Whereabouts, is_ours};

use super::plan::remove;
use crate::node::paths::{Paths, WHEREABOUTS_KUBECONFIG};
use crate::node::place;

pub(super) async fn remove_from(paths: &Paths) -> Result<()> {
    let Some(kubeconfig) = paths.whereabouts_kubeconfig() else { return Ok(()) };
    let plugin = Whereabouts::default();
    if let Err(error) = plugin.finish_releases(&kubeconfig).await {
        eprintln!(
            "addresses stay taken, and their records stay in {}: {error}",
            plugin.state_dir.display()
        );
    }
    plugin.remove_leftovers()?;
    let (binary, flat_file) = (paths.cni_bin_dir.join(TYPE), paths.cni_conf_dir.join(FLAT_FILE));
    files::remove(&ferrule_files::draft_of(&binary))?;
    if is_ours(&binary) {
        remove(&binary)?;
    }
    let flat = files::read(&flat_file, ferrule_json::MAX_BYTES)?.unwrap_or_default();
    let mut flat: Object = ferrule_json::from_slice(&flat).unwrap_or_default();
    if flat.remove("kubernetes").is_some_and(|it| it.to_string().contains(WHEREABOUTS_KUBECONFIG)) {
        if flat.is_empty() {
            remove(&flat_file.with_file_name(NODE_NAME_FILE))?;
            remove(&flat_file)?;
        } else {
            place::private(&flat_file, &serde_json::to_vec_pretty(&flat)?)?;
        }
    }
    remove(&kubeconfig)?;
    // It stays if anyone else has a file there.
    let _ = std::fs::remove_dir(kubeconfig.with_file_name(""));
    Ok(())
}
