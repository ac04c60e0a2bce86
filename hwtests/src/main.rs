//! The `hwtests` command.

fn main() -> std::process::ExitCode {
    ferrule_hwtests::main()
}
