//! `sriovdp`, the SR-IOV device plugin.

fn main() -> std::process::ExitCode {
    ferrule_device_plugin::main(std::env::args_os())
}
