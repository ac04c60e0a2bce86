//! Every public item of release 0.1.0, and the device-info file that it writes.

use std::path::{Path, PathBuf};
use std::{fs, io};

use ferrule_pci::device_info::{self, DeviceInfo, Pci};
use ferrule_pci::{
    Classes, Error, Function, InvalidAddress, IommuGroup, Netdev, PciAddress, PcieLink, Rdma,
    Subfunction, Sysfs, Vdpa,
};
use serde_json::{Map, Value};

/// A method that reads sysfs and takes no argument.
type Getter<Of, T> = fn(&Of) -> Result<T, Error>;
type Outcome<T> = Result<T, Error>;
type Other = Map<String, Value>;

const _: () = {
    let _: [fn(&str) -> bool; 2] = [ferrule_pci::is_userspace_driver, ferrule_pci::is_vfio_driver];
    let _: fn(&str) -> Result<PciAddress, InvalidAddress> = str::parse;

    let _: fn(PathBuf) -> Sysfs = Sysfs::new;
    let _: fn() -> Sysfs = Sysfs::default;
    let _: fn(&Sysfs) -> bool = Sysfs::is_mounted;
    let _: fn(&Sysfs, PciAddress) -> Outcome<Function> = Sysfs::function;
    let _: Getter<Sysfs, Vec<Function>> = Sysfs::functions;
    let _: fn(&Sysfs, &str) -> Outcome<Option<Function>> = Sysfs::function_of_netdev;
    let _: Getter<Sysfs, bool> = Sysfs::has_iommu;
    let _: fn(&Sysfs, &str) -> Netdev = Sysfs::netdev;
    let _: fn(&Sysfs, &str) -> bool = Sysfs::has_misc_device;
    let _: Getter<Sysfs, Vec<(String, Vdpa)>> = Sysfs::vdpa_devices;

    let _: fn(&Function) -> PciAddress = Function::address;
    let _: [Getter<Function, u16>; 2] = [Function::vendor_id, Function::device_id];
    let _: Getter<Function, (u16, u16)> = Function::subsystem_ids;
    let _: Getter<Function, u8> = Function::class;
    let _: [Getter<Function, Option<String>>; 3] =
        [Function::driver, Function::uplink, Function::acpi_index];
    let _: Getter<Function, Vec<String>> = Function::netdevs;
    let _: Getter<Function, Option<Function>> = Function::pf;
    let _: [Getter<Function, Option<u32>>; 2] = [Function::vf_index, Function::numa_node];
    let _: fn(&Function, u32) -> Outcome<Option<Function>> = Function::vf;
    let _: Getter<Function, Vec<Function>> = Function::vfs;
    let _: [Getter<Function, u32>; 2] = [Function::num_vfs, Function::total_vfs];
    let _: Getter<Function, Option<IommuGroup>> = Function::iommu_group;
    let _: Getter<Function, Option<PcieLink>> = Function::pcie_link;
    let _: fn(&Function) -> Classes<'_> = Function::classes;
    let _: Getter<Function, Vec<Subfunction>> = Function::subfunctions;
    let _: Getter<Function, bool> = Function::is_enabled;
    let _: fn(&Function, u32) -> Outcome<()> = Function::set_num_vfs;
    let _: Getter<Function, ()> = Function::unbind;
    let _: fn(&Function, &str) -> Outcome<()> = Function::bind;

    let _: fn(&Netdev) -> Option<u16> = Netdev::hardware_type;
    let _: fn(&Netdev) -> bool = Netdev::has_carrier;
    let _: [Getter<Netdev, Vec<String>>; 2] = [Netdev::uppers, Netdev::lowers];
    let _: fn(&Netdev) -> (Netdev, String) = |netdev| (netdev.clone(), format!("{netdev:?}"));
    let _: fn(&Subfunction) -> String = Subfunction::name;
    let _: Getter<Subfunction, Option<u32>> = Subfunction::number;
    let _: fn(&Subfunction) -> Classes<'_> = Subfunction::classes;
    let _: Getter<Classes<'static>, Option<Vec<String>>> = Classes::netdevs;
    let _: Getter<Classes<'static>, Option<Rdma>> = Classes::rdma;
    let _: Getter<Classes<'static>, Option<String>> = Classes::uio;

    let _: fn(&Path, &str, &str) -> PathBuf = device_info::plugin_path;
    let _: fn(&Path, &str, &str, &str) -> PathBuf = device_info::cni_path;
    let _: Getter<Path, Vec<(PciAddress, PathBuf)>> = device_info::plugin_files;
    let _: Getter<Path, Option<DeviceInfo>> = DeviceInfo::read;
    let _: fn(&DeviceInfo, &Path) -> Outcome<()> = DeviceInfo::write;
    let _: fn(device_info::Vdpa) -> DeviceInfo = DeviceInfo::from;
};

