use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::Deserialize;

use crate::devices::{Devices, add_devices};
use crate::error::Error;

const MAX_BYTES: u64 = 64 << 20;

/// What the kubelet's device manager last wrote to disk.
///
/// It has every allocation, init containers' too. It also keeps a deleted pod until the kubelet
/// next allocates a device.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Checkpoint {
    /// Each pod's devices, by the pod's UID.
    pub pods: BTreeMap<String, Devices>,
    /// The resources that device plugins have registered.
    pub resources: BTreeSet<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Stored {
    data: Data,
}

// Go writes an empty list or map as `null`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Data {
    pod_device_entries: Option<Vec<Entry>>,
    registered_devices: Option<BTreeMap<String, Option<Vec<String>>>>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "PodUID")]
    pod: String,
    #[serde(rename = "ResourceName")]
    resource: String,
    #[serde(rename = "DeviceIDs")]
    ids_by_numa_node: Option<BTreeMap<String, Vec<String>>>,
}

impl Checkpoint {
    /// Reads a checkpoint of at most 64 MiB.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_with_offered(path).map(|(checkpoint, _)| checkpoint)
    }

    /// Also gives each resource's healthy devices, whether a pod has them or not.
    pub fn read_with_offered(path: &Path) -> Result<(Self, Devices), Error> {
        let parse = |file: File| {
            if file.metadata()?.len() > MAX_BYTES {
                let limit = "larger than the limit of 64 MiB";
                return Err(io::Error::new(io::ErrorKind::FileTooLarge, limit));
            }
            Self::parse(BufReader::new(file.take(MAX_BYTES)))
        };
        File::open(path)
            .and_then(parse)
            .map_err(|cause| Error::Checkpoint { path: path.into(), cause })
    }

    fn parse(json: impl Read) -> io::Result<(Self, Devices)> {
        let Stored { data } = serde_json::from_reader(json)?;
        let mut offered = Devices::new();
        for (resource, ids) in data.registered_devices.unwrap_or_default() {
            add_devices(&mut offered, resource, ids.unwrap_or_default());
        }
        let mut checkpoint =
            Self { resources: offered.keys().cloned().collect(), ..Self::default() };
        for entry in data.pod_device_entries.unwrap_or_default() {
            let ids = entry.ids_by_numa_node.unwrap_or_default().into_values().flatten();
            add_devices(checkpoint.pods.entry(entry.pod).or_default(), entry.resource, ids);
        }
        Ok((checkpoint, offered))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"{"Data":{"PodDeviceEntries":[
        {"PodUID":"u","ContainerName":"init","ResourceName":"a/b","DeviceIDs":{"1":["y"]},"AllocResp":"Cg=="},
        {"PodUID":"u","ContainerName":"app","ResourceName":"a/b","DeviceIDs":{"1":["y"],"-1":["x"]}}],
        "RegisteredDevices":{"a/b":["z","x","y"],"a/c":null}},"Checksum":1}"#;

    #[test]
    fn a_pods_containers_and_numa_nodes_are_merged() {
        let (checkpoint, offered) = Checkpoint::parse(SAMPLE.as_bytes()).unwrap();
        assert_eq!(offered["a/b"], ["x", "y", "z"]);
        assert_eq!(checkpoint.pods["u"]["a/b"], ["x", "y"]);
        assert_eq!(Vec::from_iter(checkpoint.resources), ["a/b", "a/c"]);
    }

    #[test]
    fn a_node_with_no_pods_has_no_entries() {
        let json = r#"{"Data":{"PodDeviceEntries":null,"RegisteredDevices":{}},"Checksum":1}"#;
        assert_eq!(Checkpoint::parse(json.as_bytes()).unwrap().0, Checkpoint::default());
    }

    #[test]
    fn a_torn_file_never_reads_as_fewer_holders() {
        for length in 0..SAMPLE.len() {
            Checkpoint::parse(&SAMPLE.as_bytes()[..length]).unwrap_err();
        }
    }
}
