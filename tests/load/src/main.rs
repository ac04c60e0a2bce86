//! Measures the components beside their Go peers, and abuses them.

mod bench;
mod call;
mod soak;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
enum Verb {
    /// Measure in the lab, and print a table
    Bench {
        /// A folder of Go programs to measure too
        #[arg(long)]
        peers: Option<PathBuf>,
        /// What to measure; by default, all
        work: Vec<bench::Work>,
    },
    /// Take one kind of measurement on this machine, which must be one of the lab's
    #[command(hide = true)]
    Probe {
        work: bench::Work,
        #[command(flatten)]
        programs: bench::Programs,
    },
    /// Attach and detach VFs under abuse on this machine, which must be one of the lab's nodes
    #[command(hide = true)]
    Soak(soak::Plan),
}

fn main() -> anyhow::Result<()> {
    match Verb::parse() {
        Verb::Bench { peers, work } => bench::run(&work, peers.as_deref()),
        Verb::Probe { work, programs } => {
            println!("{}", serde_json::to_string(&work.probe(&programs)?)?);
            Ok(())
        }
        Verb::Soak(plan) => {
            println!("{}", serde_json::to_string(&plan.run()?)?);
            Ok(())
        }
    }
}
