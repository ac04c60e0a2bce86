//! What the device plugin tells a kubelet.

use std::fs::{self, File};

use anyhow::{Context, Result};
use ferrule_kubelet::device_plugin::{ContainerAllocation, HEALTHY};
use serde_json::{Value, json};

use super::fixtures::bind_vfio;
use crate::plugin::{Config, DevicePlugin, RESOURCE_PREFIX};
use crate::rig::CDI_DIR;
use crate::trial::{Step, Stop, Trial};

const MAX_SPEC_BYTES: usize = 4 << 20;

pub(super) fn discovery(t: &Trial) -> Step {
    let vfs = t.card.function.vfs()?;
    let rest = json!({
        "vendors": [format!("{:04x}", vfs[1].vendor_id()?)],
        "devices": [format!("{:04x}", vfs[1].device_id()?)],
        "drivers": [vfs[1].driver()?],
        "pfNames": [t.card.name],
    });
    let plugin = start(t, &[vf_pool(t, "first", 0), pool("rest", rest)], &[])?;

    for (name, selects, members) in [
        ("first", "rootDevices with an index selects that VF", &vfs[..1]),
        ("rest", "vendor, device, driver and PF name select the others", &vfs[1..]),
    ] {
        let offered = plugin.devices(name).map_err(Stop::blame)?;
        let mut expected = Vec::new();
        for vf in members {
            let numa: Vec<_> = vf.numa_node()?.map(i64::from).into_iter().collect();
            expected.push((vf.address().to_string(), numa));
        }
        expected.sort();
        let (ids, numa): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
        let offered_ids: Vec<_> = offered.iter().map(|device| device.id.as_str()).collect();
        t.expect(selects, offered_ids == ids, offered_ids.join(" "));

        let healthy = offered.iter().filter(|device| device.health == HEALTHY).count();
        let claim = format!("pool {name} is healthy");
        t.expect(claim, healthy == members.len(), format!("{healthy} of {}", members.len()));

        let topologies = offered.into_iter().map(|device| device.topology.unwrap_or_default());
        let mut nodes: Vec<Vec<_>> = topologies
            .map(|topology| topology.nodes.iter().map(|node| node.id).collect())
            .collect();
        let matches = nodes == numa;
        nodes.dedup();
        t.expect(
            format!("pool {name} has sysfs's NUMA nodes"),
            matches,
            format!("{:?}", nodes.concat()),
        );
    }
    Ok(())
}

pub(super) fn allocate(t: &Trial) -> Step {
    let mut pools = vec![vf_pool(t, "kernel", 1)];
    let has_vfio = match bind_vfio(t, 0) {
        Err(Stop::Skip(why)) => {
            t.left_out("device nodes and CDI", why);
            false
        }
        bound => bound.map(|()| true)?,
    };
    pools.extend(has_vfio.then(|| vf_pool(t, "vfio", 0)));
    let plugin = start(t, &pools, &[])?;
    allocate_one(t, &plugin, "kernel", 1)?;
    if !has_vfio {
        return Ok(());
    }

    let nodes = allocate_one(t, &plugin, "vfio", 0)?.devices;
    expect_vfio_nodes(t, "Allocate", nodes.into_iter().map(|node| node.host_path).collect())?;
    drop(plugin);

    let plugin = start(t, &pools[1..], &["-use-cdi"])?;
    let allocation = allocate_one(t, &plugin, "vfio", 0)?;
    expect_vfio_nodes(t, "the CDI spec", cdi_nodes(&allocation).map_err(Stop::blame)?)
}

pub(super) fn restart(t: &Trial) -> Step {
    const IN_USE: u32 = 2;
    let pools = [pool("all", json!({"rootDevices": [t.card.function.address()]}))];
    let ids: Vec<_> = t.card.function.vfs()?.iter().map(|vf| vf.address().to_string()).collect();
    // With no kubelet to say that a pod holds them, a plugin may call the VFs in use unhealthy.
    let expect_all = |plugin: &DevicePlugin, when: &str| -> Step {
        let offered = plugin.devices("all").map_err(Stop::blame)?;
        let health = |id: &String| offered.iter().find(|it| it.id == *id).map(|it| &*it.health);
        let (listed, free) = (ids.iter().filter_map(health).count(), &ids[IN_USE as usize..]);
        let healthy = free.iter().filter(|id| health(id) == Some(HEALTHY)).count();
        t.expect(
            format!("the pool has each VF {when}"),
            listed == ids.len() && offered.len() == listed && healthy == free.len(),
            format!(
                "{listed} of {} listed, {healthy} of {} free ones healthy",
                ids.len(),
                free.len()
            ),
        );
        Ok(())
    };
    let mut plugin = start(t, &pools, &[])?;
    expect_all(&plugin, "at first")?;
    (0..IN_USE).try_for_each(|vf| allocate_one(t, &plugin, "all", vf).map(drop))?;
    let (a, b) = (t.tenant(0, &Config::new())?, t.tenant(1, &Config::new())?);
    t.lossless("a stream between two pods loses nothing meanwhile", a.to(&b), || {
        plugin.reconnect().map_err(Stop::blame)?;
        expect_all(&plugin, "after the kubelet's restart")?;
        drop(plugin);
        expect_all(&start(t, &pools, &[])?, "after the plugin is killed and started")
    })
}

