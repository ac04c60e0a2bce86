//! Runs commands for the lab's users: one JSON line asks, one answers.
//!
//! The same agent serves on each node, over TCP, and in the lab's own namespaces, over a Unix socket.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) const PORT: u16 = 7000;
const CONNECT_LIMIT: Duration = Duration::from_secs(5);

/// What the supervisor can be asked.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Run a job in the lab's namespaces.
    Run(Job),
    /// Pass the rest of this connection on to a node's agent, which reads a [`Job`].
    Relay(SocketAddr),
    /// End the lab.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) script: String,
    pub(crate) stdin: String,
    pub(crate) limit: Duration,
    /// What a test's job leaves running is ended before the next test; the lab's own jobs are exempt.
    pub(crate) for_test: bool,
}

/// How a command ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    /// The exit status as a shell gives it: 128 + N after signal N.
    pub status: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Output {
    /// Whether the command exited with status 0.
    pub fn ok(&self) -> bool {
        self.status == 0
    }
}

pub(crate) fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)
}

pub(crate) fn receive<T: DeserializeOwned>(mut stream: impl io::BufRead) -> io::Result<T> {
    let mut line = String::new();
    if stream.read_line(&mut line)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(serde_json::from_str(&line)?)
}

/// A node's agent. Only the lab's namespace can reach it.
pub(crate) fn serve_node() -> io::Result<()> {
    for stream in TcpListener::bind(("0.0.0.0", PORT))?.incoming() {
        let stream = stream?;
        thread::spawn(move || {
            stream.set_nodelay(true)?;
            let job: Job = receive(io::BufReader::new(&stream))?;
            send(&stream, &job.run()?)
        });
    }
    Ok(())
}

/// Answers one client of the supervisor.
pub(crate) fn answer(client: &UnixStream) -> io::Result<()> {
    let mut reader = io::BufReader::new(client);
    match receive(&mut reader)? {
        Request::Run(job) => send(client, &job.run()?),
        Request::Relay(address) => {
            let node = TcpStream::connect_timeout(&address, CONNECT_LIMIT)?;
            node.set_nodelay(true)?;
            let job: Job = receive(&mut reader)?;
            node.set_read_timeout(Some(job.limit + CONNECT_LIMIT))?;
            send(&node, &job)?;
            io::copy(&mut &node, &mut &*client)?;
            client.shutdown(Shutdown::Both)
        }
        Request::Stop => std::process::exit(0),
    }
}

impl Job {
    fn run(&self) -> io::Result<Output> {
        // Files, not pipes: a job may leave a background process that holds them open.
        let [mut stdin, stdout, stderr] = [memory_file()?, memory_file()?, memory_file()?];
        stdin.write_all(self.stdin.as_bytes())?;
        stdin.rewind()?;
        let mut child = Command::new("bash")
            .args(["--norc", "-euo", "pipefail", "-c", &self.script])
            .envs(self.for_test.then_some(("LAB_WORK", "1")))
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .process_group(0)
            .spawn()?;

        let pid = Pid::from_child(&child);
        let exit = pidfd_open(pid, PidfdFlags::empty())?;
        let limit = Timespec::try_from(self.limit).map_err(io::Error::other)?;
        let late = poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&limit))? == 0;
        if late {
            kill_process_group(pid, Signal::KILL)?;
        }
        let status = child.wait()?;
        let mut stderr = contents(stderr)?;
        if late {
            stderr += &format!("\nlab: killed after {:?}", self.limit);
        }
        let status = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        Ok(Output { status, stdout: contents(stdout)?, stderr })
    }
}

fn memory_file() -> io::Result<File> {
    let file = memfd_create("job", MemfdFlags::CLOEXEC)?;
    // Appending keeps concurrent writers from overwriting each other.
    rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::APPEND)?;
    Ok(file.into())
}

fn contents(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, limit: Duration) -> Output {
        Job { script: script.into(), stdin: "in".into(), limit, for_test: true }.run().unwrap()
    }

    #[test]
    fn a_job_gives_its_status_and_both_streams() {
        let output = run("cat; echo err >&2; exit 3", Duration::from_secs(30));
        assert_eq!((output.status, &*output.stdout, &*output.stderr), (3, "in", "err\n"));
    }

    #[test]
    fn a_job_is_killed_at_its_limit() {
        let output = run("sleep 30", Duration::from_millis(50));
        assert_eq!(output.status, 137);
        assert!(output.stderr.contains("killed after 50ms"), "{output:?}");
    }
}
