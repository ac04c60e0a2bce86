//! A stand-in for the kubelet's plugin watcher and device manager.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ferrule_kubelet::device_plugin::device_plugin_client::DevicePluginClient;
use ferrule_kubelet::device_plugin::{
    self, AllocateRequest, ContainerAllocation, Device, DeviceIds,
};
use ferrule_kubelet::plugin_registration::registration_client::RegistrationClient;
use ferrule_kubelet::plugin_registration::{self, RegistrationStatus};
use ferrule_kubelet::{KubeletDir, connect};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tonic::transport::Channel;

use super::programs::Programs;
use crate::process::{Process, contents, last_words, memory_file};
use crate::rig::SCRATCH_DIR;
use crate::wait::poll;

pub(crate) const RESOURCE_PREFIX: &str = "hwtests.test";
/// For the plugin's start, and for each call.
const DEADLINE: Duration = Duration::from_secs(30);

/// A running `sriovdp` whose pools have registered. It ends when this is dropped.
pub(crate) struct DevicePlugin {
    pools: BTreeMap<String, DevicePluginClient<Channel>>,
    runtime: Runtime,
    process: Process,
    log: File,
}

impl DevicePlugin {
    /// Each of `pools` must match a device, since an empty one need not register.
    pub(crate) fn start(programs: &Programs, pools: &[Value], flags: &[&str]) -> Result<Self> {
        let (kubelet, config) = (KubeletDir::default(), Path::new(SCRATCH_DIR).join("pools.json"));
        fs::write(&config, json!({"resourceList": pools}).to_string())?;
        // An earlier plugin was killed, and has left its sockets.
        let _ = fs::remove_dir_all(kubelet.plugins_registry());
        fs::create_dir_all(kubelet.plugins_registry())?;
        fs::create_dir_all(kubelet.device_plugins())?;

        let log = memory_file()?;
        let mut command = Command::new(programs.sriovdp.as_ref().context("there is no sriovdp")?);
        command.args(["-logtostderr", "-resource-prefix", RESOURCE_PREFIX, "-config-file"]);
        command.arg(config).args(flags).stdin(Stdio::null());
        let process = Process::spawn(command.stdout(log.try_clone()?).stderr(log.try_clone()?))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut plugin = Self { pools: BTreeMap::new(), runtime, process, log };
        plugin.await_pools(pools.len())?;
        Ok(plugin)
    }

    /// Drops each connection and registers the pools again, as a kubelet that restarts does.
    pub(crate) fn reconnect(&mut self) -> Result<()> {
        let count = std::mem::take(&mut self.pools).len();
        self.await_pools(count)
    }

    fn await_pools(&mut self, count: usize) -> Result<()> {
        let mut unmet = None;
        poll(DEADLINE, || {
            // A socket can be there a moment before it is served.
            unmet = self.register_all(&KubeletDir::default().plugins_registry()).err();
            anyhow::Ok(self.pools.len() >= count || self.process.0.try_wait()?.is_some())
        })?;
        if self.pools.len() < count {
            let said = last_words(&contents(&self.log)?);
            let cause = unmet.map(|error| format!(" ({error:#})")).unwrap_or_default();
            bail!("sriovdp registered {} of {count} pools{cause}: {said}", self.pools.len());
        }
        Ok(())
    }

    fn register_all(&mut self, registry: &Path) -> Result<()> {
        for entry in fs::read_dir(registry)? {
            let socket = entry?.path();
            let (name, client) = self.rpc(async {
                let mut plugin = RegistrationClient::new(connect(&socket).await?);
                let info = plugin.get_info(plugin_registration::Empty {}).await?.into_inner();
                let status = RegistrationStatus { plugin_registered: true, error: String::new() };
                plugin.notify_registration_status(status).await?;
                let endpoint = if info.endpoint.is_empty() { socket } else { info.endpoint.into() };
                Ok((info.name, DevicePluginClient::new(connect(&endpoint).await?)))
            })?;
            self.pools.insert(name, client);
        }
        Ok(())
    }

    /// What a pool offers now, by id.
    pub(crate) fn devices(&self, pool: &str) -> Result<Vec<Device>> {
        let mut client = self.client(pool)?;
        self.rpc(async {
            let mut lists = client.list_and_watch(device_plugin::Empty {}).await?.into_inner();
            let mut devices = lists.message().await?.context("it sent no device list")?.devices;
            devices.sort_by(|a, b| a.id.cmp(&b.id));
            Ok(devices)
        })
    }

    pub(crate) fn allocate(&self, pool: &str, id: &str) -> Result<ContainerAllocation> {
        let mut client = self.client(pool)?;
        let request = AllocateRequest { containers: vec![DeviceIds { ids: vec![id.into()] }] };
        self.rpc(async {
            client.allocate(request).await?.into_inner().containers.pop().context("it gave nothing")
        })
    }

    fn client(&self, pool: &str) -> Result<DevicePluginClient<Channel>> {
        let name = format!("{RESOURCE_PREFIX}/{pool}");
        self.pools.get(&name).cloned().with_context(|| format!("sriovdp did not register {name}"))
    }

    fn rpc<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = self.runtime.block_on(async { tokio::time::timeout(DEADLINE, call).await });
        answer.context("sriovdp did not answer")?.context("sriovdp")
    }
}