pub(super) fn start(t: &Trial, pools: &[Value], flags: &[&str]) -> Step<DevicePlugin> {
    DevicePlugin::start(t.bench.programs, pools, flags).map_err(Stop::blame)
}

/// A pool of one VF.
pub(super) fn vf_pool(t: &Trial, name: &str, vf: u32) -> Value {
    pool(name, json!({"rootDevices": [format!("{}#{vf}", t.card.function.address())]}))
}

fn pool(name: &str, selectors: Value) -> Value {
    json!({"resourceName": name, "selectors": selectors})
}

fn allocate_one(
    t: &Trial,
    plugin: &DevicePlugin,
    pool: &str,
    vf: u32,
) -> Step<ContainerAllocation> {
    let id = t.card.vf(vf)?.address().to_string();
    // A kubelet lists before it allocates, and Go's plugin writes its CDI spec only then.
    let allocation =
        plugin.devices(pool).and_then(|_| plugin.allocate(pool, &id)).map_err(Stop::blame)?;
    let variable = format!("PCIDEVICE_{RESOURCE_PREFIX}_{pool}").replace('.', "_").to_uppercase();
    let value = allocation.envs.get(&variable).map_or("unset", String::as_str);
    t.expect(format!("{variable} names the VF"), value == id, value);
    Ok(allocation)
}

fn expect_vfio_nodes(t: &Trial, source: &str, paths: Vec<String>) -> Step {
    let group = t.card.vf(0)?.iommu_group()?.context("the VF has lost its IOMMU group")?.number;
    let needed = ["/dev/vfio/vfio".to_owned(), format!("/dev/vfio/{group}")];
    let complete = needed.iter().all(|node| paths.contains(node));
    t.expect(format!("{source} gives the VF's vfio nodes"), complete, paths.join(" "));
    // Opening an unknown device node can have effects, so no other is tried.
    for path in paths.iter().filter(|path| path.starts_with("/dev/vfio/")) {
        let error = File::options().read(true).write(true).open(path).err();
        let observed = error.as_ref().map_or("opened".into(), ToString::to_string);
        t.expect(format!("{path} from {source} opens"), error.is_none(), observed);
    }
    Ok(())
}

/// The host's device nodes that a runtime would find for an allocation's CDI names.
fn cdi_nodes(allocation: &ContainerAllocation) -> Result<Vec<String>> {
    let annotated = allocation.annotations.iter().filter(|(key, _)| key.starts_with("cdi.k8s.io/"));
    let annotated = annotated.flat_map(|(_, names)| names.split(','));
    let names: Vec<_> = allocation.cdi_devices.iter().map(|d| &*d.name).chain(annotated).collect();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let mut paths = Vec::new();
    for entry in fs::read_dir(CDI_DIR)? {
        let path = entry?.path();
        if !path.extension().is_some_and(|kind| kind == "yaml" || kind == "json") {
            continue;
        }
        let text = ferrule_files::read(&path, MAX_SPEC_BYTES)?;
        let spec: Value = serde_saphyr::from_slice(&text)
            .with_context(|| format!("the CDI spec {} is not YAML or JSON", path.display()))?;
        for device in list(&spec["devices"]) {
            let name = [&spec["kind"], &device["name"]].map(|part| part.as_str().unwrap_or(""));
            if names.contains(&&*name.join("=")) {
                let host_path = |node: Value| {
                    node["hostPath"].as_str().or(node["path"].as_str()).map(Into::into)
                };
                paths.extend(
                    list(&device["containerEdits"]["deviceNodes"])
                        .into_iter()
                        .filter_map(host_path),
                );
            }
        }
    }
    Ok(paths)
}
