//! The lab's life: one set of network, mount and PID namespaces, and a socket that leads into them.
//!
//! Everything that the lab starts lives in those namespaces, so nothing can outlast the supervisor.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, geteuid};

use crate::agent::{self, Request};
use crate::layout;
use crate::wait::{TIMEOUT, poll};

/// How long a lab stays up.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lifetime {
    /// Until the process that started it ends, however it ends.
    ThisProcess,
    /// Until `lab down`.
    Kept,
}

/// The supervisor's process, if a lab is up.
pub(crate) fn running() -> Option<Pid> {
    let stream = UnixStream::connect(layout::socket()).ok()?;
    Some(rustix::net::sockopt::socket_peercred(&stream).ok()?.pid)
}

/// Starts a lab unless one is up, and says whether it did.
pub(crate) fn start(lifetime: Lifetime) -> Result<bool> {
    let (run, setup) = (layout::run(), layout::setup());
    if running().is_some() {
        let present = fs::read_to_string(run.join("setup")).unwrap_or_default();
        ensure!(present == setup, "a lab with another setup is up; `make lab-down` ends it");
        return Ok(false);
    }
    let provision = layout::sources().join("provision/provision.sh");
    let status = Command::new("bash").arg(provision).arg(layout::cache()).status()?;
    ensure!(status.success(), "the lab's cache could not be filled");

    let status = as_root("rm").args(["-rf", "--one-file-system"]).arg(&run).status()?;
    ensure!(status.success(), "cannot empty {}", run.display());
    // The socket gives a root shell, so only its owner may enter this folder.
    fs::DirBuilder::new().mode(0o700).create(&run)?;
    fs::write(run.join("setup"), &setup)?;
    fs::create_dir(layout::logs())?;
    fs::create_dir_all(layout::share().join("scratch"))?;
    let native = layout::checkout().join("dist/lab");
    let for_nodes = if setup == "arm64" { layout::binaries().join("lab") } else { native.clone() };
    for (program, copy) in [(native, run.join("lab")), (for_nodes, layout::share().join("lab"))] {
        fs::copy(&program, copy)
            .with_context(|| format!("cannot copy {}; `make lab` builds it", program.display()))?;
    }

    let log = layout::logs().join("supervisor.log");
    let mut child = spawn(lifetime, &log)?;
    let failed = |child: &mut Child| matches!(child.try_wait(), Ok(Some(end)) if !end.success());
    poll(TIMEOUT, || (running().is_some() || failed(&mut child)).then_some(()));
    if running().is_none() {
        bail!(
            "its namespaces did not start; scripts/preflight.sh checks what they need. {} says:\n{}",
            log.display(),
            fs::read_to_string(&log)?.trim()
        );
    }
    // The supervisor ends when this pipe closes, which the kernel sees to when this process ends.
    std::mem::forget(child.stdin.take());
    Ok(true)
}

fn spawn(lifetime: Lifetime, log: &Path) -> Result<Child> {
    let log = File::create(log)?;
    let mut command = as_root("setsid");
    command
        .arg(if lifetime == Lifetime::Kept { "--fork" } else { "--wait" })
        .args(["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "bash"])
        .arg(layout::sources().join("control/enter.sh"))
        .arg(layout::cache())
        .arg(layout::setup())
        .arg(geteuid().as_raw().to_string())
        .stdout(log.try_clone()?)
        .stderr(log);
    match lifetime {
        Lifetime::ThisProcess => command.arg("--until-eof").stdin(Stdio::piped()),
        Lifetime::Kept => command.stdin(Stdio::null()),
    };
    command.spawn().context("cannot start the lab's namespaces")
}

/// Ends the lab, if one is up, and returns when its machines are gone.
pub(crate) fn stop() -> Result<()> {
    let Some(supervisor) = running() else { return Ok(()) };
    // PID 1 of a namespace exits only after every other process in it.
    let status = fs::read_to_string(format!("/proc/{}/status", supervisor.as_raw_nonzero()))?;
    let init = status.lines().find_map(|line| line.strip_prefix("PPid:")).context("no parent")?;
    agent::send(UnixStream::connect(layout::socket())?, &Request::Stop)?;
    let init = Path::new("/proc").join(init.trim());
    poll(TIMEOUT, || (!init.exists()).then_some(())).context("the lab did not stop")
}

/// The supervisor itself, inside the namespaces.
pub(crate) fn serve(owner: u32, until_eof: bool) -> Result<()> {
    // Clients must never find the socket before it is theirs.
    let unready = layout::socket().with_extension("new");
    let listener = UnixListener::bind(&unready)
        .with_context(|| format!("cannot listen on {}", unready.display()))?;
    chown(&unready, Some(owner), None)?;
    fs::rename(&unready, layout::socket())?;
    if until_eof {
        thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(0);
        });
    }
    for client in listener.incoming() {
        let client = client?;
        thread::spawn(move || agent::answer(&client));
    }
    Ok(())
}

/// A command that runs as root, through sudo if need be.
pub(crate) fn as_root(program: &str) -> Command {
    if geteuid().is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    sudo
}
