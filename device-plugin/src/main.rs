//! `sriovdp`, the SR-IOV device plugin.

fn main() -> std::process::ExitCode {
    ferrule_k8s::use_built_in_resolvers();
    ferrule_device_plugin::main(std::env::args_os())
}
