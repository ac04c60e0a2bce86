//! `ferrule`: the node's installer and the operator's tool.

fn main() -> std::process::ExitCode {
    ferrule_deploy::main()
}
