//! The `lab` command.

fn main() -> std::process::ExitCode {
    ferrule_lab::main()
}
