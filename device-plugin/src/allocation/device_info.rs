//! A device-info file for each network device that a pool has. They outlive the process, since
//! multus reads one whenever it rebuilds a sandbox.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use ferrule_cni::files;
use ferrule_pci::PciAddress;
use ferrule_pci::device_info::{self, DeviceInfo, Pci, Vdpa, plugin_path};

use crate::config::Config;
use crate::device::{Device, Kind};
use crate::plan::{Assignment, Holders, Plan};

pub(crate) struct InfoFiles {
    dir: PathBuf,
    /// What an earlier process left, until this one has settled the device.
    inherited: HashMap<PciAddress, Vec<PathBuf>>,
    /// By device id.
    written: BTreeMap<String, PathBuf>,
}

impl InfoFiles {
    pub(crate) fn open(dir: &Path) -> Result<Self> {
        let mut inherited = HashMap::<_, Vec<_>>::new();
        for (address, path) in device_info::plugin_files(dir)? {
            inherited.entry(address).or_default().push(path);
        }
        Ok(Self { dir: dir.into(), inherited, written: BTreeMap::new() })
    }

    /// The resources that an earlier process offered the device through. One that the config no
    /// longer has goes by its file's name.
    pub(crate) fn previous_pools(&self, config: &Config, device: &Device) -> Vec<String> {
        let files = self.inherited.get(&device.address()).filter(|_| device.kind == Kind::Net);
        let resource = |path: &PathBuf| {
            let known = resource_of(&self.dir, config, &device.id, path);
            known.map_or_else(|| path.display().to_string(), str::to_owned)
        };
        files.into_iter().flatten().map(resource).collect()
    }

    /// Whether an earlier process offered the device through `resource`, and no other device plugin.
    pub(crate) fn was_offered(&self, device: &Device, resource: &str) -> bool {
        let files = self.inherited.get(&device.address());
        files.is_some_and(|files| files.contains(&plugin_path(&self.dir, resource, &device.id)))
    }

    pub(crate) fn sync(&mut self, config: &Config, plan: &Plan, holders: &Holders) -> Result<()> {
        let of_net = plan.assignments.iter().filter(|(_, it)| it.device.kind == Kind::Net);
        let wanted: BTreeMap<_, _> = of_net
            .map(|(id, it)| (id.clone(), plugin_path(&self.dir, &it.pool.resource, id)))
            .collect();
        let mut obsolete: Vec<_> = self
            .written
            .iter()
            .filter(|&(id, path)| wanted.get(id) != Some(path))
            .map(|(_, path)| path.clone())
            .collect();

        self.inherited.retain(|address, paths| {
            let id = address.to_string();
            let is_free = !plan.waiting.contains_key(&id) && !holders.may_hold(&id);
            // A file that is not of our pools, for a device that we do not offer, is another plugin's.
            let is_settled = |path: &mut PathBuf| {
                wanted.contains_key(&id)
                    || is_free && resource_of(&self.dir, config, &id, path).is_some()
            };
            obsolete.extend(
                paths.extract_if(.., is_settled).filter(|path| wanted.get(&id) != Some(path)),
            );
            !paths.is_empty()
        });
        self.written = wanted;

        let removed = obsolete.iter().map(|path| Ok(files::remove(path)?));
        let written = plan.listed().map(|assignment| ensure(&self.dir, assignment));
        // One failure must not keep the other files from being right.
        removed.chain(written).reduce(Result::and).unwrap_or(Ok(()))
    }
}

fn resource_of<'a>(dir: &Path, config: &'a Config, id: &str, path: &Path) -> Option<&'a str> {
    config
        .pools
        .iter()
        .map(|pool| &*pool.resource)
        .find(|resource| plugin_path(dir, resource, id) == path)
}

/// Writes a network device's file, unless it is right already.
pub(super) fn ensure(dir: &Path, assignment: &Assignment) -> Result<()> {
    let Assignment { pool, device, grants, .. } = assignment;
    if device.kind != Kind::Net {
        return Ok(());
    }
    let rdma = device.wiring.rdma.as_ref().filter(|_| grants.rdma);
    let info = match device.vdpa.as_ref().filter(|_| grants.vdpa) {
        Some(vdpa) => DeviceInfo::from(Vdpa {
            parent_device: vdpa.name.clone(),
            driver: vdpa.driver.as_deref().unwrap_or_default().trim_end_matches("_vdpa").into(),
            path: vdpa.node.as_ref().map(|name| format!("/dev/{name}")).unwrap_or_default(),
            pci_address: device.id.clone(),
            ..Vdpa::default()
        }),
        None => DeviceInfo::from(Pci {
            pci_address: device.id.clone(),
            rdma_device: rdma.map(|rdma| rdma.names.join(",")).unwrap_or_default(),
            ..Pci::default()
        }),
    };
    // While a pod has the RDMA device, only the file still knows its name.
    let knows_less = rdma.is_some_and(|rdma| rdma.names.is_empty());
    let path = plugin_path(dir, &pool.resource, &device.id);
    match DeviceInfo::read(&path) {
        Ok(Some(present)) if present == info || knows_less => Ok(()),
        _ => Ok(info.write(&path)?),
    }
}
