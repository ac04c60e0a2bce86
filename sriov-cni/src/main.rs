//! The `sriov` CNI plugin.

fn main() -> std::process::ExitCode {
    ferrule_k8s::use_built_in_resolvers();
    ferrule_cni::main(&ferrule_sriov::Sriov::default())
}
