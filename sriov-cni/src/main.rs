//! The `sriov` CNI plugin.

fn main() -> std::process::ExitCode {
    ferrule_cni::main(&ferrule_sriov::Sriov::default())
}