/// The fields, with no `..`, since a caller can build these.
const _: () = {
    let _ = |number: u32, no_iommu: bool| IommuGroup { number, no_iommu };
    let _ = |[width, max_width]: [u32; 2], [speed, max_speed]: [String; 2]| PcieLink {
        width,
        max_width,
        speed,
        max_speed,
    };
    let _ = |[names, nodes]: [Vec<String>; 2], pkey: Option<u16>| Rdma { names, nodes, pkey };
    let _ = |name: String, [driver, node]: [Option<String>; 2]| Vdpa { name, driver, node };
    let _ = |[kind, version]: [String; 2], pci: Option<Pci>, other: Other| DeviceInfo {
        kind,
        version,
        pci,
        vdpa: None::<device_info::Vdpa>,
        other,
    };
    let _ = |[parent_device, driver, path, pci_address]: [String; 4], other: Other| {
        device_info::Vdpa { parent_device, driver, path, pci_address, other }
    };
    let _ = |error| match error {
        Error::NoDevice { address } => drop::<Vec<PciAddress>>(vec![address]),
        Error::Io { action, path, cause } => {
            drop::<(&str, PathBuf, io::Error)>((action, path, cause))
        }
        Error::NotBound { address, driver } => drop::<(PciAddress, String)>((address, driver)),
    };
};

#[cfg(feature = "fake")]
const _: () = {
    use ferrule_pci::fake::{Device, Tree};

    let _: fn(PathBuf) -> Tree = Tree::new;
    let _: fn(&Tree) -> Sysfs = Tree::sysfs;
    let _: fn(&Tree, &str, &str) = Tree::stack;
    let _: fn(&Tree, &str, u16, u16) -> Device = Tree::function;
    let _: fn(Device, &str, &str) -> Device = Device::attribute;
    let _: [fn(Device, &str) -> Device; 3] = [Device::driver, Device::netdev, Device::without];
    let _: fn(Device, u32) -> Device = Device::iommu_group;
    let _: fn(Device, &Device) -> Device = Device::vf_of;
    let _: fn(Device, u32, u16) -> Device = Device::rdma;
    let _: fn(Device, u32, &str) -> Device = Device::vdpa;
    let _: fn(&Device, &str, u32) -> Device = Device::subfunction;
    let _: fn(Device) = Device::unplug;
};

#[test]
fn the_constants_keep_their_values() {
    assert_eq!(device_info::PLUGIN_DIR, "/var/run/k8s.cni.cncf.io/devinfo/dp");
    assert_eq!(device_info::CNI_DIR, "/var/run/k8s.cni.cncf.io/devinfo/cni");
}

#[test]
fn a_device_info_file_is_read_and_written_as_it_was() {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v1/device.json");
    let (pci_address, rdma_device) = (String::from("0000:03:02.0"), String::from("mlx5_3"));
    let info = DeviceInfo::from(Pci { pci_address, rdma_device, other: Other::new() });
    assert_eq!(DeviceInfo::read(&sample).unwrap().as_ref(), Some(&info));

    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("device.json");
    info.write(&path).unwrap();
    assert_eq!(fs::read(path).unwrap(), fs::read(sample).unwrap());
}
