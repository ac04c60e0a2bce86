//! The public items of release 0.1.0. This file stops compiling if one goes or changes its type.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ferrule_kubelet::{
    Checkpoint, Devices, Error, KubeletDir, PodDevices, PodResources, connect, device_plugin,
    plugin_registration, pod_resources,
};
use tonic::transport::Channel;
use tonic::{Response, Status, Streaming};

/// Each struct has exactly these fields, so that callers can go on building it.
macro_rules! fields {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        let _ = |$($field: $type),*| $name { $($field),* };
    )*};
}

/// The client has these calls, and the server serves whatever implements the trait.
macro_rules! service {
    ($client:ty, $server:ty, $trait:path { $($call:ident($request:ty) -> $reply:ty;)* }) => {{
        fn _serve<T: $trait>(service: T) -> $server {
            <$server>::new(service)
        }
        $(let _ = async |channel: Channel, request: $request| -> Result<Response<$reply>, Status> {
            <$client>::new(channel).$call(request).await
        };)*
    }};
}

type Place = fn(&KubeletDir) -> PathBuf;
type Pairs = BTreeMap<String, String>;

#[test]
fn the_folder_has_the_kubelets_layout() {
    let dir = KubeletDir::new(KubeletDir::DEFAULT);
    let places: [(Place, _); 5] = [
        (KubeletDir::device_plugins, "device-plugins"),
        (KubeletDir::plugins_registry, "plugins_registry"),
        (KubeletDir::registration_socket, "device-plugins/kubelet.sock"),
        (KubeletDir::pod_resources_socket, "pod-resources/kubelet.sock"),
        (KubeletDir::checkpoint, "device-plugins/kubelet_internal_checkpoint"),
    ];
    for (place, name) in places {
        assert_eq!(place(&dir), Path::new("/var/lib/kubelet").join(name));
        assert_eq!(place(&dir), place(&KubeletDir::default()));
    }
}

#[tokio::test]
async fn each_reader_names_the_file_that_is_missing() {
    fields! {
        Checkpoint { pods: BTreeMap<String, Devices>, resources: BTreeSet<String> }
        PodDevices { namespace: String, name: String, devices: BTreeMap<String, Vec<String>> }
    }
    let dir = tempfile::tempdir().unwrap();
    let missing = dir.path().join("missing");
    let client = PodResources::new(&missing, Duration::from_millis(10));
    let checkpoint: Result<Checkpoint, Error> = Checkpoint::read(&missing);
    let channel: Result<Channel, Error> = connect(&missing).await;
    let pod: Result<Option<Devices>, Error> = client.get("namespace", "name").await;
    let pods: Result<Vec<PodDevices>, Error> = client.list().await;

    let _ = |socket, cause: String| Error::Connect { socket, cause };
    let _ = |socket, status: Box<Status>| Error::Refused { socket, status };
    let _ = |socket, deadline: Duration| Error::Timeout { socket, deadline };
    let _ = |path, cause: io::Error| Error::Checkpoint { path, cause };
    for error in [checkpoint.err(), channel.err(), pod.err(), pods.err()] {
        let named: PathBuf = match error.unwrap() {
            Error::Connect { socket, .. } | Error::Refused { socket, .. } => socket,
            Error::Timeout { socket, .. } => socket,
            Error::Checkpoint { path, .. } => path,
        };
        assert_eq!(named, missing);
    }
}

#[test]
fn the_device_plugin_api_is_unchanged() {
    use device_plugin::*;

    assert_eq!([VERSION, HEALTHY, UNHEALTHY], ["v1beta1", "Healthy", "Unhealthy"]);
    assert_eq!(device_plugin_server::SERVICE_NAME, "v1beta1.DevicePlugin");
    assert_eq!(registration_server::SERVICE_NAME, "v1beta1.Registration");
    fields! {
        Empty {}
        RegisterRequest {
            version: String, endpoint: String, resource_name: String, options: Option<Options>
        }
        Options { pre_start_required: bool, get_preferred_allocation_available: bool }
        DeviceList { devices: Vec<Device> }
        Device { id: String, health: String, topology: Option<Topology> }
        Topology { nodes: Vec<NumaNode> }
        NumaNode { id: i64 }
        DeviceIds { ids: Vec<String> }
        PreferenceRequest { containers: Vec<ContainerPreference> }
        ContainerPreference { available: Vec<String>, must_include: Vec<String>, size: i32 }
        PreferenceResponse { containers: Vec<DeviceIds> }
        AllocateRequest { containers: Vec<DeviceIds> }
        AllocateResponse { containers: Vec<ContainerAllocation> }
        ContainerAllocation {
            envs: Pairs, mounts: Vec<Mount>, devices: Vec<DeviceNode>, annotations: Pairs,
            cdi_devices: Vec<CdiDevice>
        }
        Mount { container_path: String, host_path: String, read_only: bool }
        DeviceNode { container_path: String, host_path: String, permissions: String }
        CdiDevice { name: String }
    }
    service!(
        registration_client::RegistrationClient<Channel>,
        registration_server::RegistrationServer<T>,
        registration_server::Registration { register(RegisterRequest) -> Empty; }
    );
    service!(
        device_plugin_client::DevicePluginClient<Channel>,
        device_plugin_server::DevicePluginServer<T>,
        device_plugin_server::DevicePlugin {
            get_device_plugin_options(Empty) -> Options;
            list_and_watch(Empty) -> Streaming<DeviceList>;
            get_preferred_allocation(PreferenceRequest) -> PreferenceResponse;
            allocate(AllocateRequest) -> AllocateResponse;
            pre_start_container(DeviceIds) -> Empty;
        }
    );
}

#[test]
fn the_plugin_watchers_api_is_unchanged() {
    use plugin_registration::*;

    assert_eq!(DEVICE_PLUGIN, "DevicePlugin");
    assert_eq!(registration_server::SERVICE_NAME, "pluginregistration.Registration");
    fields! {
        Empty {}
        PluginInfo {
            r#type: String, name: String, endpoint: String, supported_versions: Vec<String>
        }
        RegistrationStatus { plugin_registered: bool, error: String }
    }
    service!(
        registration_client::RegistrationClient<Channel>,
        registration_server::RegistrationServer<T>,
        registration_server::Registration {
            get_info(Empty) -> PluginInfo;
            notify_registration_status(RegistrationStatus) -> Empty;
        }
    );
}

#[test]
fn the_pod_resources_api_is_unchanged() {
    use pod_resources::{Devices, *};

    assert_eq!(pod_resources_lister_server::SERVICE_NAME, "v1.PodResourcesLister");
    fields! {
        ListRequest {}
        ListResponse { pods: Vec<Pod> }
        GetRequest { name: String, namespace: String }
        GetResponse { pod: Option<Pod> }
        Pod { name: String, namespace: String, containers: Vec<Container> }
        Container { name: String, devices: Vec<Devices> }
        Devices { resource_name: String, ids: Vec<String> }
    }
    service!(
        pod_resources_lister_client::PodResourcesListerClient<Channel>,
        pod_resources_lister_server::PodResourcesListerServer<T>,
        pod_resources_lister_server::PodResourcesLister {
            list(ListRequest) -> ListResponse;
            get(GetRequest) -> GetResponse;
        }
    );
}
