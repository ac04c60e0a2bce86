//! Shell commands on one of the lab's machines.

use std::io;
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde_json::Value;

use crate::agent::{self, Job, Output, Request};
use crate::layout;
use crate::wait::{TIMEOUT, poll, wait_limit};

/// A node, or the control host. Scripts run as root, under `bash -euo pipefail`.
#[derive(Clone)]
pub struct Host {
    name: String,
    /// The node's agent; the supervisor itself runs the control host's jobs.
    agent: Option<SocketAddr>,
    limit: Duration,
    for_test: bool,
}

impl Host {
    pub(crate) fn new(name: &str, agent: Option<SocketAddr>) -> Self {
        Self { name: name.into(), agent, limit: wait_limit(), for_test: true }
    }

    pub(crate) fn control() -> Self {
        Self::new("control", None)
    }

    /// The same host, for jobs whose processes outlive a test.
    pub(crate) fn for_upkeep(&self) -> Self {
        Self { for_test: false, limit: wait_limit().max(TIMEOUT), ..self.clone() }
    }

    /// The same host with another time limit for each command.
    pub fn within(&self, limit: Duration) -> Self {
        Self { limit, ..self.clone() }
    }

    /// The host's name; for a node, also its name in Kubernetes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs a script that must succeed, and gives its output without the final newline.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.sh_with(script, "")
    }

    /// As [`sh`](Self::sh), with standard input.
    #[track_caller]
    pub fn sh_with(&self, script: &str, stdin: &str) -> String {
        let Output { status, stdout, stderr } = self.run_with(script, stdin);
        assert!(status == 0, "{}: exit {status} from: {script}\n{stdout}{stderr}", self.name);
        stdout.trim_end_matches('\n').into()
    }

    /// Runs a script that must succeed and print JSON.
    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        let text = self.sh(script);
        match serde_json::from_str(&text) {
            Ok(value) => value,
            Err(error) => panic!("{}: no JSON ({error}) from: {script}\n{text}", self.name),
        }
    }

    /// Runs a script that may fail.
    #[track_caller]
    pub fn run(&self, script: &str) -> Output {
        self.run_with(script, "")
    }

    /// As [`run`](Self::run), with standard input.
    #[track_caller]
    pub fn run_with(&self, script: &str, stdin: &str) -> Output {
        match self.submit(script, stdin) {
            Ok(output) => output,
            Err(error) => panic!("{} did not answer ({error}) to: {script}", self.name),
        }
    }

    /// Repeats a script until it succeeds, and gives its output.
    #[track_caller]
    pub fn until(&self, script: &str) -> String {
        match poll(self.limit, || Some(self.run(script)).filter(Output::ok)) {
            Some(output) => output.stdout.trim_end_matches('\n').into(),
            None => self.sh(script),
        }
    }

    /// Replaces a file by a rename within its folder, which is made if need be.
    #[track_caller]
    pub fn write(&self, path: &str, contents: &str) {
        let script =
            format!(r#"f={}; mkdir -p "${{f%/*}}"; cat >"$f.new"; mv "$f.new" "$f""#, quote(path));
        self.sh_with(&script, contents);
    }

    pub(crate) fn submit(&self, script: &str, stdin: &str) -> io::Result<Output> {
        let (limit, for_test) = (self.limit, self.for_test);
        let job = Job { script: script.into(), stdin: stdin.into(), limit, for_test };
        let stream = UnixStream::connect(layout::socket())?;
        match self.agent {
            Some(address) => {
                agent::send(&stream, &Request::Relay(address))?;
                agent::send(&stream, &job)?;
            }
            None => agent::send(&stream, &Request::Run(job))?,
        }
        agent::receive(io::BufReader::new(&stream))
    }
}

/// Makes `text` one word of a shell script, whatever it holds.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn quoted_text_reaches_the_command_unchanged() {
        let text = "a 'b' \"c\" $(d) `e` \\ \n*";
        let script = format!("printf %s {}", super::quote(text));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(output.stdout, text.as_bytes());
    }
}
