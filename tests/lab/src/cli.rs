//! The `lab` command's verbs.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;

use crate::node::Node;
use crate::supervisor::{self, Lifetime, as_root};
use crate::{agent, demo, failure, lab, layout};

/// Ferrule's virtual lab: two nodes with emulated SR-IOV cards, under a real Kubernetes.
#[derive(Parser)]
#[command(name = "lab")]
enum Verb {
    /// Give two pods a VF each, show that it works, and take it all back
    Demo,
    /// Start the demo's cluster and keep it; tests use it while it is up
    Up {
        /// Boot nothing until a test needs it
        #[arg(long)]
        empty: bool,
    },
    /// End the lab and everything in it
    Down,
    /// Copy the binaries that were built last to the running nodes
    Push,
    /// Run kubectl against the lab
    #[command(disable_help_flag = true)]
    Kubectl {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Run helm against the lab
    #[command(disable_help_flag = true)]
    Helm {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Open a root shell on a node, or run a command there
    Shell {
        #[arg(default_value = "node1", value_parser = ["node1", "node2"])]
        node: String,
        #[arg(allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Run a command with a lab up, so that all its tests share one boot
    Run {
        program: OsString,
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    #[command(hide = true)]
    Serve {
        #[arg(long)]
        owner: u32,
        #[arg(long)]
        until_eof: bool,
    },
    #[command(hide = true)]
    Agent,
}

/// Runs the `lab` command.
pub fn main() -> ExitCode {
    failure::plainly(|| {
        Verb::parse().run().unwrap_or_else(|error| {
            eprintln!("lab: {error:#}");
            ExitCode::FAILURE
        })
    })
}

impl Verb {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Demo => {
                let _lab = TemporaryLab::start()?;
                demo::run();
            }
            Self::Up { empty } => {
                start(Lifetime::Kept)?;
                if !empty {
                    demo::keep();
                }
            }
            Self::Down => supervisor::stop()?,
            Self::Push => {
                supervisor::running().context(NOT_UP)?;
                lab::share_binaries()?;
                let mut nodes: Vec<_> = Node::all().into_iter().filter(Node::is_on).collect();
                nodes.iter().for_each(|node| node.upkeep("binaries.sh"));
                nodes.retain(Node::has_joined);
                demo::refresh(&nodes);
            }
            Self::Kubectl { arguments } => return run_client("kubectl", &arguments),
            Self::Helm { arguments } => return run_client("helm", &arguments),
            Self::Shell { node, command: words } => {
                let node = Node::all().into_iter().find(|known| known.name() == node);
                let mut command = inside()?;
                command.args(["ssh", "-F", "none", "-o", "LogLevel=error"]);
                // Each lab has new host keys, and no one else is on its network.
                command.args([
                    "-o",
                    "StrictHostKeyChecking=no",
                    "-o",
                    "UserKnownHostsFile=/dev/null",
                ]);
                command.arg("-i").arg(layout::share().join("pki/ssh"));
                command.arg(format!("root@{}", node.context("no such node")?.address()));
                return Err(command.args(words).exec().into());
            }
            Self::Run { program, arguments } => {
                let _lab = TemporaryLab::start()?;
                let status = Command::new(&program)
                    .args(arguments)
                    // The variable may be relative, and tests run in other folders.
                    .env("FERRULE_CACHE", layout::cache())
                    .status();
                if !status.with_context(|| format!("cannot run {program:?}"))?.success() {
                    return Ok(ExitCode::FAILURE);
                }
            }
            Self::Serve { owner, until_eof } => supervisor::serve(owner, until_eof)?,
            Self::Agent => agent::serve_node()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

const NOT_UP: &str = "no lab is up; start one with `make lab-up`";

fn start(lifetime: Lifetime) -> Result<bool> {
    let _turn = lab::wait_for_turn()?;
    supervisor::start(lifetime)
}

/// Has a lab up while it lives, and then ends it unless it was up before.
struct TemporaryLab {
    is_ours: bool,
}

impl TemporaryLab {
    fn start() -> Result<Self> {
        Ok(Self { is_ours: start(Lifetime::ThisProcess)? })
    }
}

impl Drop for TemporaryLab {
    fn drop(&mut self) {
        if self.is_ours
            && let Err(error) = supervisor::stop()
        {
            eprintln!("lab: {error:#}");
        }
    }
}

/// Becomes `kubectl` or `helm`, as the cluster's administrator.
fn run_client(program: &str, arguments: &[OsString]) -> Result<ExitCode> {
    let mut command = inside()?;
    command.arg(layout::run().join("bin").join(program)).arg("--kubeconfig");
    command.arg(layout::share().join("pki/admin.kubeconfig")).args(arguments);
    Err(command.exec().into())
}

/// The start of a command that runs on the lab's network, with the user's terminal.
fn inside() -> Result<Command> {
    let supervisor = supervisor::running().context(NOT_UP)?;
    let mut command = as_root("nsenter");
    command.args(["--net", "--target", &supervisor.as_raw_nonzero().to_string()]);
    Ok(command)
}
