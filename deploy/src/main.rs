//! `ferrule`: the node's installer and the operator's tool.

fn main() -> std::process::ExitCode {
    ferrule_k8s::use_built_in_resolvers();
    ferrule_deploy::main()
}
