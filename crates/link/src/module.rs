//! Loading a kernel module from a container that has neither `modprobe` nor the modules.

use rustix::net::{AddressFamily, SocketType, netdevice, socket};

/// Has the kernel run the node's own `modprobe`, and waits for that. Nothing tells whether it worked.
///
/// Asked for a link that it does not have, the kernel tries a module of that name if the caller
/// may load modules (`dev_load`).
pub fn request_module(name: &str) {
    let asked = socket(AddressFamily::INET, SocketType::DGRAM, None);
    let _ = asked.and_then(|socket| netdevice::name_to_index(socket, name));
}
