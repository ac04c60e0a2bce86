//! A node in a temporary folder, and the plugin running on it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Output};
use std::time::{Duration, Instant};

use ferrule_kubelet::device_plugin::device_plugin_client::DevicePluginClient;
use ferrule_kubelet::device_plugin::{
    AllocateRequest, ContainerAllocation, Device, DeviceIds, DeviceList, Empty,
};
use ferrule_pci::fake::Tree;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::transport::Channel;
use tonic::{Status, Streaming};

const DEADLINE: Duration = Duration::from_secs(60);

pub(crate) async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

pub(crate) fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// The whole reply, head and body.
pub(crate) fn http_get(address: SocketAddr, path: &str) -> String {
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

pub(crate) struct Rig {
    dir: TempDir,
    pub tree: Tree,
}

impl Rig {
    pub(crate) fn new() -> Self {
        // In memory, as sysfs is: a large tree has 100,000 entries.
        let dir = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        for folder in ["k/device-plugins", "k/plugins_registry", "etc", "bin"] {
            fs::create_dir_all(dir.path().join(folder)).unwrap();
        }
        Self { tree: Tree::new(dir.path().join("sys")), dir }
    }

    /// Two VFs, both in the pool `a`.
    pub(crate) fn with_one_pool() -> Self {
        let rig = Self::new();
        rig.add_ice(1, 2);
        rig.configure(json!([{"resourceName": "a", "selectors": {}}]));
        rig
    }

    /// Adds an E810 port, `ice<N>` on bus `0x<N>0`, with VFs from the next bus on.
    pub(crate) fn add_ice(&self, number: usize, vfs: usize) -> Vec<ferrule_pci::fake::Device> {
        let pf = self.tree.function(&format!("{number:x}0:00.0"), 0x8086, 0x1592);
        let pf = pf.driver("ice").netdev(&format!("ice{number}"));
        let vf = |n| {
            let vf =
                self.tree.function(&format!("{number:x}1:{:02x}.{}", n / 8, n % 8), 0x8086, 0x1889);
            vf.vf_of(&pf)
                .driver("iavf")
                .netdev(&format!("ice{number}v{n}"))
                .attribute("numa_node", "1")
        };
        (0..vfs).map(vf).collect()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces a file by rename.
    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path("draft"), text).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    pub(crate) fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub(crate) fn configure(&self, pools: Value) {
        self.write("etc/config.json", &json!({"resourceList": pools}).to_string());
    }

    /// Writes the checkpoint of a kubelet whose one pod holds these devices.
    pub(crate) fn hold(&self, resource: &str, ids: &[&str]) {
        let entry = json!({"PodUID": "u", "ResourceName": resource, "DeviceIDs": {"1": ids}});
        let checkpoint = json!({"Data": {"PodDeviceEntries": [entry]}});
        self.write("k/device-plugins/kubelet_internal_checkpoint", &checkpoint.to_string());
    }

    fn command(&self, flags: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sriovdp"));
        let folders = "-config-file etc/config.json -sysfs-root sys -kubelet-dir k -device-info-dir info -cdi-dir cdi";
        // Only events can explain what a test sees.
        command.args(format!("{folders} -rescan-seconds 3600 {flags}").split_whitespace());
        command.current_dir(self.dir.path()).env("PATH", self.path("bin"));
        command
    }

    pub(crate) fn run(&self, flags: &str) -> Output {
        self.command(flags).output().unwrap()
    }

    pub(crate) fn start(&self, flags: &str) -> Plugin {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        Plugin(self.command(flags).stderr(log).spawn().unwrap())
    }

    pub(crate) async fn logs(&self, text: &str) {
        until(text, async || self.read("log").contains(text).then_some(())).await;
    }

    pub(crate) async fn dial(&self, socket: &str) -> Channel {
        until(socket, async || ferrule_kubelet::connect(&self.path(socket)).await.ok()).await
    }

    /// Connects to a pool with the default prefix, as the kubelet's plugin watcher would.
    pub(crate) async fn pool(&self, name: &str) -> Pool {
        Pool::watch(self.dial(&format!("k/plugins_registry/intel.com_{name}.sock")).await).await
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.path("log")).unwrap_or_default());
        }
    }
}

pub(crate) struct Plugin(Child);

impl Plugin {
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub(crate) async fn stop(mut self) {
        self.signal(Signal::TERM);
        assert!(until("its exit", async || self.0.try_wait().unwrap()).await.success());
    }

    pub(crate) fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0.id()).into()
    }

    /// A number from a file in its `/proc` folder that has one `key: value` on each line.
    pub(crate) fn figure(&self, file: &str, key: &str) -> u64 {
        let text = fs::read_to_string(self.proc(file)).unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }
}

impl Drop for Plugin {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) struct Pool {
    pub client: DevicePluginClient<Channel>,
    lists: Streaming<DeviceList>,
}

impl Pool {
    pub(crate) async fn watch(channel: Channel) -> Self {
        let mut client = DevicePluginClient::new(channel);
        Self { lists: client.list_and_watch(Empty {}).await.unwrap().into_inner(), client }
    }

    /// The next list, or `None` if the plugin hangs up.
    pub(crate) async fn next(&mut self) -> Option<Vec<Device>> {
        let list =
            tokio::time::timeout(DEADLINE, self.lists.message()).await.expect("a list comes");
        Some(list.ok()??.devices)
    }

    pub(crate) async fn next_ids(&mut self) -> Vec<String> {
        self.next().await.unwrap().into_iter().map(|device| device.id).collect()
    }

    pub(crate) async fn allocate(&mut self, ids: &[&str]) -> Result<ContainerAllocation, Status> {
        let containers = vec![DeviceIds { ids: ids.iter().map(ToString::to_string).collect() }];
        Ok(self
            .client
            .allocate(AllocateRequest { containers })
            .await?
            .into_inner()
            .containers
            .remove(0))
    }
}
